"""Looks at the arrays that each of the user's lines names."""

import ast
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from types import FrameType
from typing import Any

from opbench import frameworks
from opbench.frameworks.base import Array, Framework, dtype_name
from opbench.frameworks.trees import attributes, reachable
from opbench.profiling.following import LineFollower
from opbench.profiling.sources import Sources
from opbench.profiling.switches import denormal_mask
from opbench.profiling.user_code import Place, UserCode

# A line is left once for each of the user's functions that it calls, and has its result only at the end.
_MOST_LOOKS = 6
_MOST_NODES, _MOST_VALUES, _MOST_SECONDS, _MOST_EVENTS = 1000, 1 << 16, 0.7, 500_000
_LEAST_DENORMAL_SHARE = 0.002


class Survey(LineFollower):
    def __init__(self, user_code: UserCode, args: Sequence[Any]) -> None:
        super().__init__(user_code)
        self.sources = Sources()
        self.frameworks = {_name(owner) for arg in args if (owner := frameworks.owner_of(arg))}
        self.dtypes: defaultdict[Place, set[tuple[str, str]]] = defaultdict(set)
        """The framework and dtype of the arrays that a line names itself."""
        self.assigns_parameter: set[Place] = set()
        self.denormals: defaultdict[Place, list[Array]] = defaultdict(list)
        """Views of the arrays that hold some, among all that a line's names lead to."""
        self._looks: Counter[Place] = Counter()
        self._seconds, self._events_seen = 0.0, 0

    def leave(self, place: Place, frame: FrameType | None, seconds: float, events: int) -> None:
        self._events_seen += events
        if self._seconds > _MOST_SECONDS or self._events_seen > _MOST_EVENTS:
            self.stop_following()
        if frame is None or self._looks[place] >= _MOST_LOOKS:
            return
        started = time.perf_counter()
        self._looks[place] += 1
        with suppress(
            Exception
        ):  # A stranger's object can raise anything, and that would end up in the call.
            self._look(place, frame)
        self._seconds += time.perf_counter() - started

    def _look(self, place: Place, frame: FrameType) -> None:
        values = {}
        for node, value in _named_values(self.sources[place[0]].nodes_at(place[1]), frame):
            values[id(value)] = value
            if owner := frameworks.owner_of(value):
                self.dtypes[place].add((_name(owner), dtype_name(value)))
                if isinstance(node.ctx, ast.Store) and _is_parameter(value):
                    self.assigns_parameter.add(place)
        if self._looks[place] <= 2:
            self._look_within(place, list(values.values()))

    def _look_within(self, place: Place, values: list[Any]) -> None:
        for node in islice(reachable(values, _MOST_NODES), _MOST_NODES):
            if owner := frameworks.owner_of(node):
                self.frameworks.add(_name(owner))
                # JAX and TensorFlow flush denormals by themselves, and GPUs take them in their stride.
                if not owner.immutable and dtype_name(node) in ("float32", "float64"):
                    with suppress(TypeError, RuntimeError):  # A sparse or traced tensor has no values.
                        if owner.device_of(node) == "cpu" and _has_denormals(array := owner.fetch(node)):
                            self.denormals[place].append(array)


def _name(owner: Framework) -> str:
    return owner.module.__name__


def _is_parameter(value: Any) -> bool:
    return any(kind.__name__ in ("Parameter", "Variable") for kind in type(value).__mro__)


def _has_denormals(array: Array) -> bool:
    sample = array.flat[:: array.size // _MOST_VALUES + 1]
    return bool(array.ndim and sample.size and denormal_mask(sample).mean() >= _LEAST_DENORMAL_SHARE)


def _named_values(
    nodes: Sequence[ast.AST], frame: FrameType
) -> Iterator[tuple[ast.Name | ast.Attribute, Any]]:
    """For `a.b.c`, the last part that is plain data: no property is run, and a method gives its object."""
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    variables = frame.f_locals
    for node in nodes:
        if not isinstance(node, ast.Name | ast.Attribute) or id(node) in inner:
            continue
        root: ast.AST = node
        path: list[str] = []
        while isinstance(root, ast.Attribute):
            path.insert(0, root.attr)
            root = root.value
        if isinstance(root, ast.Name):
            value = variables.get(root.id, frame.f_globals.get(root.id))
            for name in path:
                if (part := _held(value, name)) is None:
                    break
                value = part
            yield node, value


def _held(holder: Any, name: str) -> Any:
    own = attributes(holder)
    tables = [own, *(own.get(table, {}) for table in ("_modules", "_parameters", "_buffers"))]  # torch's
    return next((table[name] for table in tables if isinstance(table, dict) and name in table), None)
