"""opbench list"""

import click

from opbench.investigate.listing import list_ops
from opbench.paired.progress import show_progress
from opbench.reports import print_document


@click.command("list")
def command() -> int:
    """Show the ops, and the frameworks and devices that work here."""
    with show_progress() as on_progress:
        on_progress("importing the frameworks", 0, 1)
        document = list_ops()
    print_document(document)
    return 0
