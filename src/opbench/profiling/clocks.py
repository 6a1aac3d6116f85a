"""Charges time to the user's lines and to their calls of libraries, less what the clocks cost."""

import cProfile
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from time import perf_counter
from types import FrameType
from typing import Any, Generic, NamedTuple, Self, TypeVar

from opbench import frameworks
from opbench.profiling.following import LineFollower, hide_from_compilers
from opbench.profiling.habits import Habit, habit_of_builtin, habit_of_frame
from opbench.profiling.user_code import Place, UserCode, is_opbench

Key = TypeVar("Key", bound=Hashable)
# Past this, a traced call is slower for another reason, such as noise or waiting for a device.
_MOST_EVENT_SECONDS = 6e-7
# No line or call of Python's takes less, however much noise has gone into the estimate of the cost.
_LEAST_SECONDS = 1e-8
# Tracing slows all the bytecode before an event, and there is none before a compiled function returns.
_PYTHON_EVENTS = 2


class Ledger(Generic[Key]):
    def __init__(self) -> None:
        self.seconds: defaultdict[Key, float] = defaultdict(float)
        self.events: defaultdict[Key, int] = defaultdict(int)
        self.visits: Counter[Key] = Counter()


def undisturbed(readings: Iterable[float]) -> float:
    """The lower quartile. A stall only ever adds time, and on a busy machine it hits most batches."""
    ordered = sorted(readings)
    return ordered[len(ordered) // 4]


def shares_of(
    ledgers: Sequence[Ledger[Key]], plain_seconds: float, most_cost: float = _MOST_EVENT_SECONDS
) -> dict[Key, float]:
    """In order of first appearance. What tracing added to a plain batch is taken off, event by event."""
    keys = dict.fromkeys(key for ledger in ledgers for key in ledger.seconds)
    traced = {key: undisturbed(ledger.seconds.get(key, 0) for ledger in ledgers) for key in keys}
    events = {key: undisturbed(ledger.events.get(key, 0) for ledger in ledgers) for key in keys}
    added = sum(traced.values()) - plain_seconds
    cost = min(max(added / max(sum(events.values()), 1), 0), most_cost)
    seconds = {key: max(traced[key] - cost * events[key], _LEAST_SECONDS * events[key]) for key in keys}
    total = sum(seconds.values()) or 1
    return {key: own / total for key, own in seconds.items()}


class LineClock(LineFollower):
    def __init__(self, user_code: UserCode) -> None:
        super().__init__(user_code)
        self.ledger: Ledger[Place] = Ledger()

    def leave(self, place: Place, frame: FrameType | None, seconds: float, events: int) -> None:
        self.ledger.seconds[place] += seconds
        self.ledger.events[place] += events


def cost_of_a_line(user_code: UserCode) -> float:
    """What `LineClock` adds to one. A whole call slows by more, as tracing also cools its caches."""
    loop = compile("[None for _ in range(1000)]", "<calibration>", "eval")
    costs = []
    for _ in range(7):
        started = perf_counter()
        eval(loop)
        plain = perf_counter() - started
        with LineClock(user_code) as clock:
            eval(loop)
        place = "<calibration>", 1
        costs.append((clock.ledger.seconds[place] - plain) / max(clock.ledger.events[place], 1))
    return max(undisturbed(costs), 0)


class LibraryCall(NamedTuple):
    place: Place
    package: str
    name: str
    habit: Habit | None
    """Set on the part of the call that goes on a habit."""


class CallClock:
    """Its ledger has the key None for the user's own bytecode, which includes operators such as `@`."""

    def __init__(self, user_code: UserCode) -> None:
        self.ledger: Ledger[LibraryCall | None] = Ledger()
        self._user_code = user_code
        hide_from_compilers(self._on_event)

    def __enter__(self) -> Self:
        self._stack: list[LibraryCall | None] = [None]
        self._previous: Any = sys.getprofile()
        self._since = perf_counter()
        sys.setprofile(self._on_event)
        return self

    def __exit__(self, *_: object) -> None:
        if isinstance(self._previous, cProfile.Profile):  # Its hook is not a Python callable.
            self._previous.enable()
        else:
            sys.setprofile(self._previous)

    def _on_event(self, frame: FrameType, event: str, value: Any) -> None:
        now, within = perf_counter(), self._stack[-1]
        self.ledger.seconds[within] += now - self._since
        self.ledger.events[within] += 1 if event == "c_return" else _PYTHON_EVENTS
        if event in ("call", "c_call"):
            entered = within
            if not (within and within.habit):
                entered = (
                    self._python_call(frame, within)
                    if event == "call"
                    else within or self._c_call(frame, value)
                )
            if entered and entered is not within:
                self.ledger.visits[entered] += 1
                # Work in flight has to be done anyway, so waiting for it is no cost of the habit.
                if entered.habit and frameworks.drain():
                    self.ledger.seconds[None] += perf_counter() - now
            self._stack.append(entered)
        elif len(self._stack) > 1:
            self._stack.pop()
        self._since = perf_counter()

    def _python_call(self, frame: FrameType, within: LibraryCall | None) -> LibraryCall | None:
        code = frame.f_code
        if self._user_code[code.co_filename]:
            return None
        habit = habit_of_frame(frame, is_direct=within is None)
        if within:
            return within._replace(habit=habit) if habit else within
        if is_opbench(code.co_filename):
            return None
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        return LibraryCall(self._place_of(frame.f_back), package, code.co_qualname, habit)

    def _c_call(self, frame: FrameType, function: Any) -> LibraryCall | None:
        if not self._user_code[frame.f_code.co_filename]:
            return None
        module = getattr(function, "__module__", None) or type(getattr(function, "__self__", None)).__module__
        package = module.partition(".")[0]
        return LibraryCall(
            self._place_of(frame), package, function.__name__, habit_of_builtin(function, package)
        )

    def _place_of(self, frame: FrameType | None) -> Place:
        if frame and self._user_code[frame.f_code.co_filename]:
            return frame.f_code.co_filename, frame.f_lineno
        return self._user_code.origin
