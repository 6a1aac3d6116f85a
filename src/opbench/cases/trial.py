"""A case under examination: the very function and arrays that will be timed."""

import inspect
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from opbench import frameworks
from opbench.cases.checks import CheckFailed, to_host
from opbench.cases.compiling import Compiler
from opbench.cases.draws import FEWEST_DRAWS, check_standard_normal
from opbench.cases.meter import Meter
from opbench.cases.op import Case
from opbench.errors import UsageError
from opbench.frameworks.base import Call, Framework, Function, dtype_name
from opbench.frameworks.trees import leaves, map_leaves


class Trial:
    """What an op's `check` gets: `case`, `inputs`, `call`, `redraw`, `gradients` and more."""

    def __init__(self, case: Case, bench: "Bench") -> None:
        self.case = case
        self._bench = bench

    @property
    def inputs(self) -> tuple[Any, ...]:
        """All current inputs, as NumPy arrays with floats widened to float64."""
        return tuple(map_leaves(partial(_with_floats, np.float64), self._bench.drawn))

    def call(self) -> Any:
        """Calls the op, checks the output's dtype and device, and returns it as NumPy arrays."""
        return self._bench.fetch(self._bench.call())

    def redraw(self) -> None:
        """Gives the timed inputs new values. Those that the factory took stay as they are."""
        self._bench.redraw()

    def gradients(self) -> tuple[Any, Any] | None:
        """One output, and the gradient of its sum for each timed input. None in NumPy."""
        if not self.case.op.differentiable:
            raise UsageError(f"op {self.case.op.name} checks gradients: declare it differentiable=True")
        found = self._bench.framework.gradients(self._bench.function, self._bench.arguments)
        return self._bench.fetch(found) if found else None

    def check_normal(self, standardize: Callable[..., Any] = lambda u, mean, std: (u - mean) / std) -> None:
        """Checks that `standardize(output, *inputs)` gives independent N(0, 1) draws, call after call."""
        for _ in range(2):
            inputs = self.inputs
            draws: list[Any] = []
            while len(draws) < 2 or len(draws) * max(np.size(draws[0]), 1) < FEWEST_DRAWS:
                draws.append(standardize(self.call(), *inputs))
            check_standard_normal(np.array(draws, np.float64))
            self.redraw()

    def record(self, **observed: float | str) -> None:
        """Keeps what the check saw, such as a final cost, beside the timing."""
        for name, value in observed.items():
            is_number = not isinstance(value, str) and np.isfinite(value)  # JSON has no NaN
            self._bench.observed[name] = float(value) if is_number else str(value)


class Bench:
    """Holds a case's function and its placed inputs."""

    def __init__(self, case: Case, framework: Framework, host: Framework, cleanup: ExitStack) -> None:
        self.case = case
        self.framework = framework
        self.input_owner = host if case.op.host_inputs else framework
        self.output_owner = host if case.op.host_output else framework
        self.compiler = Compiler(framework, case.device, case.mode)
        self.meter = Meter(framework)
        self.observed: dict[str, float | str] = {}
        self.before_each: list[Callable[[], object]] = []
        self.first_call: float | None = None
        self.output: Any = None
        self.overwritten = False
        """Whether the last redraw kept the inputs' identity."""
        self._rng = np.random.default_rng(0)
        self.drawn = self._draw()
        self.function, self._taken = self._build(cleanup)
        self.arguments: list[Any] = []
        self.place_arguments()
        if case.op.fresh_inputs:
            self.before_each.append(self.place_arguments)

    def set_up_call(self) -> None:
        for step in self.before_each:
            step()

    def place_arguments(self) -> None:
        self.arguments[:] = map_leaves(self._place, self.drawn[self._taken :])

    def call(self) -> Any:
        self.set_up_call()
        start = time.perf_counter()
        self.output = self.function(*self.arguments)
        self.waiting(lambda: self.output)()
        if self.first_call is None:
            self.first_call = self.compiler.seconds + time.perf_counter() - start
        return self.output

    def waiting(self, call: Call) -> Call:
        return self.framework.waiting(call, self.output)

    def redraw(self) -> None:
        """Same objects, new values: a result that was folded, or cached by identity, goes stale."""
        self.drawn[self._taken :] = self._draw()[self._taken :]
        pairs = zip(leaves(self.arguments), leaves(self.drawn[self._taken :]), strict=False)
        self.overwritten = all(
            isinstance(new, np.ndarray)
            and tuple(old.shape) == new.shape
            and self.input_owner.overwrite(old, new)
            for old, new in pairs
        )
        if not self.overwritten:
            self.place_arguments()

    def fetch(self, output: Any) -> Any:
        if all(leaf is None for leaf in leaves(output)):
            raise CheckFailed("the op returns nothing: return every result, or compilers prune the work")
        return map_leaves(self._fetch_leaf, output)

    def _fetch_leaf(self, leaf: Any) -> Any:
        owner = self.output_owner
        op = self.case.op
        if not owner.owns(leaf):
            if type(leaf) in op.output_kinds or (op.host_output and not frameworks.owner_of(leaf)):
                return leaf
            name = type(leaf).__name__
            remedy = f": if that is meant, declare output_dtype={name}" * (type(leaf) in (float, int, bool))
            raise CheckFailed(f"the output holds a {name}, not a {owner.module.__name__} array{remedy}")
        if not op.host_output and owner.device_of(leaf) != self.case.device:
            raise CheckFailed(f"the output is on device {owner.device_of(leaf)}, expected {self.case.device}")
        dtype, allowed = dtype_name(leaf), sorted(kind for kind in op.output_kinds if isinstance(kind, str))
        # NumPy's scalars stand in for Python's.
        is_number = isinstance(leaf, np.generic) and float in op.output_kinds
        if "float" in dtype and dtype not in allowed and not is_number:
            raise CheckFailed(
                f"the output has dtype {dtype}, expected {' or '.join(allowed) or 'a Python number'}: "
                f"if that is meant, declare output_dtype={dtype!r}"
            )
        return to_host(leaf).copy()

    def _draw(self) -> list[Any]:
        inputs = self.case.op.inputs(self._rng, self.case.size)
        if not isinstance(inputs, tuple | list):
            raise UsageError(f"inputs of op {self.case.op.name} must return a tuple, such as `(x,)`")
        return list(map_leaves(partial(_with_floats, np.float32), inputs))

    def _place(self, leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        tensor = self.input_owner.place(leaf, self.case.device)
        if self.case.op.differentiable:
            self.input_owner.track_gradient(tensor)
        return tensor

    def _build(self, cleanup: ExitStack) -> tuple[Function, int]:
        """The function to time, and how many of the leading inputs its factory took."""
        case, factory = self.case, self.case.implementation.factory
        parameters = inspect.signature(factory).parameters.values()
        taken = sum(p.kind is not p.KEYWORD_ONLY and p.default is p.empty for p in parameters) - 1
        if not 0 <= taken <= len(self.drawn):
            raise UsageError(f"a factory of op {case.op.name} must take the module, then at most its inputs")
        offered = {
            "compile": self.compiler,
            "device": self.framework.native_device(case.device),
            "cleanup": cleanup,
            "before_each": self.before_each.append,
            "meter": self.meter,
        }
        wanted = {
            p.name: offered[p.name] for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in offered
        }
        with self.framework.scope(case.device):
            function = factory(self.framework.module, *map_leaves(self._place, self.drawn[:taken]), **wanted)
        if not callable(function):
            raise UsageError(f"the {case.framework} factory of op {case.op.name} must return a function")
        if "compile" not in wanted:
            function = self.compiler(function)
        return self.framework.confine(function, case.device), taken


def _with_floats(dtype: type, leaf: Any) -> Any:
    if not isinstance(leaf, np.ndarray | np.generic):
        return leaf
    return np.array(leaf, dtype if leaf.dtype.kind == "f" else None, order="C")
