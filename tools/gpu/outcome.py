"""One result and one exit code, from the planted comparison and the cases."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from opbench.results.records import Comparison, Row
from tools.gpu.cases import CUT_OFF, NOT_REACHED
from tools.gpu.planted import wrong_verdicts

PASSED, FAILED, OUT_OF_TIME = 0, 1, 3
_RIGHT = "The planted comparison found every plant, and flagged nothing else."
_TEMPORARY = "test_planted.py was in a temporary project, so only `python -m tools.gpu` reproduces its rows."


def conclude(planted: Comparison, cases: Sequence[Row]) -> tuple[Comparison, int]:
    wrong = list(wrong_verdicts(planted))
    left = [row for row in cases if row.reason in (NOT_REACHED, CUT_OFF)]
    verdicts = Counter(row.verdict for row in cases)
    has_failed = wrong or verdicts["failed"] or not (verdicts["added"] or left)  # all skipped is no pass
    code = FAILED if has_failed else OUT_OF_TIME if left else PASSED
    tally = (
        f"Of {len(cases)} cases, {verdicts['added']} passed their checks, {verdicts['failed']} failed, "
        f"{verdicts['skipped'] - len(left)} cannot run here and {len(left)} were not finished in the time. "
        "Those that passed are listed as added. They ran side by side, so they have no times."
    )
    remarks = [f"On the planted comparison: {note}" for note in planted.notes]
    notes = [*(wrong or [_RIGHT]), tally, *_what_is_left(left), *remarks, _TEMPORARY]
    result = replace(planted, benchmarks=[*planted.benchmarks, *cases], notes=notes, base=None, head=None)
    return replace(result, complete=code == PASSED, interrupted=False, pytest_args=["--opbench-full"]), code


def _what_is_left(left: Sequence[Row]) -> Iterator[str]:
    if running := [row.id for row in left if row.reason == CUT_OFF]:
        yield f"Still running, or hung: {', '.join(running)}."
    if files := Counter(row.id.partition("::")[0] for row in left if row.reason == NOT_REACHED):
        listed = ", ".join(f"{count} in {file}" for file, count in files.items())
        yield f"Not reached: {listed}. Allow more --minutes, or name those files after `--`."
