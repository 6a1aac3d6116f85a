"""`opbench bisect`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from opbench.checkouts.git import Repository, Revision
from opbench.cli.measuring import SuiteCommand, read_options, suite_options
from opbench.engine.progress import show_progress
from opbench.errors import UsageError
from opbench.jobs.bisect import Search, State, judge_commit, measure
from opbench.reports import print_result
from opbench.results.text import printable


@click.command(cls=SuiteCommand)
@click.argument("good")
@click.argument("bad")
@suite_options
def command(good: str, bad: str, **flags: Any) -> int:
    """Find the commit between GOOD and BAD that slowed the benchmarks.

    PYTEST_ARGS defaults to `benchmarks`. Your checkout is left alone.
    """
    repository = Repository.around(Path.cwd())
    old, new = repository.revision(good), repository.revision(bad)
    commits = repository.commits_between(old, new)
    if not commits:
        raise UsageError(f"{good} is not an ancestor of {bad}. Give the older, faster commit first.")
    ends = replace(read_options(flags).request(), repository=repository, base=old, head=new, shard=None)
    with show_progress() as on_progress:
        comparison = measure(ends, on_progress)
    print_result(comparison)
    slowed = frozenset(row.id for row in comparison.benchmarks if row.verdict == "slower")
    if not slowed:
        judged = [row.verdict for row in comparison.benchmarks if row.verdict != "skipped"]
        if judged and set(judged) <= {"same", "faster"}:
            _say(f"\nNothing is slower at {bad} than at {good}, so there is nothing to bisect.")
            return 0
        _say("\nNothing was shown to be slower, but not everything could be judged at both ends.")
        _say("Choose ends at which the benchmarks run, or select fewer with `-- PYTEST_ARGS`.")
        return 3

    explained = slowed

    def judge(commit: Revision) -> State:
        nonlocal explained
        with show_progress() as on_progress:
            step = judge_commit(replace(ends, only=slowed), commit, on_progress)
        _say(f"{step.state:<6}  {commit.label}: {step.why}")
        explained = step.slower or explained  # each bad commit is earlier than the last
        return step.state

    search = Search(commits, good=-1, bad=len(commits) - 1)
    click.echo()
    try:
        search.narrow(judge)
    except KeyboardInterrupt:
        _conclude(search, "The search was interrupted")
        return 3
    _conclude(search, "Some commits could not be judged")
    if later := slowed - explained:
        _say("\n  ".join(["It slows:", *sorted(explained)]))
        _say("\n  ".join(["Not shown to be slower there, so bisect these on their own:", *sorted(later)]))
    return 1


def _conclude(search: Search, why_a_range: str) -> None:
    if len(search.suspects) == 1:
        _say(f"\nThe first slower commit is {search.suspects[0].label}")
        return
    _say(f"\n{why_a_range}. The first slower commit is one of these {len(search.suspects)}:")
    for commit in search.suspects:
        _say(f"  {commit.label}")


def _say(text: str) -> None:
    click.echo("\n".join(printable(line) for line in text.split("\n")))
