"""opbench explain"""

import re
from pathlib import Path
from typing import Any

import click

from opbench.cli.common import json_option, writable_path
from opbench.cli.filters import filter_options
from opbench.investigate.explain import explain
from opbench.investigate.explanation import explanation_document
from opbench.investigate.messages import Selection
from opbench.paired.progress import show_progress
from opbench.reports import print_document
from opbench.results.files import write_result


@click.command("explain")
@click.argument("op")
@filter_options
@json_option
@click.option(
    "--trace", type=writable_path, metavar="FILE", help="Where the trace goes. Default: OP.trace.json."
)
def command(op: str, json_path: Path | None, trace: Path | None, **selected: Any) -> int:
    """Show where an op's time and memory go."""
    trace = trace or writable_path(re.sub(r"[^\w-]", "_", op)[:100] + ".trace.json")
    with show_progress() as on_progress:
        explanation = explain(Selection(ops=(op,), **selected), trace, on_progress)
    if json_path:
        write_result(explanation.ranking, json_path)
    print_document(explanation_document(explanation))
    return 0 if explanation.ranking.complete else 3
