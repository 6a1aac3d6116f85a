"""A document as CSV, with unrounded numbers."""

import csv
import io

from opbench.reports.model import Cell, Document
from opbench.results.text import printable


def csv_text(document: Document) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(column.title for column in document.data.columns)
    writer.writerows(map(_field, line.cells) for line in document.data.lines)
    return buffer.getvalue()


def _field(cell: Cell) -> float | str:
    value = cell.text if cell.value is None else cell.value
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A leading apostrophe keeps a spreadsheet from running the text as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
