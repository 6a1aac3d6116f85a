"""The peak memory of one call on each side, from a race's probes."""

import statistics
from typing import Any

from opbench.results.observations import Race
from opbench.results.records import Memory

# Free lists and interned objects move a peak by about this much.
_LEAST_BYTES, _LEAST_SHARE = 1024, 0.01


def answers(race: Race, kind: str) -> list[tuple[Any, Any]]:
    """The base's and the head's, from each round of a probe in which neither failed."""
    rounds = ([found.get(entrant) for entrant in race.entrants] for found in race.probes.get(kind, []))
    return [(base, head) for base, head in rounds if isinstance(base, dict) and isinstance(head, dict)]


def memory_of(race: Race) -> Memory | None:
    """A change has to show in every process pair that was probed."""
    peaks = [(base["peaks"], head["peaks"]) for base, head in answers(race, "memory")]
    if not peaks or not all(base and head for base, head in peaks):
        return None
    base, head = ([peak for pair in peaks for peak in pair[side]] for side in (0, 1))
    directions = {_direction(*pair) for pair in peaks}
    return Memory(
        base=statistics.median_low(base), head=statistics.median_low(head), changed=directions in ({1}, {-1})
    )


def _direction(base: list[int], head: list[int]) -> int:
    old, new = statistics.median_low(base), statistics.median_low(head)
    noise = max(_LEAST_BYTES, _LEAST_SHARE * old, 2 * (old - min(base)), 2 * (new - min(head)))
    return (new - old > noise) - (old - new > noise)
