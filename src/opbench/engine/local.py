"""Contenders in the calling process, which is left as it was found."""

import contextlib
import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, cast

from opbench import frameworks
from opbench.cases.prepare import warm_up
from opbench.engine.failures import failure_from
from opbench.engine.interleave import Interleaver
from opbench.engine.pace import Effort
from opbench.engine.seat import Contender, Fault
from opbench.engine.worker.finishing import Finisher, Unfinishable
from opbench.engine.worker.server import time_slice
from opbench.engine.worker.timing import Subject
from opbench.errors import UsageError
from opbench.results.observations import Entrant, Facts, Timing


@dataclass(eq=False)
class LocalContender:
    """Answers as a worker's contender does, and is its own seat and worker."""

    entrant: Entrant
    subject: Subject
    around: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    """Surrounds each slice, outside the timing."""
    facts: Facts = field(default_factory=dict)
    rounds = None
    single_threaded = False

    @property
    def seat(self) -> Self:
        return self

    worker = seat

    def family(self) -> list[Any]:
        return []  # nothing to suspend

    def ask(self, verb: str, **request: Any) -> dict[str, Any]:
        if verb == "pin":
            # Contenders on one thread share a core as it is, and a pool started meanwhile would stay pinned.
            return {"pinned": False}
        try:
            with self.around():
                return time_slice(self.subject, **request["options"])
        except Exception as error:
            raise Fault(self.entrant, failure_from(error)) from error


def time_here(contenders: Sequence[LocalContender], effort: Effort) -> Timing:
    """Raises Fault."""
    return Interleaver().time(cast(Sequence[Contender], contenders), effort)


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    """The interleaver shuffles with the generator that the caller may have seeded."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


def call_first(function: Callable[..., Any], args: Sequence[Any]) -> tuple[Subject, Any]:
    """Learns from one call how to finish the rest. Also gives its output, and the fact `first_call`."""
    frameworks.drain()
    start = time.perf_counter()
    result = output = function(*args)
    seconds = time.perf_counter() - start
    try:
        finisher = Finisher(result)
        start = time.perf_counter()
        if finisher and isinstance(result, Iterator):
            result, output = itertools.tee(result)
        finished = finisher.finish_warily(result) if finisher else None
    except Unfinishable as why:
        raise UsageError(f"it returns {why}. Finish that inside the function.") from None
    frameworks.drain()
    facts = {"first_call": seconds + time.perf_counter() - start}
    output = finished if finisher.is_async else output
    if "array" not in finisher.kinds:  # The frameworks know more devices and containers.
        call = waiting = partial(function, *args)
        for framework in frameworks.imported():
            waiting = framework.waiting(waiting, result)  # type: ignore[assignment]
        function, args = (function, args) if waiting is call else (waiting, ())
    return Subject(function, args, facts=facts, finisher=finisher or None), output


def warm(subject: Subject) -> None:
    """Also makes a call wait for work that it starts and does not return, such as new weights in JAX."""
    left_work: list[bool] = []

    def call() -> None:
        subject.run(1)
        left_work.append(frameworks.drain())

    warm_up(call)
    if any(left_work):
        function = subject.function
        subject.function = lambda *args, **kwargs: (function(*args, **kwargs), frameworks.drain())[0]
