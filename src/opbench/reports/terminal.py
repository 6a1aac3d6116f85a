"""A document as terminal text.

Rich's tables fold or cut a long cell, but an id must stay in one piece to be copied or searched for.
"""

import textwrap
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from opbench.reports.model import Cell, Column, Document, Line, Table
from opbench.results.text import printable

_STYLES = {"bad": "red", "good": "green", "doubtful": "yellow", None: ""}
_GAP = Text("  ")
_INDENT = " " * 4


def terminal_text(document: Document, width: int, full: bool) -> Text:
    """Without `full`, folded tables give way to their summaries."""
    blocks = [[*_wrap(document.headline, width, style="bold")]]
    blocks.append([text for note in document.notes for text in _wrap(f"Note: {note}", width)])
    for section in document.sections:
        tables = [[*_table(table, width, full)] for table in section.tables]
        if section.title and any(tables):
            blocks.append([Text(printable(section.title), "bold underline")])
        blocks += tables
    footer = [text for label, value in document.facts for text in _wrap(f"{label}: {value}", width)]
    if document.command:
        footer.append(Text(f"Reproduce: {printable(document.command)}"))
    return Text("\n\n").join(Text("\n").join(block) for block in [*blocks, footer] if block)


def _table(table: Table, width: int, full: bool) -> Iterator[Text]:
    if table.prominence == "folded" and not full:
        for sentence in table.summary:
            yield from _wrap(sentence, width)
        return
    if table.title:
        yield Text(printable(table.title), "bold")
    header = Line([Cell(column.title) for column in table.columns])
    lines = [header, *table.lines]
    widths = [
        max(cell_len(printable(line.cells[i].text)) for line in lines) for i in range(len(header.cells))
    ]
    # In a narrow terminal, what follows the id goes on a second line.
    split = len(widths)
    if sum(widths) + len(_GAP) * (len(widths) - 1) > width:
        split = next((i + 1 for i, column in enumerate(table.columns) if column.kind == "id"), split)
    for line in lines:
        cells = [_pad(*parts) for parts in zip(line.cells, table.columns, widths, strict=True)]
        for indent, span in [("", slice(split)), (_INDENT, slice(split, None))]:
            part = cells[span]
            # Verdicts and ids explain themselves; only numbers need a header.
            if part and (line is not header or any(c.kind == "number" for c in table.columns[span])):
                text = Text.assemble(indent, _GAP.join(part), style="dim" if line is header else "")
                text.rstrip()
                yield text
        yield from _details(line, width)


def _pad(cell: Cell, column: Column, width: int) -> Text:
    text = Text(printable(cell.text), _STYLES[cell.tone])
    padding = " " * (width - text.cell_len)
    return Text.assemble(padding, text) if column.kind == "number" else Text.assemble(text, padding)


def _details(line: Line, width: int) -> Iterator[Text]:
    for note in line.notes:
        yield from _wrap(note, width, _INDENT)
    for printed in (line.output or "").splitlines():
        yield Text(f"{_INDENT}| {printable(printed.expandtabs())}".rstrip(), "dim")


def _wrap(text: str, width: int, indent: str = "", style: str = "") -> Iterator[Text]:
    wrapper = textwrap.TextWrapper(
        max(width, 20), indent, indent + "  ", break_long_words=False, break_on_hyphens=False
    )
    return (Text(part, style) for part in wrapper.wrap(printable(text)))
