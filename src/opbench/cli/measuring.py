"""Options of the commands that measure a pytest-benchmark suite."""

from collections.abc import Callable
from typing import Any

import click

from opbench.paired.compare import DEFAULT_TIMEOUT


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
