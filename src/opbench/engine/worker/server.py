"""Answers the requests that mean the same for every kind of benchmark."""

from __future__ import annotations

import sys
import time
from typing import Any, Callable

from .channel import Channel
from .cpu import Pin, helper_seconds
from .gpu import gpu_in_use
from .timing import Subject


class Server:
    def __init__(self, channel: Channel) -> None:
        self.send = channel.send
        self.subjects: dict[str, Subject] = {}
        self.probes: dict[str, Callable[..., Any]] = {}
        self.pin = Pin()
        self._channel = channel

    def offer(self, benchmark: str, subject: Subject, rounds: int | None = None) -> None:
        """Answers `open`. `rounds` is how many it can run in all, when that is limited."""
        self.subjects[benchmark] = subject
        if "device" not in subject.facts and (gpu := gpu_in_use()):
            subject.facts["gpu"] = gpu
        self.send(rounds=rounds, facts=subject.facts)

    def next_request(self) -> dict[str, Any]:
        """Serves the open benchmarks until another request comes. What they raise is passed on."""
        while True:
            request = self._channel.receive()
            if request["verb"] == "time":
                self.send(**time_slice(self.subjects[request["benchmark"]], **request["options"]))
            elif request["verb"] == "probe":
                subject = self.subjects[request["benchmark"]]
                self.send(found=self.probes[request["kind"]](subject, **request["options"]))
            elif request["verb"] == "pin":
                self.send(pinned=self.pin.move(request["core"]))
            else:
                self.pin.move(None)  # thread pools size themselves by the cores they may use
                return request


def time_slice(subject: Subject, calls: int, lead_in: int, batches: int = 1) -> dict[str, float]:
    """The mean and the fastest of some batches of calls, in seconds per call."""
    tracer, profiler = sys.gettrace(), sys.getprofile()
    # Paused, as pytest-benchmark does. cProfile's hook cannot be put back.
    pauses_profiler = callable(profiler)
    sys.settrace(None)
    if pauses_profiler:
        sys.setprofile(None)
    try:
        if lead_in:
            subject.run(lead_in)
        started = time.perf_counter()
        # A slow call's result is kept for the test, which spares another call.
        seconds = [subject.run(calls, keep=not lead_in and batches == 1) for _ in range(batches)]
        wall = (time.perf_counter() - started) / calls / batches
    finally:
        sys.settrace(tracer)
        if pauses_profiler:
            sys.setprofile(profiler)
    mean = sum(seconds) / batches
    is_wall_clock = subject.timer is time.perf_counter  # any other may be too coarse for one batch
    # Calls that may be made any number of times are paced with their setup, which can dwarf them.
    has_untimed_work = subject.setup and not subject.is_one_by_one
    return {
        "seconds": mean,
        "fastest": min(seconds) if is_wall_clock else mean,
        "wall": min(seconds) if is_wall_clock and not has_untimed_work else wall,
        "helper_seconds": helper_seconds(),
        "cpu_seconds": time.process_time(),
    }
