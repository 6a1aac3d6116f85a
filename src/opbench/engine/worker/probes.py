"""Untimed looks at a call: its peak memory, and where its time goes."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
import tracemalloc
from collections import Counter, defaultdict
from itertools import accumulate
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Iterator

from .timing import Subject

_COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
# Its adapters only wait for other code's work.
_ADAPTERS = str(Path("opbench", "frameworks"))
_MOST_TRACED_SECONDS = 30  # code that does little but call functions takes 60 times as long
_UNTRACED_ALLOCATORS = ("jax", "jaxlib", "tensorflow")


def measure_memory(subject: Subject, calls: int) -> dict[str, Any]:
    """The `peaks` of some calls, and torch's `operators` in the last."""
    found: dict[str, Any] = {"peaks": [], "operators": {}}

    @contextlib.contextmanager
    def counting() -> Iterator[None]:
        with _torch_events() as events:
            tracemalloc.stop()  # forgets the peak so far
            tracemalloc.start()
            try:
                yield
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
        changes = sorted((each.start_ns(), each.nbytes()) for each in events if each.name() == "[memory]")
        found["peaks"].append(peak + max(accumulate([0, *(change for _, change in changes)])))
        found["operators"] = Counter(each.name() for each in events if each.name().startswith("aten::"))

    with _instrumented(subject, counting):
        for _ in range(calls):
            subject.run(1, keep=True)
    owners = {subject.facts.get("framework"), type(subject.result).__module__.partition(".")[0]}
    if owners.intersection(_UNTRACED_ALLOCATORS) or "array" in subject.facts.get("finished", ()):
        found["peaks"] = found["peaks"] if found["operators"] else []
    return found


def profile_functions(subject: Subject, calls: int, root: str) -> dict[str, Any]:
    """For one call, by each function under `root`. What libraries do is charged to the one that asked."""
    tracer = _Tracer(root)
    with _instrumented(subject, tracer.tracing):
        subject.run(calls)
    calls *= subject.iterations
    functions = {
        name: {
            "line": tracer.lines.get(name),
            "seconds": seconds / calls,
            "events": tracer.events[name] / calls,
            "calls": tracer.calls[name] / calls,
            "library": {key: [part / calls for part in pair] for key, pair in tracer.library[name].items()},
        }
        for name, seconds in tracer.seconds.items()
    }
    return {"functions": functions, "event_seconds": _event_seconds()}


class _Tracer:
    """Sampling would charge an operator such as `a @ b` to whichever function came next."""

    def __init__(self, root: str) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.events: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.lines: dict[str, int] = {}
        self.library: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
        """The count and the whole time of each library function, by the function that it ran for."""
        self._root = Path(root)
        self._names: dict[CodeType, str | None] = {}

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        clock, seconds, events = time.perf_counter, self.seconds, self.events
        stack: list[tuple[str, str | None, float]] = [("", None, 0.0)]
        last = clock()
        deadline = last + _MOST_TRACED_SECONDS

        def trace(frame: FrameType, event: str, function: Any) -> None:
            nonlocal last
            owner, now = stack[-1][0], clock()
            seconds[owner] += now - last
            events[owner] += 1
            if event == "c_call":
                stack.append((owner, getattr(function, "__qualname__", "?"), seconds[owner]))
            elif event != "call":
                if len(stack) > 1:
                    _, callee, before = stack.pop()
                    if callee:
                        self.library[owner][callee][0] += 1
                        self.library[owner][callee][1] += seconds[owner] - before
            elif frame.f_code.co_name in _COMPREHENSIONS:
                stack.append((owner, None, 0.0))
            else:
                name = self._name(frame.f_code)
                callee = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
                self.calls[name or ""] += 1
                stack.append((name, None, 0.0) if name else (owner, callee, seconds[owner]))
            last = clock()
            if last > deadline:
                raise TimeoutError("tracing makes it too slow")

        sys.setprofile(trace)
        try:
            yield
        finally:
            sys.setprofile(None)

    def _name(self, code: CodeType) -> str | None:
        if code not in self._names:
            file, self._names[code] = Path(os.path.normpath(code.co_filename)), None
            is_own = self._root in file.parents and "site-packages" not in file.parts
            if is_own and _ADAPTERS not in code.co_filename:
                function = getattr(code, "co_qualname", code.co_name).replace("<locals>.", "")
                self._names[code] = name = f"{file.relative_to(self._root).as_posix()}:{function}"
                self.lines[name] = code.co_firstlineno
        return self._names[code]


@functools.lru_cache(maxsize=None)
def _event_seconds() -> float:
    """What the tracer cannot keep off its own clock."""
    costs = []
    for _ in range(5):
        tracer = _Tracer("/nowhere")
        with tracer.tracing():
            for _ in range(300):
                (lambda: None)()
        costs.append(tracer.seconds[""] / tracer.events[""])
    return min(costs) * 0.8  # the rest is the empty calls' own time


@contextlib.contextmanager
def _instrumented(subject: Subject, instrument: Any) -> Iterator[None]:
    subject.instrument = instrument
    try:
        yield
    finally:
        subject.instrument = contextlib.nullcontext


@contextlib.contextmanager
def _torch_events() -> Iterator[list[Any]]:
    """torch's allocator does not tell tracemalloc."""
    events: list[Any] = []
    profilers = sys.modules.get("torch.autograd.profiler")
    if profilers is None:
        yield events
        return
    with profilers.profile(profile_memory=True, use_kineto=True) as profiler:
        yield events
    events += profiler.kineto_results.events()
