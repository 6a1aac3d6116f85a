"""The `opbench` command. Each subcommand is the `command` of the module named after it."""

import importlib
import sys

import click

from opbench.errors import UsageError
from opbench.results.text import printable

_COMMANDS = ["compare", "diff", "report", "comment", "list", "run", "explain", "bisect"]


class _LazyGroup(click.Group):
    """Imports only the command that runs, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"opbench.cli.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opbench")
def _opbench() -> None:
    """Checked benchmarks of small ops, and paired verdicts for any pytest-benchmark suite."""


def main() -> None:
    """Runs a command, whose return value is the exit code."""
    try:
        sys.exit(_opbench.main(prog_name="opbench", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "opbench"
        _stop(f"{error.format_message()} See `{command} --help`.", 2)
    except UsageError as error:
        _stop(str(error), 2)
    except click.Abort:
        _stop("interrupted", 3)


def _stop(message: str, code: int) -> None:
    click.echo(f"opbench: {printable(message)}", err=True)
    sys.exit(code)
