"""The one model under every report format.

All strings are raw and may come from a stranger's file. Each format escapes them in its own way.
"""

from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["bad", "good", "doubtful"]
Prominence = Literal["open", "listed", "folded"]
"""`open` shows everywhere, `listed` is folded on pages, and `folded` is also left out of short reports."""


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | str | None = None
    """What `text` rounds or abbreviates, for CSV and for sorting."""
    tone: Tone | None = None


@dataclass(frozen=True)
class Column:
    title: str
    kind: Literal["text", "number", "id"] = "text"
    """Numbers align right. Ids are set as code and never wrapped."""


@dataclass(frozen=True)
class Line:
    """One row of a table."""

    cells: list[Cell]
    notes: list[str] = field(default_factory=list)
    output: str | None = None
    """Preformatted text that belongs to the row."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    lines: list[Line]
    prominence: Prominence = "open"
    priority: int = 0
    """Where space is limited, tables with a lower number keep their rows first."""
    summary: list[str] = field(default_factory=list)
    """What a short report prints in place of a folded table."""


@dataclass(frozen=True)
class Section:
    title: str | None
    tables: list[Table]


@dataclass(frozen=True)
class Document:
    headline: str
    """One sentence that gives the answer."""
    sections: list[Section]
    data: Table
    """Every result in one flat table: the CSV holds each cell's `value`, or else its `text`."""
    notes: list[str] = field(default_factory=list)
    """What to know before trusting the tables."""
    facts: list[tuple[str, str]] = field(default_factory=list)
    """Commits, hardware and the like, as (label, value)."""
    command: str | None = None
    """Reproduces the first flagged row."""
