"""opbench explain"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from opbench.cli.common import json_option, writable_path
from opbench.cli.filters import filter_options
from opbench.cli.measuring import measure_and_deliver
from opbench.engine.op_worker.messages import Selection
from opbench.errors import UsageError
from opbench.jobs.explain import Explain
from opbench.jobs.running import run_job
from opbench.reports import print_document
from opbench.reports.explanation import explanation_document
from opbench.results.rankings import Ranking


@click.command("explain")
@click.argument("op")
@filter_options
@json_option
@click.option(
    "--trace", type=writable_path, metavar="FILE", help="Where the trace goes. Default: OP.trace.json."
)
def command(op: str, json_path: Path | None, trace: Path | None, **selected: Any) -> int:
    """Show where an op's time and memory go."""
    path = trace or writable_path(re.sub(r"[^\w-]", "_", op)[:100] + ".trace.json")
    job = Explain(Selection(ops=(op,), **selected))

    def show(ranking: Ranking) -> None:
        try:
            written = path if job.write_trace(path) else None
        except UsageError as error:
            written = None
            ranking.notes.append(f"There is no trace: {error}")
        print_document(explanation_document(ranking, written))

    return measure_and_deliver(partial(run_job, job), json_path, show)
