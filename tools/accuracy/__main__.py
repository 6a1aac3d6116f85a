"""Runs one tool several times on edits whose true effect is known, and prints its score."""

import contextlib
import functools
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click

from tools.accuracy import tools
from tools.accuracy.load import bursty_load
from tools.accuracy.workloads import REPEATS, WORKLOADS, Workload, write_project

_TOOLS = {"opbench": tools.opbench, "five-percent": tools.five_percent_rule, "pyperf": tools.pyperf}
_repeated_share = functools.cache(Workload.repeated_share)

Scored = list[tuple[tools.Finding, float]]
"""Each finding of one comparison, with the true ratio."""


@click.command()
@click.option("--tool", type=click.Choice(list(_TOOLS)), default="opbench", show_default=True)
@click.option("--runs", default=20, show_default=True, help="How many comparisons to make.")
@click.option(
    "--plant", default=0.0, help="Slow every other benchmark by this percentage, alternating by run."
)
@click.option("--threshold", default=5.0, show_default=True)
@click.option("--load", is_flag=True, help="Compete for the CPU in bursts.")
@click.option("--copies", default=1, show_default=True, help="Repeat the 30 benchmarks, to check scaling.")
@click.option("--seed", default=0, show_default=True, help="Chooses the harmless edits.")
def main(tool: str, runs: int, plant: float, threshold: float, load: bool, copies: int, seed: int) -> None:
    """Score a tool on harmless edits, with or without planted slowdowns."""
    comparisons: list[Scored] = []
    seconds = []
    for run in range(runs):
        slowed = WORKLOADS[run % 2 :: 2] if plant else []
        extra = {each.name: round(plant / 100 * REPEATS / _repeated_share(each)) for each in slowed}
        truth = {each.name: 1 + extra[each.name] / REPEATS * _repeated_share(each) for each in slowed}
        with tempfile.TemporaryDirectory() as folder, bursty_load() if load else contextlib.nullcontext():
            project = Path(folder, "head")
            write_project(project, {}, None, copies)
            _commit(project)
            write_project(project, extra, random.Random(seed + run), copies)
            started = time.monotonic()
            findings = _TOOLS[tool](project, threshold)
            seconds.append(time.monotonic() - started)
        comparisons.append([(finding, truth.get(finding.name, 1.0)) for finding in findings])
        misses = [f"{f.name} {f.verdict}" for f, true in comparisons[-1] if f.verdict != _right_verdict(true)]
        click.echo(f"run {run + 1}: {seconds[-1]:.0f} s; {', '.join(misses) or 'all right'}", err=True)
    for measure, hits in _score(comparisons).items():
        if hits:
            click.echo(f"{measure}: {sum(hits)} of {len(hits)} ({statistics.fmean(hits):.1%})")
    click.echo(f"Seconds a comparison: median {statistics.median(seconds):.0f}, longest {max(seconds):.0f}")


def _right_verdict(true_ratio: float) -> str:
    return "same" if true_ratio == 1 else "slower"


def _score(comparisons: list[Scored]) -> dict[str, list[bool]]:
    def is_false_alarm(finding: tools.Finding, true: float) -> bool:
        return finding.verdict in ("slower", "faster") and finding.verdict != _right_verdict(true)

    rows = [row for comparison in comparisons for row in comparison]
    return {
        "Comparisons with any false alarm": [
            any(is_false_alarm(*row) for row in each) for each in comparisons
        ],
        "Unchanged flagged": [is_false_alarm(finding, true) for finding, true in rows if true == 1],
        "Unchanged settled as same": [finding.verdict == "same" for finding, true in rows if true == 1],
        "Planted found": [finding.verdict == "slower" for finding, true in rows if true != 1],
        "Planted called same": [finding.verdict == "same" for finding, true in rows if true != 1],
        "Intervals that hold the truth": [f.low <= true <= f.high for f, true in rows if f.low and f.high],
    }


def _commit(project: Path) -> None:
    git = ["git", "-C", str(project), "-c", "user.name=accuracy", "-c", "user.email=accuracy@example.com"]
    for arguments in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=base"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)


if __name__ == "__main__":
    main()
