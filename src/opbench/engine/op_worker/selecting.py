"""Chooses the cases that a selection asks for, and refuses names that match nothing."""

import difflib
from collections import Counter
from collections.abc import Collection

from opbench import frameworks
from opbench.cases import Case, Op
from opbench.engine.op_worker.finding import Shelf
from opbench.engine.op_worker.messages import Key, Lineup, Selection
from opbench.errors import UsageError
from opbench.results.rankings import in_size_order

_ALL_SIZES = "all"


def make_lineup(shelf: Shelf, selection: Selection) -> Lineup:
    ops = [_named_op(shelf, name) for name in dict.fromkeys(selection.ops)] or list(shelf.ops.values())
    _require(selection, ops)
    races = []
    skipped: Counter[str] = Counter()
    for op in ops:
        cases = [case for case in op.list_cases(_sizes(op, selection)) if _is_selected(case, selection)]
        obstacles = {case: found.reason for case in cases if (found := case.evident_obstacle())}
        runnable = [case for case in cases if case not in obstacles]
        if selection.ops and not runnable:
            reason = next((obstacles[case] for case in obstacles if case.device == "cpu"), None)
            reason = reason or next(iter(obstacles.values()), "none matches the filters; see `opbench list`")
            raise UsageError(f"op {op.name} has no case to run: {reason}")
        skipped.update(obstacles.values())
        for size in dict.fromkeys(case.size for case in runnable):
            races.append([key for case in runnable if case.size == size for key in _keys(case, selection)])
    if not races:
        raise UsageError(
            f"no case can run: {next(iter(skipped), 'none matches the filters')}. See `opbench list`."
        )
    complete = bool(selection.ops) or not shelf.problems
    return Lineup(races=races, skipped=dict(skipped), notes=shelf.problems, complete=complete)


def _named_op(shelf: Shelf, name: str) -> Op:
    if name in shelf.ops:
        return shelf.ops[name]
    remedy = _suggestion(name, shelf.ops) or "See `opbench list`."
    problem = f" Note that {shelf.problems[0]}." if shelf.problems else ""
    raise UsageError(f"there is no op {name!r} in {shelf.source}. {remedy}{problem}")


def _suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known) or [each for each in known if name in each][:3]
    return f"Did you mean {' or '.join(close)}?" if close else ""


def _filters(selection: Selection) -> dict[str, tuple[str, ...]]:
    return {
        "framework": selection.frameworks,
        "device": selection.devices,
        "mode": selection.modes,
        "variant": selection.variants,
    }


def _is_selected(case: Case, selection: Selection) -> bool:
    return all(not names or getattr(case, axis) in names for axis, names in _filters(selection).items())


def _require(selection: Selection, ops: list[Op]) -> None:
    frameworks.require(selection.frameworks, selection.devices, selection.modes)
    subject = ops[0].name if len(ops) == 1 else "these ops"
    for axis, names in _filters(selection).items():
        known = dict.fromkeys(getattr(case, axis) for op in ops for case in op.list_cases([1]))
        if missing := [name for name in names if name not in known]:
            raise UsageError(f"there is no {axis} {missing[0]!r} for {subject}. Use {', '.join(known)}.")
    for size in selection.sizes:
        if not any(_resolve(op, size) for op in ops):
            declared = dict.fromkeys(each for op in ops for each in _declared(op))
            any_number = ", any positive integer" * any(isinstance(each, int) for each in declared)
            choices = f"{', '.join(map(str, declared))}{any_number} or {_ALL_SIZES}"
            raise UsageError(f"there is no size {size!r} for {subject}. Use {choices}.")
    for name in selection.frameworks:
        if found := frameworks.obstacle(name):
            raise UsageError(f"framework {name} was asked for, but {found.reason}")


def _declared(op: Op) -> list[int | str]:
    return in_size_order([*op.sizes, *op.full_sizes])


def _resolve(op: Op, text: str) -> list[int | str]:
    declared = _declared(op)
    if matches := [size for size in declared if str(size) == text]:
        return matches
    if text == _ALL_SIZES:
        return declared
    takes_numbers = any(isinstance(size, int) for size in declared)
    return [int(text)] if takes_numbers and text.isdecimal() and len(text) < 19 and int(text) > 0 else []


def _sizes(op: Op, selection: Selection) -> list[int | str]:
    if selection.sizes:
        return [size for text in selection.sizes for size in _resolve(op, text)]
    # A long workload has no default size, and runs only when named.
    return list(op.sizes or (op.full_sizes[:1] if selection.ops else []))


def _keys(case: Case, selection: Selection) -> list[Key]:
    """The case, and the stages that are implemented in the same way."""
    way = (case.framework, case.device, case.mode, case.variant)
    stages = case.op.stages if selection.with_stages else {}
    labels = [label for label, stage in stages.items() if way in stage.implementations]
    return [Key(case.op.name, *way, case.size, label) for label in [None, *labels]]
