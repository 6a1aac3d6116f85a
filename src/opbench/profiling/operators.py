"""The operators under each of the user's lines, from the frameworks' own profilers."""

import bisect
import contextlib
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, Self

from opbench.profiling.following import LineFollower
from opbench.profiling.tracers import TRACERS, Event
from opbench.profiling.user_code import Place, UserCode

_MARK = "opbench line "
_MOST_MARKS = 20_000
_MARKERS: dict[str, Callable[[Any], Any]] = {
    "torch": lambda torch: torch._C._profiler._RecordFunctionFast,
    "jax": lambda jax: jax.profiler.TraceAnnotation,
    "tensorflow": lambda tf: tf.profiler.experimental.Trace,
}


@dataclass
class Operators:
    """Those of one line, for one call. Times include the operators that they run in turn."""

    framework: str
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    counts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    float64_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    inner: set[str] = field(default_factory=set)


def operators_by_line(
    run: Callable[[Any, int], object], calls: int, iterations: int, user_code: UserCode, used: Collection[str]
) -> dict[Place, Operators]:
    def work(marker: _Marker) -> None:
        run(contextlib.nullcontext(), 1)  # A profiler's first events are slow.
        run(marker, calls)

    found: dict[Place, Operators] = {}
    for framework in (name for name in TRACERS if name in used):
        marker = _Marker(user_code, _MARKERS[framework](sys.modules[framework]))
        if events := _recorded(framework, partial(work, marker)):
            for place, event, is_outermost in _placed(events, marker.places):
                own = found.setdefault(place, Operators(framework))
                name = str(event.operator).removeprefix("autograd::engine::evaluate_function: ")
                if is_outermost:
                    seconds = event.duration / 1e6 / calls / iterations
                    own.seconds[name] += seconds
                    own.counts[name] += 1 / calls / iterations
                    own.float64_seconds[name] += seconds * event.is_float64
                else:
                    own.inner.add(name)
    return found


class _Marker(LineFollower):
    """Leaves a mark in the profiler's trace at the end of each line."""

    def __init__(self, user_code: UserCode, mark: Any) -> None:
        super().__init__(user_code)
        self.places: list[Place | None] = []
        self._mark = mark

    def __enter__(self) -> Self:
        self._end(None)  # of whatever came before
        return super().__enter__()

    def leave(self, place: Place, frame: FrameType | None, seconds: float, events: int) -> None:
        self._end(place)
        if len(self.places) == _MOST_MARKS:
            self.stop_following()

    def _end(self, place: Place | None) -> None:
        if len(self.places) < _MOST_MARKS:
            with self._mark(f"{_MARK}{len(self.places)}"):
                self.places.append(place)


def _recorded(framework: str, work: Callable[[], object]) -> list[Event]:
    """Nothing while the user's own profiler is running, since there can be only one."""
    if framework == "torch" and sys.modules["torch"].autograd._profiler_enabled():
        return []
    has_started = False

    def started_work() -> None:
        nonlocal has_started
        has_started = True
        work()

    with tempfile.TemporaryDirectory() as folder, _without_native_logs():
        try:
            return TRACERS[framework](started_work, Path(folder))
        except Exception:
            if has_started:
                raise
            return []


def _placed(events: Sequence[Event], places: Sequence[Place | None]) -> Iterator[tuple[Place, Event, bool]]:
    """Each operator with its line, and whether it runs inside no other."""
    marks = sorted(
        (each.start, int(each.name[len(_MARK) :])) for each in events if each.name.startswith(_MARK)
    )
    busy_until: defaultdict[str, float] = defaultdict(float)
    for event in sorted(events, key=lambda event: (event.start, -event.duration)):
        following = bisect.bisect(marks, (event.start, 0))
        if event.operator and not event.name.startswith(_MARK) and following < len(marks):
            is_outermost = event.start + event.duration / 2 > busy_until[event.track]
            if is_outermost:
                busy_until[event.track] = event.start + event.duration
            if place := places[marks[following][1]]:
                yield place, event, is_outermost


@contextlib.contextmanager
def _without_native_logs() -> Iterator[None]:
    """Each profiler announces its start and its end on the standard error."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
            saved = os.dup(2)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, 2)
            os.dup2(nowhere.fileno(), 2)
        yield
