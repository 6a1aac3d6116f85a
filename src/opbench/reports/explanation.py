"""Arranges an explanation as a document: an overview, what each stage adds, then the profiles."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from opbench.analysis.ranks import ratio_between
from opbench.analysis.standings import grouped, is_on_floor, races
from opbench.reports.model import Cell, Column, Document, Line, Section, Table
from opbench.reports.ranking import case_name, case_notes, race_title, ranking_document, setup_facts
from opbench.reports.units import ABSENT, format_seconds
from opbench.results.profiles import Cost, Profile
from opbench.results.rankings import RankedCase, Ranking

_TOP = 5
_NAME_WIDTH = 52
_MOST_DETAILED = 8
# The kernel counts resident pages in batches.
_RESIDENT_RESOLUTION = 256 * 1024
_LEGEND = [
    ("Dispatch floor", "the share that an empty call in the same framework and mode takes"),
    ("Peak memory", "what one call holds at most; ~ marks the coarser growth of resident memory"),
    ("Own time", "per whole call of the op, without callees, and slowed by the profiler"),
]
_STAGE_LEGEND = ("Stages", "what each adds to the one before; in brackets when its interval includes zero")


def explanation_document(ranking: Ranking, trace: Path | None = None) -> Document:
    sections = [Section(race_title(race[0]), list(_tables(race))) for race in races(ranking.cases)]
    facts = [*_LEGEND, *[_STAGE_LEGEND] * any(case.stages for case in ranking.cases)]
    if any(len(_detailed(race)) < sum(bool(case.seconds) for case in race) for race in races(ranking.cases)):
        facts.append(("Profiles", "each framework's fastest and plain eager case; filter to see others"))
    if trace:
        facts.append(("Trace", f"{trace} (open it in Perfetto, at ui.perfetto.dev)"))
    return dataclasses.replace(
        ranking_document(ranking), sections=sections, facts=facts + setup_facts(ranking)
    )


def _tables(race: Sequence[RankedCase]) -> Iterator[Table]:
    columns = _columns("Case", f"Per {race[0].unit or 'call'}", "Dispatch floor", "Peak memory")
    yield Table("", columns, [_overview(case) for case in race])
    staged = [case for case in race if case.seconds and case.stages]
    if staged:
        yield _stage_table(staged)
    for case in _detailed(race):
        if profile := case.profile:
            if profile.operators:
                yield _cost_table(
                    f"{case_name(case)}: top operators and kernels", "Operator", profile.operators
                )
            remark = {
                None: f" ({case.framework} has no profiler of its own)",
                0: " (no operator was recorded)",
            }
            why = remark.get(None if profile.operators is None else len(profile.operators), "")
            yield _cost_table(f"{case_name(case)}: top Python functions{why}", "Function", profile.functions)


def _columns(name: str, *numbers: str) -> list[Column]:
    return [Column(name, "id"), *(Column(title, "number") for title in numbers)]


def _detailed(race: Sequence[RankedCase]) -> list[RankedCase]:
    timed = [case for case in race if case.seconds]
    if len(timed) <= _MOST_DETAILED:
        return timed
    fastest = [cases[0] for cases in grouped(timed, lambda case: case.framework).values()]
    return [case for case in timed if case in fastest or (case.mode, case.variant) == ("eager", "plain")]


def _overview(case: RankedCase) -> Line:
    share = _percent(min(case.floor / case.seconds, 1)) if case.floor and case.seconds else ABSENT
    cells = [
        Cell(case_name(case)),
        Cell("failed", tone="bad") if case.reason else Cell(format_seconds(case.seconds)),
        Cell(share, tone="doubtful" if is_on_floor(case) else None),
        Cell(_peak_memory(case.profile) if case.profile else ABSENT),
    ]
    return Line(cells, case_notes(case), case.output)


def _peak_memory(profile: Profile) -> str:
    if profile.allocated_bytes is not None:
        return _bytes(profile.allocated_bytes)
    if profile.resident_bytes is None:
        return ABSENT
    if profile.resident_bytes < _RESIDENT_RESOLUTION:
        return f"~ under {_bytes(_RESIDENT_RESOLUTION)}"
    return f"~ {_bytes(profile.resident_bytes)}"


def _bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{round(count / 1024**power, 1):g} {['B', 'KiB', 'MiB', 'GiB'][power]}"


def _percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"


def _stage_table(cases: Sequence[RankedCase]) -> Table:
    fullest_first = sorted((case.stages for case in cases), key=len, reverse=True)
    labels = list(dict.fromkeys(label for stages in fullest_first for label in stages))
    lines = []
    for case in cases:
        added = dict(stage_costs(case))
        lines.append(Line([Cell(case_name(case)), *(Cell(added.get(label, ABSENT)) for label in labels)]))
    return Table("What each stage adds", _columns("Case", *labels), lines)


def stage_costs(case: RankedCase) -> Iterator[tuple[str, str]]:
    """Ends at a stage that failed, since what the next one adds is then unknown."""
    before: list[float | None] = []
    total = 0.0
    for label, times in case.stages.items():
        share = ratio_between(times, case.processes)
        if not share or not case.seconds:
            return
        added = case.seconds * share.ratio - total
        text = "-" * (added < 0) + format_seconds(abs(added))
        step = ratio_between(times, before)
        is_unsure = step is not None and (step.low or 0) <= 1 <= (step.high or 1)
        yield label, f"({text})" if is_unsure else text
        before, total = times, total + added


def _cost_table(title: str, kind: str, costs: Sequence[Cost]) -> Table:
    total = sum(cost.seconds for cost in costs) or 1
    lines = [
        Line(
            [
                Cell(_short_name(cost.name)),
                Cell(format_seconds(cost.seconds)),
                Cell(_percent(cost.seconds / total)),
                Cell(f"{round(cost.count, 1):g}" if cost.count else ABSENT),
            ]
        )
        for cost in costs[:_TOP]
    ]
    return Table(title, _columns(kind, "Own time", "Share", "Calls"), lines)


def _short_name(name: str) -> str:
    half = _NAME_WIDTH // 2
    return name.ljust(_NAME_WIDTH) if len(name) <= _NAME_WIDTH else f"{name[: half - 1]}…{name[-half:]}"
