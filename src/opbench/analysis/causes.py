"""Which of the project's functions account for a change, from alternating profiles of both sides."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from opbench.analysis.intervals import standard_error, typical
from opbench.analysis.memory import answers
from opbench.results.observations import Race
from opbench.results.records import Cause, Row

Rounds = Sequence[tuple[Any, Any]]
_LEAST_SHARE, _LEAST_ACCOUNTED = 0.1, 0.4
_ABSENT: dict[str, Any] = {"line": None, "seconds": 0, "events": 0, "calls": 0, "library": {}}
# Of torch.compile, JAX and tf.function.
_COMPILERS = {"_compile", "compile_or_get_cached", "trace_to_jaxpr_dynamic", "func_graph_from_py_func"}


def find_causes(race: Race, row: Row) -> list[Cause]:
    """Largest first. None at all, unless they make up a good part of the measured change."""
    rounds = answers(race, "causes")
    if not rounds or not row.base or not row.head:
        return []
    change = row.head - row.base
    shares, traced = _added_shares(rounds)
    unit = max(row.base, traced) / change
    # In units of the change, so that a function that goes the same way is positive.
    parts = {name: typical(own) * unit for name, own in shares.items() if _is_clear(own)}
    # Tracing slows Python more than native code, so the profile gives proportions and not seconds.
    whole = typical([sum(each) for each in zip(*shares.values(), strict=True)]) * unit
    scale = max(whole, 1)
    parts = {name: part / scale for name, part in parts.items() if name and part / scale >= _LEAST_SHARE}
    if sum(parts.values()) < _LEAST_ACCOUNTED:
        return []
    ranked = sorted(parts, key=lambda name: -parts[name])
    operators = _operators(race, change)
    return [_cause(name, parts[name] * change, rounds, operators * (name == ranked[0])) for name in ranked]


def _added_shares(rounds: Rounds) -> tuple[dict[str, list[float]], float]:
    """What each function adds in each round, as a share of that round's base, and the typical base."""
    event = statistics.fmean(side["event_seconds"] for side in rounds[0])
    shares: dict[str, list[float]] = {
        name: [] for pair in rounds for side in pair for name in side["functions"]
    }

    def seconds(side: Any, name: str) -> float:
        function = side["functions"].get(name, _ABSENT)
        return float(max(function["seconds"] - event * function["events"], 0.1 * function["seconds"]))

    totals = [sum(seconds(base, name) for name in base["functions"]) for base, _ in rounds]
    for (base, head), total in zip(rounds, totals, strict=True):
        for name, own in shares.items():
            own.append((seconds(head, name) - seconds(base, name)) / total)
    return shares, statistics.median(totals)


def _is_clear(added: list[float]) -> bool:
    return abs(typical(added)) > 2 * standard_error(added) or min(added) * max(added) > 0


def _cause(name: str, seconds: float, rounds: Rounds, operators: str) -> Cause:
    base, head = ([pair[side]["functions"].get(name, _ABSENT) for pair in rounds] for side in (0, 1))
    calls = [_count(statistics.fmean(each["calls"] for each in side)) for side in (base, head)]
    line = max((each["line"] or 0 for each in head), default=0) or None
    detail = _library_detail(base, head, seconds, operators)
    return Cause(
        function=name, seconds=seconds, base_calls=calls[0], head_calls=calls[1], line=line, detail=detail
    )


def _library_detail(base: list[Any], head: list[Any], seconds: float, operators: str) -> str | None:
    """Of the library functions that are called more or less often, the one that costs the most."""

    def mean(side: list[Any], name: str, index: int) -> float:
        return statistics.fmean(each["library"].get(name, (0, 0))[index] for each in side)

    names = {name for each in (*base, *head) for name in each["library"]}
    counts = {name: (mean(base, name, 0), mean(head, name, 0)) for name in names}
    moved = {
        name for name, (old, new) in counts.items() if (new - old) * seconds > 0 and abs(new - old) >= 0.1
    }
    if seconds > 0 and any(counts[name][1] >= 1 and not counts[name][0] for name in moved & _COMPILERS):
        return "recompiles on every call"
    costs = {name: (mean(head, name, 1) - mean(base, name, 1)) / seconds for name in moved}
    dearest = max(costs, key=lambda name: costs[name], default=None)
    named = _phrase(dearest, *counts[dearest]) if dearest and costs[dearest] > 0.25 else ""
    return ", ".join(filter(None, [named, operators])) or None


def _operators(race: Race, change: float) -> str:
    """torch's operator whose count moved the most. The outermost is recorded first, and wins a tie."""
    for base, head in answers(race, "memory")[:1]:
        more, fewer = (head, base) if change > 0 else (base, head)
        for name, _ in (Counter(more["operators"]) - Counter(fewer["operators"])).most_common(1):
            return _phrase(name, base["operators"].get(name, 0), head["operators"].get(name, 0), counted=True)
    return ""


def _phrase(name: str, old: float, new: float, counted: bool = False) -> str:
    if not counted and not (old and new):
        return f"`{name}` is {'new' if new else 'gone'}"
    return f"{_count(abs(new - old)):g} {'more' if new > old else 'fewer'} `{name}`"


def _count(mean: float) -> float:
    return round(mean) if abs(mean - round(mean)) < 0.005 else round(mean, 2)
