"""The untimed probes that a comparison's rows are due: memory for all, and causes for the changed."""

import statistics
from collections.abc import Iterator

from opbench.analysis.evidence import Evidence
from opbench.analysis.memory import memory_of
from opbench.engine.heat import Probe
from opbench.results.observations import Race

_PROFILED_SECONDS, _FEWEST_SHORT_CALLS = 0.0003, 5
_PROFILING_SECONDS, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.04, 8, 16


def probes_for(race: Race, evidence: Evidence) -> Iterator[Probe]:
    seconds = max(map(statistics.median, race.timings[-1].seconds.values()))
    done = len(race.probes.get("memory", []))
    # One pair's word that it changed is checked in another.
    if not done or (done == 1 and (memory := memory_of(race)) and memory.changed):
        yield Probe(race, race.entrants, "memory", {"calls": 3 if seconds < 0.001 else 1})
    is_changed = evidence.judgement.verdict in ("slower", "faster")
    if is_changed and "causes" not in race.probes and not race.fact(race.entrants[-1], "timer"):
        calls = max(round(_PROFILED_SECONDS / seconds), _FEWEST_SHORT_CALLS if seconds < 0.001 else 1)
        rounds = min(max(round(_PROFILING_SECONDS / calls / seconds), _FEWEST_ROUNDS), _MOST_ROUNDS)
        yield Probe(race, race.entrants, "causes", {"calls": calls}, rounds if seconds < 0.3 else 3)
