"""From the race of a benchmark's base and head to its row in a comparison."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from opbench.analysis.intervals import is_past
from opbench.analysis.readings import Reading, all_slices, typical_slice
from opbench.analysis.verdicts import Judge
from opbench.results.observations import Race, Timing
from opbench.results.records import Row, SideName


def needs_measuring(race: Race, judge: Judge) -> bool:
    if race.failures or race.entrants[-1].side == "base":
        return False
    if len(race.entrants) == 1:
        return not race.timings  # an added benchmark is still checked, and timed once
    row = _judged(race, judge)
    return row.verdict == "unsure" and not judge.is_spent(len(race.timings), row.ratio or 1)


def row_of(race: Race, judge: Judge) -> Row:
    last = race.entrants[-1]
    if race.failures:
        entrant, failure = min(
            race.failures.items(), key=lambda each: (each[1].outcome != "failed", each[0].side != "head")
        )
        row = Row(id=race.name, verdict=failure.outcome, reason=failure.reason)
        row.side = cast(SideName, entrant.side)
        row.output = failure.output if failure.outcome == "failed" else None
    elif last.side == "base":
        row = Row(id=race.name, verdict="removed", reason="only the base has it")
    elif len(race.entrants) == 1:
        row = Row(id=race.name, verdict="added", reason="only the head has it")
        row.head = statistics.median(race.timings[0].seconds[last]) if race.timings else None
    else:
        row = _judged(race, judge)
        _add_times(row, race)
    row.device = race.fact(last, "device")
    row.notes += [f"ran in turns, which is less precise, because {clash}" for clash in race.clashes]
    return row


def _judged(race: Race, judge: Judge) -> Row:
    log_ratios = _series(race, typical_slice)
    judgement = judge(log_ratios)
    row = Row(id=race.name, verdict="unsure")
    if judgement.verdict == "same" and _nearly_all_changed(totals := _series(race, all_slices), judge):
        # A second test of the same benchmark, so it gets a tenth of the error rate.
        log_ratios, judgement = totals, replace(judge, benchmarks=10 * judge.benchmarks)(totals)
        row.reason = "rare slow calls change the total time, though the typical call is the same"
    row.verdict, row.ratios = judgement.verdict, [math.exp(each) for each in log_ratios]
    if interval := judgement.interval:
        row.ratio, row.low, row.high = interval.ratio, interval.low, interval.high
    elif log_ratios:
        row.ratio = statistics.median(row.ratios)
    if row.verdict == "unsure" and not row.reason:
        is_spent = judge.is_spent(len(log_ratios), row.ratio or 1)
        cause = "too noisy or too near the threshold" if is_spent else "interrupted"
        row.reason = f"{cause} after {len(log_ratios)} process pairs"
    return row


def _add_times(row: Row, race: Race) -> None:
    base, head = race.entrants
    row.pairs = [
        (statistics.median(timing.seconds[base]), statistics.median(timing.seconds[head]))
        for timing in race.timings
    ]
    if row.pairs and row.ratio:
        row.base = statistics.median(seconds for seconds, _ in row.pairs)
        # At the base's speed of the machine. The head's own median may be from another moment.
        row.head = row.base * row.ratio


def _series(race: Race, read: Callable[[Timing], Reading]) -> list[float]:
    """The log of head over base, in each process pair."""
    base, head = race.entrants
    return [math.log(reading[head] / reading[base]) for reading in map(read, race.timings)]


def _nearly_all_changed(log_ratios: Sequence[float], judge: Judge) -> bool:
    middle = statistics.median(log_ratios)
    changed = sum(each * middle > 0 and is_past(math.exp(each), judge.threshold) for each in log_ratios)
    return changed > 0.8 * len(log_ratios)
