"""The timing loop."""

from __future__ import annotations

import gc
import time
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Callable, Mapping, Sequence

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
    result: Any = NOT_KEPT
    """Of the last call, if it was made alone. A loop drops its results, as pytest-benchmark's does."""
    history: list[tuple[int, float]] = field(default_factory=list)
    """The rounds and the seconds per call of each run."""

    def run(self, rounds: int) -> float:
        """Seconds per call."""
        if self.setup or self.teardown:
            seconds = sum(self._round() for _ in range(rounds))
        else:
            seconds = self._loop(rounds * self.iterations, self.args, self.kwargs)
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
        seconds = self._loop(self.iterations, args, kwargs)
        if self.teardown:
            self.teardown(*args, **kwargs)
        return seconds

    def _loop(self, calls: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> float:
        function, timer, loops = self.function, self.timer, repeat(None, calls)
        self.result = NOT_KEPT
        pause_gc = self.disable_gc and gc.isenabled()
        if pause_gc:
            gc.disable()
        try:
            start = timer()
            if calls == 1:
                self.result = function(*args, **kwargs)
            else:
                for _ in loops:
                    function(*args, **kwargs)
            return timer() - start
        finally:
            if pause_gc:
                gc.enable()
