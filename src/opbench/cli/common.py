"""Option types and endings that several commands share."""

import contextlib
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from opbench.errors import UsageError
from opbench.reports import print_result
from opbench.results.files import check_writable
from opbench.results.keeping import Keeper
from opbench.results.records import Comparison, Result


def _percent(text: str) -> float:
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 < percent <= 10_000:
        raise click.BadParameter(f"{text!r} is not a percentage above 0, such as 5, 5% or 2.5.")
    return percent


def writable_path(text: str) -> Path:
    path = Path(text).expanduser()
    check_writable(path)
    return path


def refuse_overwriting(inputs: Iterable[Path], option: str, output: Path | None) -> None:
    if output and output.exists() and any(map(output.samefile, inputs)):
        raise UsageError(f"{option} {output} would overwrite a result file. Choose another name.")


threshold_option = click.option(
    "--threshold", type=_percent, metavar="PERCENT", help="The smallest change worth reporting."
)
json_option = click.option(
    "--json", "json_path", type=writable_path, metavar="FILE", help="Write the result file."
)


def deliver(result: Result, keeper: Keeper, show: Callable[[Any], None] = print_result) -> int:
    """Saves and prints a result, and returns its exit code."""
    keeper.save(result)
    try:
        show(result)
    except OSError as error:
        if not keeper.path:
            keeper.rescue(result, f"cannot print the report: {error.strerror}")
        raise BrokenPipeError from None
    finally:
        if keeper.problem:
            with contextlib.suppress(OSError):
                click.echo(f"opbench: {keeper.problem}", err=True)
    if keeper.problem:
        return 2
    rows = result.benchmarks if isinstance(result, Comparison) and not result.shard else []
    if rows and all(row.verdict == "skipped" and row.side == "head" for row in rows):
        raise UsageError(f"Every selected benchmark was skipped, the first because: {rows[0].reason}")
    if not result.complete:
        return 3
    return int(isinstance(result, Comparison) and any(row.verdict == "slower" for row in result.benchmarks))
