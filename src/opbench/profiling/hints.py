"""From evidence to hints. Each way of spotting a habit is one function."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from opbench import frameworks
from opbench.profiling import habits, switches
from opbench.profiling.evidence import Evidence
from opbench.profiling.habits import Habit
from opbench.profiling.sources import called_name
from opbench.profiling.user_code import Place
from opbench.results.profiles import Hint

if TYPE_CHECKING:
    from opbench.analysis.intervals import Interval

_LEAST_SHARE = 0.01
# For a habit that only its trial can show, which noise must not pass for.
_LEAST_PROVEN_GAIN = 1.03
# NumPy's converters hide their arguments. One that returns sooner had little or nothing to copy.
_LEAST_COPY_SECONDS = 1e-5
_PARAMETERS = re.compile(r"param(?!_groups)|state_dict|weights|variables", re.IGNORECASE)
_LAYER_CALLS = re.compile(r"linear|dot|matmul|einsum|(add|b)?mm|conv.*")
_NO_ARITHMETIC = re.compile(
    r"aten::(to|_to_copy|copy_|lift_fresh|detach_?|item|select|slice|index|view)|detach_?"
)
_FLOAT64 = Habit(
    "float64",
    "The arithmetic from here on is in float64, which NumPy makes by default. If float32 will do, "
    "convert the data once, where it is made:\ndata = data.astype(np.float32)  # or tensor.float()",
)


class Suspicion(NamedTuple):
    habit: Habit
    place: Place
    share: float | None
    """None when only trying the habit's switch can tell."""

    @property
    def switch(self) -> switches.Switch | None:
        return self.habit.switch


def suspicions_in(evidence: Evidence) -> list[Suspicion]:
    """One for each line where a habit costs 1%. A habit that is spread thinner gets one, with its total."""
    shares: defaultdict[Habit, defaultdict[Place, float]] = defaultdict(lambda: defaultdict(float))
    for spot in (_library_calls, _hidden_conversions, _parameter_loops, _float64):
        for habit, place, share in spot(evidence):
            shares[habit][place] += share or 0
    found = [*_denormals(evidence), *_threads(evidence)]
    for habit, by_place in shares.items():
        dear = {place: share for place, share in by_place.items() if share >= _LEAST_SHARE}
        dear = dear or {max(by_place, key=by_place.__getitem__): sum(by_place.values())}
        found += [Suspicion(habit, *each) for each in dear.items() if each[1] >= _LEAST_SHARE]
    return found


def hints_from(suspicions: Sequence[Suspicion], gains: Mapping[switches.Switch, "Interval"]) -> list[Hint]:
    """Dearest first. A remedy that was tried and shown not to help is not passed on."""
    hints = []
    for habit, place, share in suspicions:
        gain = gains.get(habit.switch) if habit.switch else None
        if share is None and gain and gain.low > _LEAST_PROVEN_GAIN:
            share = 1 - 1 / gain.ratio
        if share and not (gain and gain.high < 1 + _LEAST_SHARE):
            shown = gain.ratio if gain and gain.low > 1 else None
            hints.append(Hint(habit.kind, *place, min(share, 1), habit.remedy, shown))
    return sorted(hints, key=lambda hint: -hint.share)


def _library_calls(evidence: Evidence) -> Iterator[Suspicion]:
    into_torch = {call.place for call in evidence.calls if call.habit is habits.TORCH_COPY}
    for call, share in evidence.calls.items():
        if call.habit is habits.NUMPY_COPY:
            is_real = share * evidence.seconds > _LEAST_COPY_SECONDS * evidence.counts.get(call, 1)
        elif call.habit is habits.TORCH_COPY:
            is_real = call.name == "tensor" or _copies(evidence, call.place)
        else:
            is_real = True
        if call.habit and is_real:
            if call.habit.kind not in ("recompile", "parameter-loop"):  # which run the user's other lines
                share = min(share, evidence.lines.get(call.place, 0))
            is_one_copy = call.habit is habits.NUMPY_COPY and call.place in into_torch
            yield Suspicion(habits.TORCH_COPY if is_one_copy else call.habit, call.place, share)


def _copies(evidence: Evidence, place: Place) -> bool:
    own = evidence.operators.get(place)
    return bool(own and ("aten::empty" in own.seconds or "aten::_to_copy" in own.inner))


def _hidden_conversions(evidence: Evidence) -> Iterator[Suspicion]:
    """`torch.FloatTensor(data)`, `float(x)` and `if x:` evade a profile hook, but leave operators."""
    for place, own in evidence.operators.items():
        source, line = evidence.source(place), place[1]
        names = source.calls_at(line)
        is_legacy = "aten::lift_fresh" in own.seconds and any(name.endswith("Tensor") for name in names)
        if is_legacy and _copies(evidence, place):
            in_calls = sum(share for call, share in evidence.calls.items() if call.place == place)
            computing = sum(
                seconds for name, seconds in own.seconds.items() if not _NO_ARITHMETIC.fullmatch(name)
            )
            rest = evidence.lines.get(place, 0) - max(in_calls, evidence.operator_share(place, computing))
            yield Suspicion(habits.TORCH_COPY, place, max(rest, 0))
        tests = any(
            isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert) for node in source.nodes_at(line)
        )
        reads = own.seconds.get("aten::is_nonzero", 0) * tests
        if names & {"float", "int", "bool"} and "item" not in names:
            reads += own.seconds.get("aten::item", 0)
        if reads:
            yield Suspicion(habits.SYNC, place, evidence.operator_share(place, reads))


def _parameter_loops(evidence: Evidence) -> Iterator[Suspicion]:
    counted: set[Place] = set()
    for place in evidence.lines:
        for node in evidence.source(place).nodes_at(place[1]):
            if _loops_over_parameters(node, place in evidence.survey.assigns_parameter):
                inside = {
                    (place[0], line) for line in range(place[1], (getattr(node, "end_lineno", 0) or 0) + 1)
                }
                working = [
                    evidence.operators[each] for each in inside - counted if each in evidence.operators
                ]
                if working:
                    share = sum(evidence.lines.get(each, 0) for each in inside - counted)
                    yield Suspicion(habits.LOOPS[working[0].framework], place, share)
                    counted |= inside


def _loops_over_parameters(node: ast.AST, assigns_parameter: bool) -> bool:
    if isinstance(node, ast.For):
        sources, work = [node.iter], node.body
    elif isinstance(node, ast.ListComp | ast.GeneratorExp | ast.DictComp):
        sources = [each.iter for each in node.generators]
        work = [node.value if isinstance(node, ast.DictComp) else node.elt]  # type: ignore[list-item]
    else:
        return False
    parts = [part for each in work for part in ast.walk(each)]
    # A forward pass loops over its weights too, but each layer needs the one before.
    if any(
        isinstance(part, ast.MatMult) or _LAYER_CALLS.fullmatch(called_name(part) or "") for part in parts
    ):
        return False
    computes = any(isinstance(part, ast.Call | ast.BinOp | ast.AugAssign) for part in parts)
    return computes and (assigns_parameter or any(_PARAMETERS.search(ast.unparse(each)) for each in sources))


def _float64(evidence: Evidence) -> Iterator[Suspicion]:
    """All of it is charged to the line where it first shows, which is the one to change."""
    first, share = None, 0.0
    for place, whole in evidence.lines.items():
        dtypes = evidence.survey.dtypes.get(place, set())
        wide = {framework for framework, dtype in dtypes if dtype == "float64"}
        own, source = evidence.operators.get(place), evidence.source(place)
        if own and own.framework == "torch":
            seconds = sum(
                each for name, each in own.float64_seconds.items() if not _NO_ARITHMETIC.fullmatch(name)
            )
            cost = whole * seconds / (sum(own.seconds.values()) or 1)
        elif wide & {"jax", "tensorflow"}:
            cost = whole
        else:  # NumPy's own default is no accident, unless it widens float32.
            computes = any(isinstance(node, ast.BinOp) for node in source.nodes_at(place[1]))
            widens = (
                "numpy" in wide and ("numpy", "float32") in dtypes and "float32" not in source.text(place[1])
            )
            cost = whole * (computes and widens)
        first = first or (place if cost or "torch" in wide else None)
        share += cost
    if first:
        yield Suspicion(_FLOAT64, first, share)


def _denormals(evidence: Evidence) -> Iterator[Suspicion]:
    if found := evidence.survey.denormals:
        by_torch = "torch" in evidence.frameworks
        views = {(view.ctypes.data, view.shape): view for own in found.values() for view in own}
        code = "x[np.abs(x) < np.finfo(x.dtype).tiny] = 0"
        if by_torch:
            code = "torch.set_flush_denormal(True)\nx.data[x.abs() < torch.finfo(x.dtype).tiny] = 0  # once"
        remedy = f"Some values are so near zero that the processor takes a slow path. Make them zero:\n{code}"
        habit = Habit("denormal", remedy, switches.no_denormals(list(views.values()), by_torch))
        yield Suspicion(habit, max(found, key=lambda place: evidence.lines.get(place, 0)), None)


def _threads(evidence: Evidence) -> Iterator[Suspicion]:
    used = [each for each in frameworks.imported() if each.module.__name__ in evidence.frameworks]
    threads = max((each.threads() for each in used if not each.immutable), default=1)
    free = max(round(evidence.free_cores), 1)
    if threads > free:
        is_torch = "torch" in evidence.frameworks
        code = f"torch.set_num_threads({free})" if is_torch else f"threadpoolctl.threadpool_limits({free})"
        remedy = (
            f"{threads} threads wait for each other on {free} free core{'s' * (free > 1)}. Use fewer:\n{code}"
        )
        dearest = max(evidence.lines, key=evidence.lines.__getitem__)
        yield Suspicion(Habit("threads", remedy, switches.fewer_threads(free)), dearest, None)
