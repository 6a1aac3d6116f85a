"""opbench run"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from opbench.cli.common import json_option
from opbench.cli.filters import filter_options, time_options
from opbench.cli.measuring import measure_and_deliver
from opbench.engine.op_worker.messages import Selection
from opbench.jobs.rank import Rank
from opbench.jobs.running import run_job


@click.command("run")
@click.argument("ops", metavar="[OP]...", nargs=-1)
@filter_options
@time_options
@json_option
def command(json_path: Path | None, timeout: float, budget: float | None, **selected: Any) -> int:
    """Rank every framework, mode and variant of some ops.

    OP is looked for in ./benchmarks, then in the shipped suite. Without OP, all of your own ops run,
    or else all that are shipped.
    """
    return measure_and_deliver(partial(run_job, Rank(Selection(**selected), timeout, budget)), json_path)
