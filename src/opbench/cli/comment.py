"""`opbench comment`"""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from opbench.errors import UsageError
from opbench.github.client import GitHub
from opbench.github.comments import publish
from opbench.github.events import current_pull_request, read_event
from opbench.reports import render_markdown
from opbench.results.records import Comparison
from opbench.results.shards import read_merged
from opbench.results.storage import MIB

_SIZE_LIMIT = 64 * MIB


@click.command("comment")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--pr", "number", type=click.IntRange(min=1), metavar="NUMBER", help="Default: from the event.")
def command(files: tuple[Path, ...], number: int | None) -> int:
    """Post a comparison on its pull request, or update the earlier comment.

    Several FILEs are the shards of one comparison. Reads GITHUB_TOKEN, GITHUB_REPOSITORY, GITHUB_API_URL
    and, without --pr, GITHUB_EVENT_PATH.
    """
    comparison = read_merged(files, _SIZE_LIMIT)
    if not isinstance(comparison, Comparison):
        raise UsageError(f"{files[0]} is a ranking. Pass a file written by `opbench compare --json`.")
    run_url = None
    with GitHub(os.environ) as github:
        if number is None:
            event = read_event(os.environ)
            number = current_pull_request(github, event)
            if number and (run := event.workflow_run):
                run_url = run.html_url
                comparison.notes += _notes(comparison, number, run.head_sha, run.conclusion)
        if number is None:
            click.echo("Posted nothing: the run is stale, as no open pull request has the measured head.")
        else:
            outcome = publish(github, number, render_markdown(comparison, run_url))
            click.echo(f"{outcome.capitalize()} the comment on pull request {number}.")
    return 0


def _notes(comparison: Comparison, number: int, head_sha: str, conclusion: str | None) -> Iterator[str]:
    """What the workflow's run shows, and its result files cannot."""
    verdicts = {row.verdict for row in comparison.benchmarks}
    if conclusion == "failure" and comparison.complete:
        cause = ", for a slower benchmark or another cause" if "slower" in verdicts else ""
        yield f"A job of this run failed{cause}. If it uploaded nothing, its benchmarks are missing here."
    is_merged = comparison.head and comparison.head.commit not in (None, head_sha)
    if is_merged and verdicts & {"slower", "faster"}:
        yield (
            f"The head is {head_sha[:12]} merged into the base. To reproduce a row, first run: "
            f"git fetch origin pull/{number}/merge && git switch --detach FETCH_HEAD"
        )
