"""Verdicts from paired measurements.

The replicate is the process pair, never the slice: one process can be off for its whole life, so
its slices agree with each other and prove nothing. Each pair gives one log-ratio.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scipy.special import bdtrc

from opbench.analysis.intervals import ERROR_RATE, Interval, differs, interval, is_past

_FEWEST_PAIRS_FOR_CHANGE = 6
# After how many pairs a verdict is tried, with each look's error rate for `same`. Looks share their
# pairs and tend to err together, so with normal noise these rates come to 4.8% for all of them. The
# last look gets little, since only benchmarks that seem to have changed reach it.
_LOOKS = {3: 0.01, 4: 0.0125, 5: 0.0125, 6: 0.0125, 8: 0.02, 12: 0.001}
_LOOKS_FOR_FINE_THRESHOLDS = dict.fromkeys((4, 6, 8, 12, 16, 24), ERROR_RATE / 6)


@dataclass(frozen=True)
class Judgement:
    verdict: Literal["slower", "faster", "same", "unsure"]
    interval: Interval | None


@dataclass(frozen=True)
class Judge:
    """Gives verdicts such that at most 1 comparison in 20 holds any false `slower` or `faster`.

    It looks at the data only at fixed numbers of pairs, and splits the error rate between the looks,
    so a benchmark may stop being measured as soon as it has a verdict.
    """

    threshold: float
    """In percent."""
    benchmarks: int
    """How many the whole comparison holds, over all its shards."""

    @property
    def looks(self) -> list[int]:
        return list(self.error_rates)

    @property
    def error_rates(self) -> dict[int, float]:
        """Of a benchmark's own interval, by the number of pairs."""
        return _LOOKS if self.threshold >= 5 else _LOOKS_FOR_FINE_THRESHOLDS

    def is_spent(self, pairs: int, ratio: float) -> bool:
        """Whether a benchmark without a verdict has had all its pairs.

        The last look costs half as many again, which is worth it only for what seems to be a change.
        """
        return pairs >= self.looks[-1 if is_past(ratio, self.threshold) else -2]

    def __call__(self, log_ratios: Sequence[float]) -> Judgement:
        """Judges the pairs up to the last look reached.

        `same` comes with the benchmark's own 95% interval. The others come with the wider one that
        holds for all the benchmarks at once.
        """
        pairs = max((look for look in self.looks if look <= len(log_ratios)), default=0)
        if not pairs:
            return Judgement("unsure", None)
        seen = log_ratios[:pairs]
        own_rate = self.error_rates[pairs]
        own = interval(seen, own_rate)
        if not is_past(own.low, self.threshold) and not is_past(own.high, self.threshold):
            return Judgement("same", own)
        change_looks = [look for look in self.looks if look >= _FEWEST_PAIRS_FOR_CHANGE]
        error_rate = min(own_rate, ERROR_RATE / (len(change_looks) * self.benchmarks))
        joint = interval(seen, error_rate)
        if (
            pairs in change_looks
            and differs(joint, self.threshold)
            and _chance_of_agreeing(seen, math.log(joint.ratio)) <= error_rate
        ):
            return Judgement("slower" if joint.ratio > 1 else "faster", joint)
        return Judgement("unsure", joint)


def _chance_of_agreeing(log_ratios: Sequence[float], estimate: float) -> float:
    """How likely this many pairs are to show the change, if each process just draws one of two speeds.

    Such code looks slower by the same amount in up to one pair in four. A run of those has no spread,
    so the interval alone would take it for a certainty.
    """
    agreeing = sum(log_ratio / estimate > 1 / 3 for log_ratio in log_ratios)
    return 2 * float(bdtrc(agreeing - 1, len(log_ratios), 1 / 4))
