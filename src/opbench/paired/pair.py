"""One replicate: a fresh base process and a fresh head process, measured on the same benchmarks."""

import contextlib
import math
import random
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opbench import stats
from opbench.paired.interleave import alternate, calibrate
from opbench.paired.side import Fault, Side
from opbench.paired.suite import Suite
from opbench.results.records import SideName

_MOST_TURNS = 6
_SECONDS_FOR_TURNS = 1.0


@dataclass(frozen=True)
class Reading:
    """What one pair found for one benchmark."""

    base_seconds: float
    log_ratio: float
    """Of the typical slice, which bursts of noise do not move."""
    total_log_ratio: float
    """Of all slices together, which includes the rare slow call."""

    @classmethod
    def of(cls, base: Sequence[float], head: Sequence[float]) -> "Reading":
        typical = stats.typical(_log_ratios(base, head))
        return cls(statistics.median(base), typical, math.log(sum(head) / sum(base)))


@dataclass(frozen=True)
class Effort:
    """A reading gets more slices until it is this precise, or has taken this long."""

    standard_error: float
    seconds: float


class Clash(Exception):
    """The benchmark failed or stalled, perhaps only because the other side was running it too."""


class Pair:
    def __init__(self, sides: Sequence[Side], rng: random.Random) -> None:
        self._in_launch_order = list(sides)
        self.base, self.head = sorted(sides, key=lambda side: side.name)
        self.unpinnable = False
        self.timing_seconds = 0.0
        self._rng = rng

    def side(self, name: SideName) -> Side:
        return self.base if name == "base" else self.head

    def interleaved(self, benchmark: str, upcoming: str | None, effort: Effort) -> Reading:
        """Keeps the test open on both sides and alternates slices. Raises Fault or Clash."""
        sides = self._in_launch_order
        faults = self._open_together(benchmark, upcoming)
        failed_early = bool(faults)
        if not faults:
            try:
                reading = self._read(effort)
            except Fault as fault:
                faults.append(fault)
        faults += _close(sides)
        if not faults:
            return reading
        failures = [fault for fault in faults if fault.verdict == "failed"]
        if failures and not any(fault.lost_worker for fault in failures):
            # A late failure on one side might not recur in a short turn, so it stands, unless it came
            # from the operating system.
            first = failures[0]
            if failed_early or len(failures) == 2 or re.search(r"Errno|WinError", first.reason):
                raise Clash(f"the {first.side} failed with both sides open ({first.reason})")
        raise _gravest(faults)

    def in_turns(self, benchmark: str) -> Reading:
        """Runs the whole test on one side at a time, for fixtures that hold a port or a lock."""
        for side in self._in_launch_order:
            side.release()
        # This also tells a clash from a real failure, and the head has to pass even if the base fails.
        paces, faults = [], []
        for side in self._in_launch_order:
            try:
                with self._alone(side, benchmark):
                    paces.append(calibrate([side]))
            except Fault as fault:
                faults.append(fault)
        if faults:
            raise _gravest(faults)
        slowest = min(paces, key=lambda pace: pace.calls * pace.slices)
        # Short turns, because the machine drifts between them.
        pace = replace(slowest, slices=min(slowest.slices, 5), concurrent=any(p.concurrent for p in paces))
        seconds: dict[SideName, list[float]] = {"base": [], "head": []}
        deadline = time.monotonic() + _SECONDS_FOR_TURNS
        for _ in range(_MOST_TURNS):
            core_seed = self._rng.random()
            for side in self._rng.sample(self._in_launch_order, 2):
                with self._alone(side, benchmark):
                    slices = alternate([side], [pace], random.Random(core_seed))
                    seconds[side.name].append(statistics.median(slices.seconds[0]))
            if time.monotonic() > deadline:
                break
        return Reading.of(seconds["base"], seconds["head"])

    def on_one_side(self, name: SideName, benchmark: str) -> float:
        """Checks and times a benchmark that the other side lacks."""
        side = self.side(name)
        for each in self._in_launch_order:
            if each is not side:
                each.release()
        with self._alone(side, benchmark):
            return statistics.median(alternate([side], [calibrate([side])], self._rng).seconds[0])

    def _read(self, effort: Effort) -> Reading:
        sides = [self.base, self.head]
        started = time.monotonic()
        pace = calibrate(sides)
        base: list[float] = []
        head: list[float] = []
        while True:
            slices = alternate(sides, [pace, pace], self._rng)
            base += slices.seconds[0]
            head += slices.seconds[1]
            self.unpinnable |= slices.unpinnable
            spent = time.monotonic() - started
            # Stopping looks at the slices' spread and never at their ratio, which it would bias.
            is_precise = stats.standard_error(_log_ratios(base, head)) <= effort.standard_error
            if is_precise or spent > effort.seconds or any(side.rounds is not None for side in sides):
                self.timing_seconds += spent
                return Reading.of(base, head)

    def _open_together(self, benchmark: str, upcoming: str | None) -> list[Fault]:
        """Both sides set up at once, which halves the time that imports and compilation take."""
        faults, opening = [], []
        for side in self._in_launch_order:
            side.revive()
        for side in self._in_launch_order:
            try:
                side.begin(benchmark, upcoming)
                opening.append(side)
            except Fault as fault:
                faults.append(fault)
        stalled = False
        while opening:
            for side in list(opening):
                other = self.head if side is self.base else self.base
                try:
                    if side.poll_open(0.05):
                        opening.remove(side)
                    elif other not in opening and not stalled and side.seems_blocked():
                        stalled = True
                        faults += _close([other])
                        other.release()
                except Fault as fault:
                    opening.remove(side)
                    faults.append(fault)
        if stalled and not faults:
            _close(self._in_launch_order)
            raise Clash("one side stalled while the other was open")
        return faults

    @contextlib.contextmanager
    def _alone(self, side: Side, benchmark: str) -> Iterator[None]:
        side.revive()
        try:
            side.begin(benchmark, upcoming=None)
            while not side.poll_open(0.1):
                pass
            yield
        except Fault:
            _close([side])
            raise
        side.close()


@contextlib.contextmanager
def fresh_pair(suites: Sequence[Suite], rng: random.Random) -> Iterator[Pair]:
    """Starts the suites' workers in the order given, and leaves none running."""
    seed = rng.randrange(1, 2**32)
    sides: list[Side] = []
    grace = 2.0  # an interrupted user is waiting
    try:
        for suite in suites:
            sides.append(Side(suite, seed))
        for side in sides:
            side.inventory()
        yield Pair(sides, rng)
        grace = 30.0
    finally:
        for side in sides:
            side.worker.hang_up()
        for side in sides:
            side.worker.stop(grace)


def _log_ratios(base: Sequence[float], head: Sequence[float]) -> list[float]:
    return [math.log(h / b) for b, h in zip(base, head, strict=True)]


def _close(sides: Sequence[Side]) -> list[Fault]:
    faults = []
    for side in sides:
        try:
            side.close()
        except Fault as fault:
            faults.append(fault)
    return faults


def _gravest(faults: Sequence[Fault]) -> Fault:
    return min(faults, key=lambda fault: (fault.verdict != "failed", fault.side != "head"))
