"""From a race of many cases to each one's ratio to the fastest."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opbench.analysis.intervals import interval, log_ratios
from opbench.analysis.readings import Name, typical_slice
from opbench.results.observations import Entrant, Race
from opbench.results.rankings import RankedCase

Times = Sequence[float | None]


@dataclass(frozen=True)
class Ratio:
    ratio: float
    low: float | None
    high: float | None


def ratio_between(times: Times, others: Times) -> Ratio | None:
    """Over the processes that measured both. A single process gives no interval."""
    paired = log_ratios(times, others)
    if len(paired) < 2:
        return Ratio(math.exp(paired[0]), None, None) if paired else None
    found = interval(paired)
    return Ratio(found.ratio, found.low, found.high)


def ratios_to_fastest(times: Mapping[Name, Times]) -> tuple[float, dict[Name, Ratio]]:
    """The fastest case's seconds, and every case's ratio to it. All must share their processes."""

    def against(name: Name) -> dict[Name, Ratio]:
        return {other: ratio for other in times if (ratio := ratio_between(times[other], times[name]))}

    # Trimmed means need not be transitive, so the fastest is the one that is least beaten.
    fastest = max(times, key=lambda name: min(each.ratio for each in against(name).values()))
    ratios = {
        name: Ratio(max(each.ratio, 1), each.low, each.high and max(each.high, 1))
        for name, each in against(fastest).items()
    }
    ratios[fastest] = Ratio(1.0, 1.0, 1.0)
    return statistics.median(filter(None, times[fastest])), ratios


def times_of(race: Race, entrant: Entrant) -> list[float | None]:
    """Seconds per call, or per unit where a call counts some, in each process. Failing loses them all."""
    if entrant in race.failures:
        return []
    readings = [typical_slice(timing).get(entrant) for timing in race.timings]
    return [seconds and seconds / (race.fact(entrant, "units") or 1) for seconds in readings]


def rank(race: Race, cases: Mapping[Entrant, RankedCase], floors: Mapping[Entrant, Entrant]) -> None:
    """Fills in `cases` with what the race showed of them."""
    times = {entrant: own for entrant in cases if any(own := times_of(race, entrant))}
    fastest, ratios = ratios_to_fastest(times) if times else (0.0, {})
    for entrant, case in cases.items():
        if failure := race.failures.get(entrant):
            case.reason, case.output = failure.reason, failure.output
        elif ratio := ratios.get(entrant):
            facts = race.facts[entrant]
            case.ratio, case.low, case.high = ratio.ratio, ratio.low, ratio.high
            case.seconds, case.processes = fastest * ratio.ratio, times[entrant]
            # The low median belongs to a process that found the compile caches on disk filled.
            case.first_call = statistics.median_low(each["first_call"] for each in facts)
            case.unit, case.units = facts[0].get("unit"), facts[0].get("units", 1)
            if entrant in floors and (
                share := ratio_between(times_of(race, floors[entrant]), case.processes)
            ):
                case.floor = case.seconds * share.ratio / case.units
            case.observed = facts[0].get("observed", {})
            shares = [each["phases"] for each in facts if each.get("phases")]
            for phase in shares[0] if shares else ():
                case.phases[phase] = statistics.fmean(each.get(phase, 0) for each in shares)
            if facts[0].get("transfer") == "view":
                case.notes = ["returns a view, not a copy"]
