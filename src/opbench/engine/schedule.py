"""Spends fresh replicates on whatever a plan still wants measured."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from opbench.engine.heat import Heat, Probe, run_heat, run_probe
from opbench.engine.interleave import Interleaver
from opbench.engine.launcher import Launcher
from opbench.engine.progress import OnProgress, Step
from opbench.engine.replicate import Replicate, fresh_replicates

_LEAST_SECONDS = 0.1
_DRAFT_SECONDS = 30


class Plan(Protocol):
    """Decides what to measure from what its races have shown so far."""

    def begin(self, replicate: Replicate) -> None:
        """Sets up the races, from what the first workers found."""

    def heats(self) -> Sequence[Heat]:
        """For the next replicates. None ends the run."""

    def probes(self, is_last: bool) -> Sequence[Probe]:
        """What to examine before the workers that have just been timed go."""

    def outlook(self, heats: Sequence[Heat], number: int) -> tuple[str, int]:
        """A name for this round of heats, and how many more like it to expect."""


class Schedule:
    def __init__(self, plan: Plan, on_progress: OnProgress, save_draft: Callable[[], None]) -> None:
        self.unrefined: set[str] = set()
        """The controls on noise that this system does not allow."""
        self._plan, self._on_progress, self._save_draft = plan, on_progress, save_draft
        self._interleaver = Interleaver()
        self._overhead = self._heat_seconds = 0.0
        self._drafted = time.monotonic()

    def run(self, launchers: Sequence[Launcher], at_once: int = 1) -> None:
        """`at_once` replicates start and set up side by side, and are then timed one by one."""
        self._on_progress(Step("collecting"))
        heats: Sequence[Heat] = []
        for number in itertools.count(1):
            started = time.monotonic()
            # The process that starts first may get better memory, so the sides take turns at it.
            with fresh_replicates(launchers[:: 1 if number % 2 else -1], at_once) as replicates:
                if number == 1:
                    waited = time.monotonic()
                    self._plan.begin(replicates[0])
                    heats, started = self._plan.heats(), started + time.monotonic() - waited
                start_up = time.monotonic() - started
                self._run_heats(heats, replicates, number, started)
                self._draft()
                heats = self._plan.heats()
                heats = heats if self._seconds_left() > start_up else []
                self._run_probes(self._plan.probes(is_last=not heats), replicates[0])
            if not heats:
                return

    def _run_heats(
        self, heats: Sequence[Heat], replicates: Sequence[Replicate], number: int, started: float
    ) -> None:
        name, more = self._plan.outlook(heats, number)
        ready, timed_before, last_overhead = time.monotonic(), self._interleaver.seconds, self._overhead
        for done, heat in enumerate(heats):
            if self._seconds_left() <= 0 and (done or number > 1):
                break
            now = time.monotonic()
            each = self._heat_seconds = (now - ready) / done if done else self._heat_seconds
            left = each * (len(heats) - done) + more * (ready - started + each * len(heats))
            self._on_progress(Step(name, done, len(heats), left if each else None))
            # More slices save replicates, so they may take as long as starting and setting one up does.
            self._overhead = now - started - (self._interleaver.seconds - timed_before)
            share = max(max(self._overhead, last_overhead) / len(heats), _LEAST_SECONDS)
            share = min(share, self._seconds_left() / (len(heats) * (more + 1) - done) / 2)
            heat = replace(heat, effort=replace(heat.effort, seconds=min(share, heat.effort.seconds)))
            upcoming = heats[done + 1].entrants if done + 1 < len(heats) else ()
            run_heat(heat, replicates, upcoming, self._interleaver)
            if time.monotonic() - self._drafted > _DRAFT_SECONDS:
                self._draft()
        self._heat_seconds = (time.monotonic() - ready) / max(len(heats), 1)
        if self._interleaver.unpinnable:
            self.unrefined.add("pinning to one core")
        if not all(seat.worker.has_fixed_addresses for seat in replicates[0].values()):
            self.unrefined.add("fixed memory addresses")

    def _run_probes(self, probes: Sequence[Probe], replicate: Replicate) -> None:
        for done, probe in enumerate(probes):
            if probe.is_required or self._seconds_left() > 0:
                self._on_progress(Step(f"probing for {probe.kind}", done, len(probes)))
                run_probe(probe, replicate, probes[done + 1].entrants if done + 1 < len(probes) else ())

    def _seconds_left(self) -> float:
        """A plan may have a `deadline`, on the clock of `time.monotonic`, past which nothing starts."""
        return (getattr(self._plan, "deadline", None) or math.inf) - time.monotonic()

    def _draft(self) -> None:
        self._save_draft()
        self._drafted = time.monotonic()
