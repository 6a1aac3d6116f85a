"""What the commands that measure share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from opbench.cli.common import deliver
from opbench.engine.progress import show_progress
from opbench.jobs.request import DEFAULT_TIMEOUT
from opbench.jobs.running import Audience
from opbench.reports import print_result
from opbench.results.keeping import Keeper
from opbench.results.records import Result
from opbench.signals import stops_held


def measure_and_deliver(
    measure: Callable[[Audience], Result], json_path: Path | None, show: Callable[[Any], None] = print_result
) -> int:
    keeper = Keeper(json_path)
    with stops_held():
        with show_progress() as on_progress:
            result = measure(Audience(on_progress, keeper))
        return deliver(result, keeper, show)


class SuiteCommand(click.Command):
    """Passes what follows `--` as `pytest_args`. Click alone would take the first for an optional ref."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["pytest_args"] = args[split + 1 :] or ["benchmarks"]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PYTEST_ARGS]"]


def _seconds(text: str | float) -> float:
    try:
        seconds = float(str(text).strip().removesuffix("s"))
    except ValueError:
        seconds = 0
    if not seconds > 0:
        raise click.BadParameter(f"{text!r} is not a number of seconds above 0.")
    return seconds


def suite_options(command: Callable[..., Any]) -> Callable[..., Any]:
    timeout = click.option(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"The longest wait for one benchmark's set-up, call or teardown. [default: {DEFAULT_TIMEOUT:g}]",
    )
    build = click.option("--build", metavar="COMMAND", help="A shell command to run in each checkout first.")
    return timeout(build(command))
