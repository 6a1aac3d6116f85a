"""Arranges a ranking as a document: one table for each op, size and device, fastest first."""

import math
from collections.abc import Sequence

from opbench.analysis.standings import calls_to_pay_off, crossovers, grouped, is_on_floor, places, races
from opbench.reports.model import Cell, Column, Document, Line, Section, Table
from opbench.reports.units import ABSENT, format_machine, format_ratio, format_seconds
from opbench.results.rankings import RankedCase, Ranking

_COLUMNS = [
    Column("#", "number"),
    Column("Case", "id"),
    *(Column(title, "number") for title in ["Per call", "Ratio", "Interval", "First call", "Pays after"]),
    Column("Note"),
]
_CSV_FIELDS = ["op", "framework", "device", "mode", "variant", "size", "first_call", "seconds"]
_CSV_FIELDS += ["ratio", "low", "high", "floor", "reason", "unit"]
_LEGEND = {
    "Interval": "95%, for the ratio to the fastest case, across fresh processes",
    "Pays after": "the calls after which compiling has saved the time it cost, against eager",
    "tie": "not shown to differ from the fastest case of its place, or within 3% of it",
    "floor": "an empty call takes at least half as long, so this measures dispatch, not the op",
}


def ranking_document(ranking: Ranking) -> Document:
    sections = [
        Section(None, [*map(_race_table, races(cases)), *_crossover_tables(op, cases)])
        for op, cases in grouped(ranking.cases, lambda case: case.op).items()
    ]
    lines = [Line([Cell("", getattr(case, name)) for name in _CSV_FIELDS]) for case in ranking.cases]
    return Document(
        headline=_headline(ranking),
        sections=sections,
        data=Table("Cases", [Column(name) for name in _CSV_FIELDS], lines),
        notes=ranking.notes,
        facts=[*_legend(sections), *setup_facts(ranking)],
    )


def case_name(case: RankedCase) -> str:
    return f"{case.framework} {case.mode} {case.variant}"


def case_notes(case: RankedCase) -> list[str]:
    return [note for note in [case.reason, *case.notes, _phases(case), _observed(case)] if note]


def race_title(case: RankedCase) -> str:
    return f"{case.op}, size {case.size}, {case.device}"


def setup_facts(ranking: Ranking) -> list[tuple[str, str]]:
    facts = {
        "Hardware": format_machine(ranking.machine) if ranking.machine else "",
        "Threads": str(ranking.threads or ""),
        "Versions": ", ".join(f"{name} {version}" for name, version in ranking.versions.items()),
    }
    return [(label, value) for label, value in facts.items() if value]


def _headline(ranking: Ranking) -> str:
    timed = [race for race in races(ranking.cases) if race[0].seconds is not None]
    if len(timed) == 1:
        best, tied = timed[0][0], places(timed[0]).count(1) - 1
        answer = f"Fastest {best.op}: {case_name(best)}, at {format_seconds(best.seconds)}"
        answer += f" per {best.unit}" if best.unit else " a call"
        answer += f", tied with {_count(tied, 'other')}" if tied else ""
    else:
        cases = sum(case.seconds is not None for case in ranking.cases)
        ops = {case.op for case in ranking.cases}
        answer = f"Ranked {_count(cases, 'case')} of {ops.pop() if len(ops) == 1 else _count(len(ops), 'op')}"
    failed = sum(case.reason is not None for case in ranking.cases)
    answer += f"; {failed} failed" if failed else ""
    return answer + ("." if ranking.complete else "; the run is incomplete.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _race_table(race: Sequence[RankedCase]) -> Table:
    ranks = places(race)
    lines = [_line(case, race, rank, ranks.count(rank) > 1) for case, rank in zip(race, ranks, strict=True)]
    used = [i for i in range(len(_COLUMNS)) if any(line.cells[i].text for line in lines)]
    lines = [Line([line.cells[i] for i in used], line.notes, line.output) for line in lines]
    columns = [*_COLUMNS[:2], Column(f"Per {race[0].unit or 'call'}", "number"), *_COLUMNS[3:]]
    return Table(race_title(race[0]), [columns[i] for i in used], lines)


def _line(case: RankedCase, race: Sequence[RankedCase], place: int | None, tied: bool) -> Line:
    marks = {"failed": case.reason is not None, "tie": place and tied, "floor": is_on_floor(case)}
    bounds = f"{format_ratio(case.low).removesuffix('×')}–{format_ratio(case.high)}"
    has_bounds = case.low is not None and case.high is not None and case is not race[0]
    calls = calls_to_pay_off(case, race)
    cells = [
        Cell(str(place or ABSENT), place),
        Cell(case_name(case), tone="good" if place == 1 else None),
        Cell(format_seconds(case.seconds), case.seconds),
        Cell(format_ratio(case.ratio), case.ratio),
        Cell(bounds if has_bounds else ABSENT, case.low),
        Cell(format_seconds(case.first_call), case.first_call),
        Cell(_pay_off(calls, case.unit or "call"), calls),
        Cell(", ".join(filter(marks.get, marks)), tone="bad" if marks["failed"] else "doubtful"),
    ]
    return Line(cells, case_notes(case), case.output)


def _phases(case: RankedCase) -> str:
    seconds = case.seconds or 0
    return ", ".join(
        f"{phase} {format_seconds(seconds * share)} ({share:.0%})" for phase, share in case.phases.items()
    )


def _observed(case: RankedCase) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {value if isinstance(value, str) else format(value, '.4g')}"
        for name, value in case.observed.items()
    )


def _pay_off(calls: float | None, unit: str) -> str:
    if calls is None:
        return ""
    return "never" if math.isinf(calls) else _count(int(float(f"{calls:.2g}")), unit)


def _crossover_tables(op: str, cases: Sequence[RankedCase]) -> list[Table]:
    if len({case.size for case in cases}) < 2 or len({(case.framework, case.device) for case in cases}) < 2:
        return []
    sentences = crossovers(cases) or ["None was shown at these sizes."]
    lines = [Line([Cell(sentence)]) for sentence in sentences]
    return [Table(f"{op}, crossovers", [Column("Change of lead")], lines)]


def _legend(sections: Sequence[Section]) -> list[tuple[str, str]]:
    """Explains the columns and marks that appear."""
    tables = [table for section in sections for table in section.tables]
    used = {column.title for table in tables for column in table.columns}
    used |= {mark for table in tables for line in table.lines for mark in line.cells[-1].text.split(", ")}
    return [(term, meaning) for term, meaning in _LEGEND.items() if term in used]
