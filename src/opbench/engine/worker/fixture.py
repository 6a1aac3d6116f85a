"""Serves a benchmark from inside its live test's `benchmark` call, so that its fixtures stay valid.

This leans on private parts of pytest-benchmark's fixture: `_raw`, `_raw_pedantic`, `_make_stats` and
its options. The tests run it against the oldest and the newest supported release.
"""

from __future__ import annotations

import time
from typing import Any, Callable

from .timing import NOT_KEPT, Subject
from .visit import Visit

# The keys of extra_info that the controller reads.
_FACTS = ("device", "threads", "hardware", "framework")
_CLOCKS = ("perf_counter", "time", "monotonic", "process_time", "thread_time")


def take_over(fixture_class: Any, current_visit: Callable[[], Visit]) -> None:
    """Changes the class, which reaches every fixture that wraps, overrides or copies `benchmark`."""
    stock_pedantic = fixture_class._raw_pedantic

    def freely(fixture: Any, subject: Subject) -> None:
        serve_freely(subject, current_visit(), fixture.name)
        stats = fixture._make_stats(1)
        for _, seconds in subject.history[1:] or subject.history:
            stats.update(seconds)

    def plain(fixture: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # `measure` hands over a call that runs an event loop, which a slice does only once.
        awaitable_call = getattr(function, "__dict__", {}).get("opbench_unawaited")
        subject = _subject(fixture, awaitable_call or function, args=args, kwargs=kwargs)
        if fixture._warmup:
            subject.facts["warmup"] = [fixture._warmup, fixture._max_time]
        freely(fixture, subject)
        if subject.result is NOT_KEPT or subject.finisher:
            return function(*args, **kwargs)  # the test gets a last result that nobody has touched
        return subject.result

    def pedantic(fixture: Any, target: Callable[..., Any], **options: Any) -> Any:
        """Tests may count their rounds or prepare just enough input for them, so none is added or cut."""
        if not _is_valid(**options):
            return stock_pedantic(fixture, target, **options)  # for its own error
        rounds, warmup_rounds = options.pop("rounds"), options.pop("warmup_rounds")
        subject = _subject(fixture, target, **{**options, "kwargs": options["kwargs"] or {}})
        # A case has rounds only for its setup. So few would leave none to warm the caches before a slice.
        if getattr(fixture, "opbench_any_rounds", False):
            freely(fixture, subject)
            return None
        subject.is_one_by_one = subject.iterations == 1
        visit = current_visit()
        is_wanted = visit.claim(fixture.name, subject)
        if warmup_rounds:
            subject.run(warmup_rounds)
            subject.history.clear()
        if is_wanted:
            visit.serve(subject, rounds)
        for _ in range(rounds - sum(done for done, _ in subject.history)):
            subject.run(1)
        stats = fixture._make_stats(subject.iterations)
        for done, seconds in subject.history:
            for _ in range(done):
                stats.update(seconds * subject.iterations)
        if not subject.is_one_by_one:  # pytest-benchmark makes this call too
            subject.iterations, subject.finisher = 1, None
            subject.run(1, keep=True)
        is_awaited = subject.finisher and subject.finisher.is_async
        return _Awaited(subject.result) if is_awaited else subject.result

    fixture_class._raw, fixture_class._raw_pedantic = plain, pedantic


def serve_freely(subject: Subject, visit: Visit, name: str) -> None:
    """For a call that may be made any number of times."""
    is_wanted = visit.claim(name, subject)
    subject.run(1, keep=True)
    if is_wanted:
        visit.check_iterators_are_new(subject)
        visit.serve(subject, None)


class _Awaited:
    """Stands in for a coroutine that has been run, in case the test awaits it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __await__(self) -> Any:
        yield from ()
        return self._value


def _subject(fixture: Any, function: Callable[..., Any], **options: Any) -> Subject:
    facts: dict[str, Any] = {key: str(fixture.extra_info[key]) for key in _FACTS if key in fixture.extra_info}
    if hasattr(fixture, "opbench_first_call"):  # `measure` has warmed the call
        facts["first_call"] = fixture.opbench_first_call
    if all(fixture._timer is not getattr(time, name, None) for name in _CLOCKS):
        facts["timer"] = getattr(fixture._timer, "__qualname__", type(fixture._timer).__name__)
    return Subject(function, timer=fixture._timer, disable_gc=fixture._disable_gc, facts=facts, **options)


def _is_valid(rounds: Any, warmup_rounds: Any, iterations: Any, setup: Any, **_: Any) -> bool:
    are_counts = all(isinstance(count, int) for count in (rounds, warmup_rounds, iterations))
    return are_counts and min(rounds, warmup_rounds + 1, iterations) > 0 and not (setup and iterations > 1)
