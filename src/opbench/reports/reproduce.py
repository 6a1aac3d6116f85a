"""The command that measures one row of a comparison again."""

import shlex
from collections.abc import Iterator

from opbench.results.records import Comparison, Row

WORKING_TREE = "working tree"

_FLAGS = {"--opbench-full"}
_OPTIONS = {"--opbench-threads"}
# A filter meant for other rows could name a device or framework that is absent here.
_FILTERS = {"--opbench-framework", "--opbench-device", "--opbench-mode"}


def reproduce_command(comparison: Comparison, row: Row) -> str:
    base, head = comparison.base, comparison.head
    words = ["opbench", "compare"]
    if base and base.commit:
        words.append(base.commit[:12])
    if head and head.commit and not head.dirty and head.label != WORKING_TREE:
        words += ["--head", head.commit[:12]]
    for option, source in [("--base-python", base), ("--head-python", head)]:
        if source and source.executable:
            words += [option, source.executable]
    if comparison.build:
        # Never the command itself: a stranger's file would choose what a reviewer pastes into a shell.
        words += ["--build", "YOUR_BUILD_COMMAND"]
    if comparison.threshold:
        words += ["--threshold", f"{comparison.threshold:g}"]
    options = dict.fromkeys(_own_options(comparison.pytest_args, row))
    return shlex.join([*words, "--", row.id, *options])


def _own_options(pytest_args: list[str], row: Row) -> Iterator[str]:
    """The options of the plugin that bear on this row, each as one word."""
    arguments = iter(pytest_args)
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if name in _FLAGS:
            yield name
        elif name in _OPTIONS | _FILTERS:
            value = value if equals else next(arguments, "")
            if name in _OPTIONS or value in row.id:
                yield f"{name}={value}"
