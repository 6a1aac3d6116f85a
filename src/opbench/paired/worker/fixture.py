"""Serves timing slices from inside a live test's `benchmark` call, so that its fixtures stay valid.

This leans on four private methods of pytest-benchmark's fixture: `_raw`, `_raw_pedantic`,
`_make_runner` and `_make_stats`. The tests run it against the oldest and the newest supported release.
"""

from __future__ import annotations

import time
from typing import Any, Callable

from .channel import Channel
from .cpu import Pin, helper_seconds

# The keys of extra_info that the controller reads.
_FACTS = ("device", "threads", "hardware")


class Visit:
    """One test's conversation with the controller, from "ready" to "close"."""

    def __init__(self, channel: Channel) -> None:
        self.served = False
        self.closed = False
        self.lead_in = 0
        self._channel = channel
        self._pin = Pin()

    def ready(self, fixture: Any, rounds: int | None) -> None:
        if self.served:  # a plugin is running the test again; the first run is the one reported
            self.close()
            return
        self.served = True
        facts = {key: str(fixture.extra_info[key]) for key in _FACTS if key in fixture.extra_info}
        self._channel.send(ready=True, rounds=rounds, facts=facts)

    def report(self, seconds: float) -> None:
        self._channel.send(seconds=seconds, helper_seconds=helper_seconds(), cpu_seconds=time.process_time())

    def next_calls(self) -> int:
        """Waits for the next slice and returns its length, or 0 when the test should finish."""
        while not self.closed:
            request = self._channel.receive()
            if request["verb"] == "time":
                self.lead_in = int(request["lead_in"])
                return int(request["calls"])
            if request["verb"] == "pin":
                self._channel.send(pinned=self._pin.move(request["core"]))
            else:
                self.close()
        return 0

    def close(self) -> None:
        self.closed = True
        self._pin.move(None)


def take_over(fixture: Any, visit: Visit) -> None:
    """Changes the instance in place, which also reaches fixtures that wrap or override `benchmark`."""
    fixture.disabled = False
    fixture.cprofile = False
    methods = {
        "_raw": lambda self, function, /, *args, **kwargs: _serve(self, visit, function, args, kwargs),
        "_raw_pedantic": _pedantic_server(type(fixture)._raw_pedantic, visit),
    }
    fixture.__class__ = type("PairedBenchmarkFixture", (type(fixture),), methods)


def _serve(fixture: Any, visit: Visit, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    run = fixture._make_runner(function, args, kwargs)
    seconds, result = run(None)
    samples = []
    calls = 1
    visit.ready(fixture, rounds=None)
    for calls in iter(visit.next_calls, 0):
        if visit.lead_in:
            run(range(visit.lead_in))
        if calls == 1:
            del result
            seconds, result = run(None)
        else:
            seconds = run(range(calls)) / calls
        samples.append(seconds)
        visit.report(seconds)
    stats = fixture._make_stats(1)
    for sample in samples or [seconds]:
        stats.update(sample)
    # The test gets the last call's result, which a loop of calls does not keep.
    return result if calls == 1 else function(*args, **kwargs)


def _pedantic_server(raw_pedantic: Callable[..., Any], visit: Visit) -> Callable[..., Any]:
    """Runs pytest-benchmark's own `pedantic`, holding each round until the controller asks for it.

    Tests may count their rounds or prepare just enough input for them, so none is added or left out.
    """

    def serve(fixture: Any, target: Callable[..., Any], **options: Any) -> Any:
        make_runner = fixture._make_runner
        warmups_left = options["warmup_rounds"]
        wanted = 0
        timed: list[float] = []

        def end_slice() -> None:
            nonlocal wanted
            if timed:
                visit.report(sum(timed) / len(timed) / options["iterations"])
                timed.clear()
            else:
                visit.ready(fixture, rounds=options["rounds"])
            wanted = visit.next_calls()

        def make_held_runner(*call: Any) -> Callable[[Any], Any]:
            nonlocal warmups_left
            run: Callable[[Any], Any] = make_runner(*call)
            if warmups_left:
                warmups_left -= 1
                return run
            if len(timed) == wanted and not visit.closed:
                end_slice()

            def timed_run(loops: Any) -> Any:
                measured = run(loops)
                timed.append(measured if loops else measured[0])
                return measured

            return timed_run

        fixture._make_runner = make_held_runner
        result = raw_pedantic(fixture, target, **options)
        if not visit.closed:
            end_slice()
        return result

    return serve
