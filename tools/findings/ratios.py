"""Finds cases in a ranking, and the ratio of their times."""

from dataclasses import KW_ONLY, dataclass

from opbench.analysis.ranks import ratio_between
from opbench.analysis.standings import time_of
from opbench.reports.units import format_ratio, format_seconds
from opbench.results.rankings import RankedCase, Ranking

ANY = "*"
_AXES = ("op", "framework", "mode", "variant", "size", "device")


class NotRun(Exception):
    """The result cannot answer the question. The message says why."""


@dataclass(frozen=True)
class Pick:
    """One case of a ranking. Where `ANY` leaves a choice, the fastest."""

    op: str
    framework: str = ANY
    mode: str = "eager"
    variant: str = "plain"
    _: KW_ONLY
    size: int | str = ANY
    """May be left out when the command ran one size."""
    device: str = "cpu"
    phase: str | None = None
    """Counts only this phase of the call."""
    bound: bool = False
    """Chooses among the bounds, which do only part of the op's work, and not among the cases."""

    @classmethod
    def of(cls, case: RankedCase) -> "Pick":
        return cls(**{axis: getattr(case, axis) for axis in _AXES}, bound=case.bound)

    def find(self, ranking: Ranking) -> RankedCase:
        wanted = {axis: str(getattr(self, axis)) for axis in _AXES if getattr(self, axis) != ANY}
        cases = [
            case
            for case in ranking.cases
            if case.bound == self.bound and all(str(getattr(case, axis)) == wanted[axis] for axis in wanted)
        ]
        name = "a bound of " * self.bound + f"`{' '.join(wanted.values())}`"
        if not cases:
            has_device = any(case.device == self.device for case in ranking.cases)
            raise NotRun("no GPU" if self.device == "gpu" and not has_device else f"{name} was not measured")
        if len({case.size for case in cases}) > 1:
            raise ValueError(f"{name} ran at several sizes: give the Pick a size=")
        fastest = min(cases, key=time_of)
        if not fastest.seconds:
            raise NotRun(f"{name} failed: {fastest.reason}")
        return fastest

    def share(self, case: RankedCase) -> float:
        if self.phase is None:
            return 1.0
        if not (share := case.phases.get(self.phase)):
            raise NotRun(f"`{case.op} {case.framework} {case.variant}` has no phase `{self.phase}`")
        return share


@dataclass(frozen=True)
class MeasuredRatio:
    """Prints as the ratio with its 95% interval."""

    ratio: float
    low: float | None
    high: float | None
    basis: str
    """The two cases and their times."""

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return format_ratio(self.ratio)
        return f"{format_ratio(self.ratio)} ({format_ratio(self.low)[:-1]}–{format_ratio(self.high)[:-1]})"


def measure_ratio(ranking: Ranking, numerator: Pick, denominator: Pick) -> MeasuredRatio:
    """One case's time over another's, process by process."""
    top, bottom = numerator.find(ranking), denominator.find(ranking)
    top_share, bottom_share = numerator.share(top), denominator.share(bottom)
    found = ratio_between(
        [seconds and seconds * top_share for seconds in top.processes],
        [seconds and seconds * bottom_share for seconds in bottom.processes],
    )
    if found is None:
        raise NotRun("no process measured both cases")
    axes = [axis for axis in _AXES if getattr(top, axis) != getattr(bottom, axis)]

    def describe(case: RankedCase, phase: str | None, share: float) -> str:
        name = " ".join([*(str(getattr(case, axis)) for axis in axes), *([phase] if phase else [])])
        return f"`{name or case.framework}` {format_seconds(time_of(case) * share)}"

    basis = f"{describe(top, numerator.phase, top_share)} against "
    basis += describe(bottom, denominator.phase, bottom_share)
    if {"op", "size"} & set(axes):
        basis += ", not interleaved"
    return MeasuredRatio(found.ratio, found.low, found.high, basis)
