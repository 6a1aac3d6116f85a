"""Runs some tools by turns on edits whose true effect is known, and prints their scores."""

import contextlib
import functools
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click

from tools.accuracy import tools
from tools.accuracy.load import bursty_load
from tools.accuracy.workloads import REPEATS, SUITES, Workload, write_project

_repeated_share = functools.cache(Workload.repeated_share)

Scored = list[tuple[tools.Finding, float]]
"""Each finding of one comparison, with the true ratio."""


@click.command()
@click.option(
    "--tool",
    "names",
    multiple=True,
    default=["opbench"],
    help="Repeatable: opbench, opbench@COMMIT, five-percent (two plain runs) or pyperf.",
)
@click.option("--suite", type=click.Choice(list(SUITES)), default="mixed", show_default=True)
@click.option("--runs", default=20, show_default=True, help="How many comparisons each tool makes.")
@click.option("--plant", default=0.0, help="Slow some benchmarks by this percentage, others in each run.")
@click.option("--every", default=2, show_default=True, help="Plant in one benchmark of this many.")
@click.option("--threshold", default=5.0, show_default=True)
@click.option("--changed", is_flag=True, help="Pass --changed to opbench, and add no module-level data.")
@click.option("--load", is_flag=True, help="Compete for the CPU in bursts.")
@click.option("--copies", default=1, show_default=True, help="Repeat the benchmarks, to check scaling.")
@click.option("--seed", default=0, show_default=True, help="Chooses the harmless edits.")
def main(names, suite, runs, plant, every, threshold, changed, load, copies, seed) -> None:
    """Score tools on harmless edits, with or without planted slowdowns."""
    comparisons: dict[str, list[Scored]] = defaultdict(list)
    seconds: dict[str, list[float]] = defaultdict(list)
    for run in range(seed, seed + runs):
        slowed = SUITES[suite][run % every :: every] if plant else []
        extra = {each.name: round(plant / 100 * REPEATS / _repeated_share(each)) for each in slowed}
        truth = {each.name: 1 + extra[each.name] / REPEATS * _repeated_share(each) for each in slowed}
        for name in names[:: -1 if run % 2 else 1]:
            with tempfile.TemporaryDirectory() as folder, bursty_load() if load else contextlib.nullcontext():
                project = Path(folder, "head")
                write_project(project, SUITES[suite], copies)
                tools.commit(project)
                write_project(
                    project, SUITES[suite], copies, extra, random.Random(run), with_data=not changed
                )
                tool = tools.named(name, Path(folder), ["--changed"] * changed)
                started = time.monotonic()
                findings = tool(project, threshold)
                seconds[name].append(time.monotonic() - started)
            scored = [(finding, truth.get(finding.name, 1.0)) for finding in findings]
            comparisons[name].append(scored)
            misses = [f"{f.name} {f.verdict}" for f, true in scored if f.verdict not in _right_verdicts(true)]
            click.echo(
                f"{name}, seed {run}: {seconds[name][-1]:.0f} s; {', '.join(misses) or 'all right'}", err=True
            )
    for name in names:
        for measure, hits in _score(comparisons[name]).items():
            if hits:
                click.echo(f"{name}: {measure}: {sum(hits)} of {len(hits)} ({statistics.fmean(hits):.1%})")
        click.echo(
            f"{name}: median {statistics.median(seconds[name]):.1f} s, longest {max(seconds[name]):.1f} s"
        )


def _right_verdicts(true_ratio: float) -> tuple[str, ...]:
    return ("same", "skipped") if true_ratio == 1 else ("slower",)


def _score(comparisons: list[Scored]) -> dict[str, list[bool]]:
    def is_false_alarm(finding: tools.Finding, true: float) -> bool:
        return finding.verdict in ("slower", "faster") and finding.verdict not in _right_verdicts(true)

    rows = [row for comparison in comparisons for row in comparison]
    unchanged = [finding for finding, true in rows if true == 1 and finding.verdict != "skipped"]
    return {
        "Comparisons with any false alarm": [
            any(is_false_alarm(*row) for row in each) for each in comparisons
        ],
        "Unchanged flagged": [is_false_alarm(finding, 1) for finding in unchanged],
        "Unchanged settled as same": [finding.verdict == "same" for finding in unchanged],
        "Planted found": [finding.verdict == "slower" for finding, true in rows if true != 1],
        "Planted called same": [
            finding.verdict in ("same", "skipped") for finding, true in rows if true != 1
        ],
        "Intervals that hold the truth": [f.low <= true <= f.high for f, true in rows if f.low and f.high],
    }


if __name__ == "__main__":
    main()
