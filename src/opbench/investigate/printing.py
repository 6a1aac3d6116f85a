"""Prints a document that is not a result file's."""

import sys

from rich.console import Console

from opbench.reports.model import Document
from opbench.reports.terminal import terminal_text


def print_document(document: Document) -> None:
    console = Console()
    with console.capture() as capture:
        console.print(terminal_text(document, console.width, full=True), soft_wrap=True)
    # An ASCII or legacy console has no µ.
    sys.stdout.write(capture.get().encode(console.encoding, "backslashreplace").decode(console.encoding))
