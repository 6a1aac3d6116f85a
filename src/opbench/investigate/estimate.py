"""From slices to one time for each case and process, and from those to ratios. Pure."""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from opbench.reports.ranking_findings import log_ratios
from opbench.stats import interval

Name = TypeVar("Name", bound=Hashable)
Times = Sequence[float | None]
_POLISHES = 10  # between two cases, each only halves what is left


@dataclass(frozen=True)
class Ratio:
    ratio: float
    low: float | None
    high: float | None


def without_drift(rounds: Sequence[Mapping[Name, float]]) -> dict[Name, float]:
    """Each case's median, after dividing out what slowed a whole round (Tukey's median polish).

    Plain medians would not do: when the machine spends half its time in a slow state, one case's
    median can land in that state and its neighbour's outside it.
    """
    logs = [{name: math.log(seconds) for name, seconds in each.items()} for each in rounds]
    names = list(dict.fromkeys(name for each in logs for name in each))
    drifts = [0.0] * len(logs)
    levels: dict[Name, float] = {}
    for _ in range(_POLISHES):
        for name in names:
            pairs = zip(logs, drifts, strict=True)
            levels[name] = statistics.median(each[name] - drift for each, drift in pairs if name in each)
        drifts = [statistics.median(log - levels[name] for name, log in each.items()) for each in logs]
    return {name: math.exp(level + statistics.median(drifts)) for name, level in levels.items()}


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
