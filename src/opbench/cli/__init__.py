"""The `opbench` command. Each subcommand is the `command` of the module named after it."""

import sys


def main() -> None:
    try:
        # Imported in here, so that Ctrl-C at start-up is an interruption like any other.
        from opbench.cli.group import run

        sys.exit(run())
    except KeyboardInterrupt:
        print("opbench: interrupted", file=sys.stderr)
        sys.exit(3)
