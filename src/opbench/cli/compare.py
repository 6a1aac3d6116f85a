"""`opbench compare`"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from opbench.checkouts.git import Repository, Revision
from opbench.cli.common import json_option, threshold_option
from opbench.cli.measuring import SuiteCommand, measure_and_deliver, suite_options
from opbench.jobs.compare import compare
from opbench.jobs.request import Request
from opbench.results.records import DEFAULT_THRESHOLD, Shard


def _shard(text: str) -> Shard:
    match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 1000:
        raise click.BadParameter(f"{text!r} is not K/N with 1 <= K <= N <= 1000, such as 1/4.")
    return Shard(index=int(match[1]), count=int(match[2]))


@click.command(cls=SuiteCommand)
@click.argument("base", required=False)
@click.option("--head", metavar="REF", help="The commit to judge. [default: the working tree]")
@click.option("--base-python", metavar="EXE", help="The base's interpreter. [default: opbench's]")
@click.option("--head-python", metavar="EXE", help="The head's interpreter. [default: opbench's]")
@threshold_option
@suite_options
@click.option("--shard", type=_shard, metavar="K/N", help="Measure only the Kth of N parts.")
@json_option
def command(
    base: str | None, head: str | None, threshold: float | None, json_path: Path | None, **options: Any
) -> int:
    """Judge a pytest-benchmark suite against another commit or environment.

    BASE defaults to the merge base with the default branch, PYTEST_ARGS to `benchmarks`, and the
    threshold to 5%. Given interpreters and no ref, both sides run the working tree.
    """
    here = Revision("working tree", None, is_working_tree=True)
    threshold = threshold or DEFAULT_THRESHOLD
    request = Request(
        folder=Path.cwd(), repository=None, base=here, head=here, threshold=threshold, **options
    )
    if base or head or request.build or not request.compares_environments:
        repository = Repository.around(request.folder)
        new = repository.revision(head) if head else repository.working_tree()
        if base:
            old = repository.revision(base)
        else:
            old = new if request.compares_environments else repository.merge_base(None, new)
        request = replace(request, repository=repository, base=old, head=new)
    return measure_and_deliver(partial(compare, request), json_path)
