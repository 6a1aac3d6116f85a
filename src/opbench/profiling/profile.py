"""Profiles a prepared case. Each profiler gets calls of its own, so that none measures another."""

import cProfile
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median_low
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from opbench.profiling.memory import allocated_peak, resident_peak, tensorflow_pool_peak
from opbench.profiling.tracers import TRACERS, Event, trace_python
from opbench.results.profiles import Cost, Profile

if TYPE_CHECKING:
    from opbench.engine.worker.timing import Subject

Result = TypeVar("Result")
_MOST_SESSIONS = 7
_SESSIONS_SECONDS = 3
_OWN_CODE = tuple(str(Path(__file__).parents[1] / part) for part in ["cases", "frameworks", "profiling"])


def profile(subject: "Subject", calls: int, folder: Path) -> dict[str, Any]:
    """The `profile`, and a `trace` of Chrome's events."""
    framework, setup = subject.facts["framework"], subject.setup or (lambda: None)
    if subject.setup:
        calls = 1  # a framework's profiler cannot be paused around the setup

    def fresh_call() -> Any:
        setup()
        return subject.function

    def repeat() -> None:
        for _ in range(calls):
            subject.function()

    def traced() -> list[Event]:
        setup()
        return TRACERS[framework](repeat, Path(tempfile.mkdtemp(dir=folder)))

    def profiled() -> Iterator[Cost]:
        setup()
        with cProfile.Profile() as python_profile:
            repeat()
        return _function_costs(python_profile)

    recordings = _sessions(traced) if framework in TRACERS else []
    trace = _chrome_events([*recordings[-1:], trace_python(fresh_call())])
    functions = _per_call(_sessions(profiled), calls)
    allocated = allocated_peak(fresh_call, framework, folder)
    needs_resident = allocated is None and subject.facts["device"] == "cpu"
    resident = resident_peak(fresh_call) if needs_resident else None
    if resident is not None and framework == "tensorflow":
        resident += tensorflow_pool_peak(fresh_call)
    found = Profile(
        operators=_per_call([own_times(events) for events in recordings], calls) if recordings else None,
        functions=functions,
        allocated_bytes=allocated,
        resident_bytes=resident,
    )
    return {"profile": msgspec.to_builtins(found), "trace": trace}


def _sessions(session: Callable[[], Result]) -> list[Result]:
    """Several, for a median: one pause of the process would otherwise crown the operator that it hit."""
    deadline = time.monotonic() + _SESSIONS_SECONDS
    results = [session()]
    while len(results) < _MOST_SESSIONS and time.monotonic() < deadline:
        results.append(session())
    return results


def own_times(events: Iterable[Event]) -> Iterator[Cost]:
    """Each operator's time. One that runs inside another is taken off the outer one's."""
    stacks: dict[str, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event.start, -event.duration)):
        if not event.operator:
            continue
        stack = stacks[event.track]
        while stack and stack[-1].start + stack[-1].duration < event.start + event.duration / 2:
            stack.pop()
        if stack:
            yield Cost(str(stack[-1].operator), -event.duration / 1e6, 0)
        yield Cost(event.operator, event.duration / 1e6, 1)
        stack.append(event)


def _function_costs(python_profile: cProfile.Profile) -> Iterator[Cost]:
    for entry in python_profile.getstats():
        code: CodeType | str = entry.code
        if isinstance(code, str):
            if "_lsprof" not in code:
                yield Cost(code, entry.inlinetime, entry.callcount)
        elif code.co_filename.startswith(_OWN_CODE):
            # cProfile cannot see a ufunc or an extension's callable, and charges it to the caller.
            yield Cost("(native code, and opbench's loop)", entry.inlinetime, 0)
        elif code.co_filename != cProfile.__file__:
            name = f"{code.co_name} ({Path(code.co_filename).name}:{code.co_firstlineno})"
            yield Cost(name, entry.inlinetime, entry.callcount)


def _per_call(sessions: Sequence[Iterable[Cost]], calls: int) -> list[Cost]:
    seconds: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(sessions))
    counts: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(sessions))
    for index, costs in enumerate(sessions):
        for cost in costs:
            seconds[cost.name][index] += cost.seconds / calls
            counts[cost.name][index] += cost.count / calls
    merged = [Cost(name, max(median_low(seconds[name]), 0), median_low(counts[name])) for name in seconds]
    return sorted(merged, key=lambda cost: -cost.seconds)


def _chrome_events(recordings: Sequence[Sequence[Event]]) -> list[dict[str, Any]]:
    """Profilers keep their own clocks, so each recording is moved to start at zero."""
    tracks = dict.fromkeys(event.track for events in recordings for event in events)
    ids = {track: index for index, track in enumerate(tracks, 1)}
    result: list[dict[str, Any]] = [
        {"ph": "M", "name": "thread_name", "tid": index, "args": {"name": track}}
        for track, index in ids.items()
    ]
    for events in recordings:
        origin = min((event.start for event in events), default=0)
        result += [
            {
                "ph": "X",
                "name": each.name,
                "tid": ids[each.track],
                "ts": each.start - origin,
                "dur": each.duration,
            }
            for each in events
        ]
    return result
