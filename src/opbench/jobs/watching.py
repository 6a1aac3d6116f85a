"""Watches a side's benchmarks once each, untimed, on every core."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec

from opbench.engine.launcher import Launcher
from opbench.engine.progress import OnProgress, Step
from opbench.engine.seat import Fault, Seat
from opbench.results.observations import Entrant, Failure, Footprint

# A second worker imports everything again, which only a larger suite repays.
_FEWEST_FOR_TWO = 8


def watch(
    launcher: Launcher,
    benchmarks: Sequence[str],
    differing: Sequence[str],
    one_sided: Sequence[str],
    on_progress: OnProgress,
) -> tuple[dict[str, Footprint | Failure], Footprint]:
    """Each benchmark's footprint, or why it has none, and the footprint of starting."""
    places = launcher.places
    launcher = replace(launcher, job={**launcher.job, "watch": [differing, one_sided], "guarded_files": None})
    left = deque(benchmarks)
    found: dict[str, Footprint | Failure] = {}

    def work_through(seat: Seat, end: int) -> Footprint:
        """From one end of the list, so that neighbours share their fixtures."""
        start = Footprint()
        with contextlib.suppress(Fault):
            if "" not in seat.catalog().uncollected:
                start = msgspec.convert(seat.ask("watch", benchmark=None)["found"], Footprint)
        for benchmark in _taking(left, end):
            on_progress(Step("watching what each benchmark uses", len(found), len(benchmarks)))
            upcoming = next(iter(list(left)[end:]), None)
            found[benchmark] = _footprint(seat, benchmark, upcoming, places.get(benchmark))
        seat.worker.stop(grace=3)  # it may hold a lock that the other waits for
        return start

    ends = [0, -1][: 2 if len(benchmarks) >= _FEWEST_FOR_TWO and (os.cpu_count() or 1) > 1 else 1]
    with ThreadPoolExecutor(len(ends)) as pool, contextlib.ExitStack() as cleanup:
        seats = [Seat(launcher, seed=1) for _ in ends]
        for seat in seats:
            cleanup.callback(lambda seat: seat.worker.kill(), seat)
        cleanup.callback(left.clear)
        starts = list(pool.map(work_through, seats, ends))
    return found, max(starts, key=lambda start: len(start.modules))


def _taking(left: deque[str], end: int) -> Iterator[str]:
    with contextlib.suppress(IndexError):
        while True:
            yield left.pop() if end else left.popleft()


def _footprint(seat: Seat, benchmark: str, upcoming: str | None, place: str | None) -> Footprint | Failure:
    seat.revive()
    if failure := seat.catalog().failure_of(benchmark):
        return replace(failure, outcome="failed")
    had_children = len(seat.worker.family()) > 1
    try:
        request = {"benchmark": benchmark, "upcoming": upcoming, "place": place}
        footprint = msgspec.convert(
            seat.ask("watch", Entrant(seat.side, benchmark), **request)["found"], Footprint
        )
    except Fault as fault:
        return fault.failure
    has_children = had_children or len(seat.worker.family()) > 1
    return replace(footprint, doubt="it runs beside child processes") if has_children else footprint
