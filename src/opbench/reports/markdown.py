"""A document as GitHub Markdown that fits in one comment."""

import html
from dataclasses import dataclass, field

from opbench.reports.markup import code_block, inline_code, inline_text
from opbench.reports.model import Document, Line, Table
from opbench.results.text import clip

SIZE_LIMIT = 65_000
"""In bytes. GitHub takes 65,536 characters, and the bot adds its marker."""
_TABLE_FRAME = 400  # bytes for a table's heading and header
_FOOTER_RESERVE = 1000
_MAX_REMARKS = 12


@dataclass
class _Excerpt:
    """As much of a table as fits."""

    table: Table
    rows: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    outputs_left_out: int = 0

    @property
    def rows_left_out(self) -> int:
        return len(self.table.lines) - len(self.rows)


def markdown_text(document: Document, run_url: str | None = None) -> str:
    """`run_url` is the trusted address of the CI run that holds the result files."""
    opening = [f"**{inline_text(document.headline)}**", *(f"> {note}" for note in _remarks(document.notes))]
    closing = _closing(document)
    sections = [(section.title, [*map(_Excerpt, section.tables)]) for section in document.sections]
    excerpts = [excerpt for _, group in sections for excerpt in group]
    _fill(excerpts, SIZE_LIMIT - _FOOTER_RESERVE - _size("\n\n".join(opening + closing)))
    body = []
    for title, group in sections:
        blocks = [_table(excerpt) for excerpt in group if excerpt.rows]
        body += [f"### {inline_text(title)}", *blocks] if title and blocks else blocks
    return "\n\n".join([*opening, *body, *_omissions(excerpts, run_url), *closing]) + "\n"


def _fill(excerpts: list[_Excerpt], room: int) -> None:
    """Spends the room on the open tables' rows, then on their output, then on the folded tables."""
    ranked = sorted(excerpts, key=lambda excerpt: excerpt.table.priority)
    for is_open in [True, False]:
        group = [excerpt for excerpt in ranked if (excerpt.table.prominence == "open") == is_open]
        room = _fill_rows(group, room)
        for excerpt in group:
            shown = excerpt.table.lines[: len(excerpt.rows)]
            for block in (_output(excerpt.table, line) for line in shown if line.output):
                if _size(block) + 2 > room:
                    excerpt.outputs_left_out += 1
                else:
                    excerpt.outputs.append(block)
                    room -= _size(block) + 2


def _fill_rows(excerpts: list[_Excerpt], room: int) -> int:
    """Tables of one priority take turns, so that the CPU's rows cannot crowd out the GPU's."""
    turns = sorted(
        (excerpt.table.priority, index, position)
        for position, excerpt in enumerate(excerpts)
        for index in range(len(excerpt.table.lines))
    )
    noted = [_has_notes(excerpt.table) for excerpt in excerpts]
    for _, index, position in turns:
        excerpt = excerpts[position]
        row = _row(excerpt.table, excerpt.table.lines[index], noted[position])
        room -= _size(row) + 1 + (0 if excerpt.rows else _TABLE_FRAME)
        if room < 0:
            break
        excerpt.rows.append(row)
    return room


def _has_notes(table: Table) -> bool:
    return any(line.notes for line in table.lines)


def _row(table: Table, line: Line, with_notes: bool) -> str:
    cells = [
        inline_code(clip(cell.text, 1000)) if column.kind == "id" else inline_text(cell.text)
        for cell, column in zip(line.cells, table.columns, strict=True)
    ]
    return _join(cells + [inline_text("; ".join(line.notes))] * with_notes)


def _join(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table(excerpt: _Excerpt) -> str:
    table, with_notes = excerpt.table, _has_notes(excerpt.table)
    header = [inline_text(column.title) for column in table.columns] + ["Notes"] * with_notes
    rule = ["--:" if column.kind == "number" else "---" for column in table.columns] + ["---"] * with_notes
    blocks = ["\n".join([_join(header), _join(rule), *excerpt.rows]), *excerpt.outputs]
    if table.prominence == "open":
        return "\n\n".join([f"#### {inline_text(table.title)}", *blocks])
    return _fold(html.escape(clip(table.title, 100)), "\n\n".join(blocks))


def _output(table: Table, line: Line) -> str:
    name = next((cell.text for cell, c in zip(line.cells, table.columns, strict=True) if c.kind == "id"), "")
    printed = "\n".join(clip(part.expandtabs(), 200) for part in (line.output or "").splitlines())
    return _fold("Output", f"{inline_code(clip(name, 1000))}\n\n{code_block(printed, 'text')}")


def _fold(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _omissions(excerpts: list[_Excerpt], run_url: str | None) -> list[str]:
    parts = [f"{e.rows_left_out} rows of {e.table.title}" for e in excerpts if e.rows_left_out]
    if outputs := sum(excerpt.outputs_left_out for excerpt in excerpts):
        parts.append(f"the output of {outputs} failures")
    if not parts:
        return []
    files = f"the result files among [this run's artifacts]({run_url})" if run_url else "the result files"
    return [
        f"**Left out to fit:** {inline_text('; '.join(parts))}. For the full report, "
        f"run `opbench report FILE... --format html -o report.html` on {files}."
    ]


def _closing(document: Document) -> list[str]:
    facts = [f"- {label}: {inline_text(value)}" for label, value in document.facts[:_MAX_REMARKS]]
    facts += [f"- {remark}" for remark in _count_the_rest(len(document.facts))]
    blocks = ["\n".join(facts)] if facts else []
    if document.command:
        blocks += ["To reproduce a row locally:", code_block(clip(document.command, 2000), "sh")]
    return blocks


def _remarks(notes: list[str]) -> list[str]:
    return [*map(inline_text, notes[:_MAX_REMARKS]), *_count_the_rest(len(notes))]


def _count_the_rest(count: int) -> list[str]:
    return [f"and {count - _MAX_REMARKS} more, which `opbench report` prints"] * (count > _MAX_REMARKS)


def _size(text: str) -> int:
    return len(text.encode())
