"""opbench run"""

from pathlib import Path
from typing import Any

import click

from opbench.cli.common import deliver, json_option
from opbench.cli.filters import filter_options
from opbench.investigate.messages import Selection
from opbench.investigate.rank import rank
from opbench.paired.progress import show_progress


@click.command("run")
@click.argument("ops", metavar="[OP]...", nargs=-1)
@filter_options
@json_option
def command(json_path: Path | None, **selected: Any) -> int:
    """Rank every framework, mode and variant of some ops.

    The ops are those of ./benchmarks, or else the shipped suite. Without OP, all of them run.
    """
    with show_progress() as on_progress:
        ranking = rank(Selection(**selected), on_progress)
    return deliver(ranking, json_path)
