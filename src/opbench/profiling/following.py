"""Follows a call from one line of the user's code to the next."""

import inspect
import sys
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, Self

from opbench import frameworks
from opbench.profiling.user_code import Place, UserCode, is_opbench

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# No framework starts asynchronous work in less, and looking for some after every line would take long.
_LEAST_DISPATCH_SECONDS = 3e-6
# A call costs more to follow than a line: it needs a frame object, and slows a library's bytecode.
_CALL_EVENTS = 4


class LineFollower:
    """A context in which `leave` is told of each stretch of time spent on a line, and in libraries below it.

    Sampling would cost less, but Python takes signals only at calls and jumps, and so would charge
    `a @ b` to a later line.
    """

    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self._drains = frameworks.drains()
        hide_from_compilers(self._on_call, self._on_line)

    def leave(self, place: Place, frame: FrameType | None, seconds: float, events: int) -> None:
        """`events` counts what tracing has added to `seconds`. This method's own time is left out."""
        raise NotImplementedError

    def stop_following(self) -> None:
        """Lets the rest of the call run at full speed."""
        sys.settrace(None)

    def __enter__(self) -> Self:
        self._at: tuple[Place, FrameType | None] = self._user_code.origin, None
        self._callers: list[tuple[Place, FrameType | None]] = []
        self._events, self._previous = 0, sys.gettrace()
        self._since = perf_counter()
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(None)
        self.leave(*self._at, perf_counter() - self._since, self._events)
        sys.settrace(self._previous)
        self._at = self._user_code.origin, None  # lets go of the frame

    def _on_call(self, frame: FrameType, event: str, value: Any) -> Any:
        self._events += _CALL_EVENTS
        if not self._user_code[frame.f_code.co_filename]:
            return None
        self._callers.append(self._at)
        # One that resumes is in the middle of a line.
        return self._on_line(frame, "line", None) if frame.f_code.co_flags & _RESUMABLE else self._on_line

    def _on_line(self, frame: FrameType, event: str, value: Any) -> Any:
        now = perf_counter()
        if self._drains and now - self._since > _LEAST_DISPATCH_SECONDS:
            now = perf_counter() if [drain for drain in self._drains if drain()] else now
        self.leave(*self._at, now - self._since, self._events + 1)
        if event == "line":
            self._at = (frame.f_code.co_filename, frame.f_lineno), frame
        elif event == "return" and self._callers:
            caller = self._callers.pop()
            self._at = self._at if _is_waited_for(frame) else caller
        self._events = 0
        self._since = perf_counter()
        return self._on_line


def _is_waited_for(frame: FrameType) -> bool:
    """Whether what follows its return is a wait for what it asked for, on an event loop or by opbench."""
    is_outermost = frame.f_back is None or is_opbench(frame.f_back.f_code.co_filename)
    return is_outermost or bool(frame.f_code.co_flags & inspect.CO_COROUTINE)


def hide_from_compilers(*hooks: Any) -> None:
    """Inside a compiled function, torch would compile a hook, and whatever that calls."""
    if dynamo := sys.modules.get("torch._dynamo.eval_frame"):
        codes: list[CodeType] = [hook.__code__ for hook in hooks]
        for code in codes:
            if hasattr(dynamo, "FrameExecStrategy"):
                skip = dynamo.FrameAction.SKIP
                dynamo.set_code_exec_strategy(code, dynamo.FrameExecStrategy(skip, skip))
            else:
                dynamo.skip_code(code)
