"""Serves a benchmark from inside its live test's `benchmark` call, so that its fixtures stay valid.

This leans on private parts of pytest-benchmark's fixture: `_raw`, `_raw_pedantic`, `_make_stats`,
`_timer` and `_disable_gc`. The tests run it against the oldest and the newest supported release.
"""

from __future__ import annotations

from typing import Any, Callable

from .timing import NOT_KEPT, Subject

# The keys of extra_info that the controller reads.
_FACTS = ("device", "threads", "hardware")

Serve = Callable[[Subject, "int | None"], None]
"""Lets the controller run a subject, for at most some rounds, and returns when it has had enough."""


def take_over(fixture: Any, serve: Serve) -> None:
    """Changes the instance in place, which also reaches fixtures that wrap or override `benchmark`."""
    stock_pedantic = fixture._raw_pedantic

    def plain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        subject = _subject(fixture, function, args=args, kwargs=kwargs)
        subject.run(1)
        serve(subject, None)
        stats = fixture._make_stats(1)
        for _, seconds in subject.history[1:] or subject.history:
            stats.update(seconds)
        return _last_result(subject)

    def pedantic(target: Callable[..., Any], **options: Any) -> Any:
        """Tests may count their rounds or prepare just enough input for them, so none is added or cut."""
        if not _is_valid(**options):
            return stock_pedantic(target, **options)  # for its own error
        rounds, warmup_rounds = options.pop("rounds"), options.pop("warmup_rounds")
        subject = _subject(fixture, target, **{**options, "kwargs": options["kwargs"] or {}})
        if warmup_rounds:
            subject.run(warmup_rounds)
            subject.history.clear()
        serve(subject, rounds)
        for _ in range(rounds - sum(done for done, _ in subject.history)):
            subject.run(1)
        stats = fixture._make_stats(subject.iterations)
        for done, seconds in subject.history:
            for _ in range(done):
                stats.update(seconds * subject.iterations)
        return _last_result(subject)

    fixture.disabled = False
    fixture._raw, fixture._raw_pedantic = plain, pedantic


def _subject(fixture: Any, function: Callable[..., Any], **options: Any) -> Subject:
    facts = {key: str(fixture.extra_info[key]) for key in _FACTS if key in fixture.extra_info}
    return Subject(function, timer=fixture._timer, disable_gc=fixture._disable_gc, facts=facts, **options)


def _is_valid(rounds: Any, warmup_rounds: Any, iterations: Any, setup: Any, **_: Any) -> bool:
    are_counts = all(isinstance(count, int) for count in (rounds, warmup_rounds, iterations))
    return are_counts and min(rounds, warmup_rounds + 1, iterations) > 0 and not (setup and iterations > 1)


def _last_result(subject: Subject) -> Any:
    if subject.result is NOT_KEPT:
        subject.iterations = 1
        subject.run(1)
    return subject.result
