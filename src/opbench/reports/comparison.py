"""Arranges a comparison as a document: what changed first, the rest folded."""

import re
import shlex
from collections import Counter

from opbench.analysis.intervals import is_past
from opbench.reports.model import Cell, Column, Document, Line, Prominence, Section, Table, Tone
from opbench.reports.reproduce import reproduce_command
from opbench.reports.units import ABSENT, format_change, format_machine, format_ratio, format_seconds
from opbench.results.records import DEFAULT_THRESHOLD, Comparison, Row, Source

# In order of appearance. "suspect" holds the unsure rows whose estimate is past the threshold.
_GROUPS: dict[str, tuple[str, Prominence]] = {
    "slower": ("Slower", "open"),
    "failed": ("Failed", "open"),
    "faster": ("Faster", "open"),
    "suspect": ("Unsure, estimate past the threshold", "listed"),
    "added": ("Added", "listed"),
    "removed": ("Removed", "listed"),
    "unsure": ("Unsure", "folded"),
    "skipped": ("Skipped", "folded"),
    "same": ("Same", "folded"),
}
_TONES: dict[str, Tone] = {"slower": "bad", "failed": "bad", "faster": "good", "unsure": "doubtful"}
_MOST_UNSHARED = 10
_CSV_FIELDS = ["id", "verdict", "base", "head", "ratio", "low", "high", "device", "side", "reason"]
_GPU_IN_ID = re.compile(r"[\[-](gpu|cuda)[\]-]")
_OUTPUT_LINES = 15
_UNPAIRED = (
    "This result is unpaired: it compares the medians of two separate runs, "
    "which cannot show how noisy their machines were."
)


def comparison_document(comparison: Comparison) -> Document:
    rows = sorted(comparison.benchmarks, key=_largest_change_first)
    cpu = [row for row in rows if not _on_gpu(row)]
    gpu = [row for row in rows if _on_gpu(row)]
    devices = [("CPU" if gpu else None, cpu), ("GPU", gpu)]
    flagged = [row for verdict in ["slower", "failed", "faster"] for row in rows if row.verdict == verdict]
    return Document(
        headline=_headline(comparison),
        sections=[Section(title, _tables(comparison, part)) for title, part in devices if part],
        data=_data(comparison.benchmarks),
        notes=comparison.notes + ([] if comparison.paired else [_UNPAIRED]),
        facts=_facts(comparison),
        command=reproduce_command(comparison, flagged[0]) if flagged and comparison.paired else None,
    )


def _headline(comparison: Comparison) -> str:
    counts: Counter[str] = Counter(row.verdict for row in comparison.benchmarks)
    verdicts = ["slower", "faster", "same", "unsure"]
    verdicts += [verdict for verdict in ["failed", "added", "removed", "skipped"] if counts[verdict]]
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in verdicts)
    return tally + ("." if comparison.complete else "; the run is incomplete.")


def _largest_change_first(row: Row) -> float:
    return min(row.ratio, 1 / row.ratio) if row.ratio else 1.0


def _on_gpu(row: Row) -> bool:
    return row.device.startswith(("gpu", "cuda")) if row.device else bool(_GPU_IN_ID.search(row.id))


def _group(comparison: Comparison, row: Row) -> str:
    past_threshold = is_past(row.ratio or 1, comparison.threshold or DEFAULT_THRESHOLD)
    return "suspect" if row.verdict == "unsure" and past_threshold else row.verdict


def _tables(comparison: Comparison, rows: list[Row]) -> list[Table]:
    tables = []
    for priority, (group, (title, prominence)) in enumerate(_GROUPS.items()):
        members = [row for row in rows if _group(comparison, row) == group]
        if not members:
            continue
        if group == "unsure" and not comparison.paired:
            prominence = "listed"  # most rows of a diff are unsure, and their numbers are its point
        columns = _columns(members)
        lines = [_line(row, columns) for row in members]
        summary = _skip_counts(members) if group == "skipped" else []
        tables.append(Table(f"{title} ({len(members)})", columns, lines, prominence, priority, summary))
    return tables


def _columns(rows: list[Row]) -> list[Column]:
    """Only the numbers that some row has."""
    fields = {"Base": "base", "Head": "head", "Change": "ratio", "Interval": "low"}
    titles = [title for title, name in fields.items() if any(getattr(row, name) is not None for row in rows)]
    return [Column("Verdict"), Column("Benchmark", "id"), *(Column(title, "number") for title in titles)]


def _line(row: Row, columns: list[Column]) -> Line:
    tone = _TONES.get(row.verdict)
    change = f"{format_change(row.ratio)} ({format_ratio(row.ratio)})"
    interval = f"{format_change(row.low)} to {format_change(row.high)}"
    cells = {
        "Verdict": Cell(row.verdict, tone=tone),
        "Benchmark": Cell(row.id),
        "Base": Cell(format_seconds(row.base), row.base),
        "Head": Cell(format_seconds(row.head), row.head),
        "Change": Cell(ABSENT if row.ratio is None else change, row.ratio, tone),
        "Interval": Cell(ABSENT if row.low is None or row.high is None else interval, row.low),
    }
    reason = ": ".join(filter(None, [row.side and f"on the {row.side}", row.reason]))
    output = "\n".join((row.output or "").rstrip().splitlines()[-_OUTPUT_LINES:])
    notes = [note for note in [reason, *row.notes] if note]
    return Line([cells[column.title] for column in columns], notes, output or None)


def _skip_counts(rows: list[Row]) -> list[str]:
    reasons = Counter(row.reason or "no reason given" for row in rows)
    return [f"{count} skipped: {reason}" for reason, count in reasons.most_common()]


def _data(rows: list[Row]) -> Table:
    lines = [
        Line([*(Cell("", getattr(row, name)) for name in _CSV_FIELDS), Cell("; ".join(row.notes))])
        for row in rows
    ]
    return Table("Benchmarks", [Column(name) for name in [*_CSV_FIELDS, "notes"]], lines)


def _facts(comparison: Comparison) -> list[tuple[str, str]]:
    sources = [("Base", comparison.base), ("Head", comparison.head)]
    facts = [(label, _describe(source)) for label, source in sources if source]
    if comparison.threshold is not None:
        facts.append(("Threshold", f"{comparison.threshold:g}%"))
    # The command that reproduces a row leaves these out, since a stranger's file could choose them.
    if any(word.startswith("-") and not word.startswith("--opbench") for word in comparison.pytest_args):
        facts.append(("Pytest arguments", shlex.join(comparison.pytest_args)))
    machines = [comparison.machine, *comparison.other_machines]
    facts += [("Hardware", text) for machine in machines if machine and (text := format_machine(machine))]
    return facts + _differences(comparison)


def _differences(comparison: Comparison) -> list[tuple[str, str]]:
    """Two environments can differ in a hundred packages, which a line each would bury the verdicts under."""
    facts = []
    unshared: dict[str, list[str]] = {"base": [], "head": []}
    for name, (base, head) in comparison.differences.items():
        if base and head:
            facts.append(("Differs", f"{name}: {base} on the base, {head} on the head"))
        else:
            unshared["base" if base else "head"].append(f"{name} {base or head}")
    for side, names in unshared.items():
        if names:
            more = len(names[_MOST_UNSHARED:])
            listed = ", ".join(names[:_MOST_UNSHARED])
            facts.append((f"Only on the {side}", f"{listed} and {more} more" if more else listed))
    return facts


def _describe(source: Source) -> str:
    commit = (source.commit or "")[:12]
    text = source.label
    if commit:
        text = commit if commit.startswith(text[:12]) else f"{text} at {commit}"
    return text + (" with uncommitted changes" if source.dirty else "")
