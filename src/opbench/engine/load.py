"""Notices other programs at work on the cores that a measurement may use."""

import contextlib
import math
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from opbench import frameworks
from opbench.engine.worker.cpu import helper_seconds

# Less is the system's own housekeeping.
_LEAST_OTHER_CORES = 0.3
_PAUSE_SECONDS = 0.1


class Load(NamedTuple):
    cores: float
    others: float
    """How many cores other programs kept busy."""
    free: float

    def warning(self, threads: int) -> str | None:
        """None if that many threads had room to spare."""
        if self.others < _LEAST_OTHER_CORES or self.free > threads + 0.5:
            return None
        effect = "That adds noise"
        if self.free < threads - _LEAST_OTHER_CORES:
            needs = f"{threads} threads" if threads > 1 else "the measurement"
            effect = f"That left too few for {needs}, so times and ratios may be far off"
        return (
            f"The machine was busy: other programs used {self.others:.1f} of {self.cores:g} cores. "
            f"{effect}; run it again when the machine is idle."
        )


class LoadMeter:
    """Counts from its creation. This process and its descendants are not "others"."""

    def __init__(self, *, is_guest: bool = False) -> None:
        """A guest in the user's process also counts the children that work while it does nothing."""
        self._strangers = _working_children() if is_guest else set()
        has_affinity = sys.platform == "linux"
        self._cores = os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))
        self._started, self._others = time.monotonic(), self._others_seconds()
        self._helping, self._working = helper_seconds(), time.thread_time()

    def threads_at_work(self) -> int:
        """In this process. A pool that has stayed idle needs no cores."""
        had_help = helper_seconds() - self._helping > 0.1 * (time.thread_time() - self._working)
        return frameworks.most_threads() if had_help else 1

    def read(self) -> Load:
        others = (self._others_seconds() - self._others) / max(time.monotonic() - self._started, 0.2)
        cores = len(self._cores)
        others = min(max(others, 0), cores)
        return Load(cores, others, min(cores - others, _quota()))

    def _others_seconds(self) -> float:
        every_core = enumerate(psutil.cpu_times(percpu=True))
        kinds = ["user", "nice", "system", "steal"]
        busy = sum(
            getattr(times, kind, 0) for core, times in every_core if core in self._cores for kind in kinds
        )
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            busy -= 0 if process in self._strangers else _cpu_seconds(process)
        return float(busy)


def _cpu_seconds(process: psutil.Process) -> float:
    """With the children that it has waited for."""
    with contextlib.suppress(psutil.Error):
        return sum(process.cpu_times()[:4])
    return 0


def _working_children() -> set[psutil.Process]:
    before = {child: _cpu_seconds(child) for child in psutil.Process().children(recursive=True)}
    time.sleep(_PAUSE_SECONDS if before else 0)
    return {child for child, then in before.items() if _cpu_seconds(child) - then > 0.15 * _PAUSE_SECONDS}


def _quota() -> float:
    """A container may see many cores and be allowed the time of a few."""
    try:
        allowed, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return int(allowed) / int(period)
    except (OSError, ValueError):
        return math.inf
