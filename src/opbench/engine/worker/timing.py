"""The timing loop."""

from __future__ import annotations

import contextlib
import gc
import time
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Callable, ContextManager, Mapping, Sequence

from .finishing import Finisher

NOT_KEPT = object()


@dataclass
class Subject:
    """A call to time, and what has to happen around it."""

    function: Callable[..., Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    setup: Callable[[], Any] | None = None
    """Runs untimed before each round, and may return its `(args, kwargs)`."""
    teardown: Callable[..., Any] | None = None
    iterations: int = 1
    """The calls in a round."""
    timer: Callable[[], float] = time.perf_counter
    disable_gc: bool = False
    facts: dict[str, Any] = field(default_factory=dict)
    is_one_by_one: bool = False
    """Times each call alone, and keeps its result, as `pedantic` does."""
    result: Any = NOT_KEPT
    """A loop drops its results, as pytest-benchmark's does."""
    on_result: Callable[[Any], float] | None = None
    """Gets the next result, once, and returns the time to add for finishing it."""
    finisher: Finisher | None = None
    instrument: Callable[[], ContextManager[Any]] = contextlib.nullcontext
    """Surrounds the calls, without their setup and teardown."""
    history: list[tuple[int, float]] = field(default_factory=list)
    """The rounds and the seconds per call of each run."""
    _keeps_result: bool = False

    def run(self, rounds: int, keep: bool = False) -> float:
        """Seconds per call. With `keep`, a single call's result is kept, and freeing it is not timed."""
        self._keeps_result = keep or self.is_one_by_one
        if self.setup or self.teardown or self.is_one_by_one or self.on_result:
            seconds = sum(self._round() for _ in range(rounds))
        else:
            seconds = self._timed(rounds * self.iterations, self.args, self.kwargs)
        self.history.append((rounds, seconds / rounds / self.iterations))
        return self.history[-1][1]

    def arguments(self) -> tuple[Sequence[Any], Mapping[str, Any]]:
        made = self.setup() if self.setup else None
        if made and (self.args or self.kwargs):
            raise TypeError("setup returned the arguments, so args and kwargs cannot be given too")
        args, kwargs = made or (self.args, self.kwargs)
        return args, kwargs

    def _round(self) -> float:
        args, kwargs = self.arguments()
        calls, seconds = self.iterations, 0.0
        if self.on_result:
            calls, seconds = calls - 1, self._first(args, kwargs)
        if calls:
            seconds += self._timed(calls, args, kwargs)
        if self.teardown:
            self.teardown(*args, **kwargs)
        return seconds

    def _first(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> float:
        on_result, self.on_result = self.on_result, None
        assert on_result
        with self.instrument():
            start = self.timer()
            self.result = self.function(*args, **kwargs)
            seconds = self.timer() - start
            seconds += on_result(self.result)
        self.facts.setdefault("first_call", seconds)
        return seconds

    def _timed(self, calls: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> float:
        self.result = NOT_KEPT
        pause_gc = self.disable_gc and gc.isenabled()
        if pause_gc:
            gc.disable()
        try:
            with self.instrument():
                if self.finisher and self.finisher.is_async:
                    seconds: float = self.finisher.run(
                        self._awaiting_loop(self.finisher, calls, args, kwargs)
                    )
                    return seconds
                return self._loop(calls, args, kwargs)
        finally:
            if pause_gc:
                gc.enable()

    def _loop(self, calls: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> float:
        function, timer, loops = self.function, self.timer, repeat(None, calls)
        if self.finisher:
            finish, unfinished = self.finisher.finish, function
            function = lambda *args, **kwargs: finish(unfinished(*args, **kwargs))  # noqa: E731
        start = timer()
        if self._keeps_result and calls == 1:
            self.result = function(*args, **kwargs)
        else:
            for _ in loops:
                function(*args, **kwargs)
        return timer() - start

    async def _awaiting_loop(
        self, finisher: Finisher, calls: int, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> float:
        """Inside one turn of the event loop, since starting that takes longer than many a coroutine."""
        start = self.timer()
        for _ in range(calls):
            self.result = await finisher.finish_async(self.function(*args, **kwargs))
        return self.timer() - start
