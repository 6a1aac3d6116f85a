"""Compares two saved runs by their medians.

The spread within a run says nothing of the drift between runs, so there are no intervals.
"""

from collections.abc import Iterator

from opbench.analysis.intervals import is_past
from opbench.results.records import Comparison, Row, Verdict
from opbench.results.saved_runs import SavedBenchmark, SavedRun

_UNVOUCHED_THRESHOLD = 100.0  # percent: 2×
_LARGEST_RATIO = 1e100


def compare_saved_runs(old: SavedRun, new: SavedRun, threshold: float | None) -> Comparison:
    """A `threshold`, in percent, is the user's word that the machine is steadier than that."""
    differences: dict[str, tuple[str | None, str | None]] = {
        name: (before, after)
        for name, before in old.environment.items()
        if before and (after := new.environment[name]) and before != after
    }
    notes = [*_warnings(old, new)]
    if differences:
        notes.append(f"The machines differ ({', '.join(differences)}), which alone can change the times.")
    if threshold is None:
        notes.append("Changes under 2× are unsure. If the machine is steady, vouch for it with --threshold.")
    return Comparison(
        paired=False,
        complete=True,
        benchmarks=[*_rows(old, new, threshold)],
        threshold=threshold or _UNVOUCHED_THRESHOLD,
        base=old.source,
        head=new.source,
        machine=new.machine,
        differences=differences,
        notes=notes,
    )


def _warnings(old: SavedRun, new: SavedRun) -> Iterator[str]:
    if old.benchmarks.keys().isdisjoint(new.benchmarks):
        yield "Nothing matches: no benchmark is in both files. Are they of one suite, run from one rootdir?"
    elif (old.saved_at, old.benchmarks) == (new.saved_at, new.benchmarks):
        yield "Both files are the same run, so this comparison says nothing."
    for run in [old, new]:
        if not any(run.environment.values()):
            yield f"{run.source.label} has no machine details, so the machines may differ."


def _rows(old: SavedRun, new: SavedRun, threshold: float | None) -> Iterator[Row]:
    for name, after in new.benchmarks.items():
        if before := old.benchmarks.get(name):
            yield _matched(name, before, after, threshold)
        else:
            reason = "not in the old run"
            yield Row(id=name, verdict="added", head=after.median, device=after.device, reason=reason)
    for name, before in old.benchmarks.items():
        if name not in new.benchmarks:
            reason = "not in the new run"
            yield Row(id=name, verdict="removed", base=before.median, device=before.device, reason=reason)


def _matched(name: str, before: SavedBenchmark, after: SavedBenchmark, threshold: float | None) -> Row:
    row = Row(id=name, verdict="unsure", base=before.median, head=after.median, device=after.device)
    if before.timer and after.timer and before.timer != after.timer:
        row.notes.append(f"the timers differ: {before.timer}, then {after.timer}")
    if before.median and 0 < after.median / before.median <= _LARGEST_RATIO:
        row.ratio = after.median / before.median
        row.verdict = _verdict(row.ratio, threshold)
    else:
        row.reason = "a median is zero or nearly so, below what the timer resolves"
    return row


def _verdict(ratio: float, threshold: float | None) -> Verdict:
    if is_past(ratio, threshold or _UNVOUCHED_THRESHOLD):
        return "slower" if ratio > 1 else "faster"
    return "same" if threshold else "unsure"
