"""One fresh worker for each side, and opening benchmarks in them."""

import contextlib
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opbench.engine.launcher import Launcher
from opbench.engine.seat import Fault, Seat
from opbench.results.observations import Entrant

Replicate = Mapping[str, Seat]


class Clash(Exception):
    """A benchmark failed or stalled, perhaps only because another side was running it too."""


@contextlib.contextmanager
def fresh_replicates(launchers: Sequence[Launcher], count: int) -> Iterator[list[Replicate]]:
    """Starts all the workers side by side, in the order given, and leaves none running."""
    seats: list[Seat] = []
    grace = 2.0  # an interrupted user is waiting
    try:
        replicates: list[Replicate] = []
        for _ in range(count):
            seed = random.randrange(1, 2**32)
            seats.extend(Seat(launcher, seed) for launcher in launchers)
            replicates.append({seat.side: seat for seat in seats[-len(launchers) :]})
        for seat in seats:
            seat.catalog()
        yield replicates
        grace = 30.0
    finally:
        for seat in seats:
            seat.worker.hang_up()
        for seat in seats:
            seat.worker.stop(grace)


def open_all(
    replicates: Sequence[Replicate],
    entrants: Sequence[Entrant],
    options: Mapping[str, Any],
    upcoming: Sequence[Entrant] = (),
) -> list[Fault]:
    """Opens what is not yet open. The workers do so at once, since imports and compiling are slow.

    It returns early when a worker with more to open has a fault. Raises Clash.
    """
    seats = [seat for each in replicates for seat in each.values() if seat.side in dict(entrants)]
    for seat in seats:
        seat.revive()
    faults: list[Fault] = []
    stalled = False
    while not faults and (opening := _next_to_open(seats, entrants)):
        for seat, entrant in list(opening.items()):
            try:
                seat.begin(entrant, dict(upcoming).get(seat.side), options)
            except Fault as fault:
                faults.append(fault)
                del opening[seat]
        while opening:
            for seat, entrant in list(opening.items()):
                rivals = [other for other in seats if other.side != seat.side and other not in opening]
                try:
                    if seat.has_opened(entrant, within=0.05):
                        del opening[seat]
                    elif rivals and not stalled and seat.seems_blocked():
                        stalled = True
                        faults += close_all(rivals)
                        for rival in rivals:
                            rival.release()
                except Fault as fault:
                    del opening[seat]
                    faults.append(fault)
        if stalled and not faults:
            close_all(seats)
            raise Clash("one side stalled while the other was open")
    return faults


def close_all(seats: Sequence[Seat]) -> list[Fault]:
    faults = []
    for seat in seats:
        while seat.contenders:
            try:
                next(iter(seat.contenders.values())).close()
            except Fault as fault:
                faults.append(fault)
    return faults


def _next_to_open(seats: Sequence[Seat], entrants: Sequence[Entrant]) -> dict[Seat, Entrant]:
    return {
        seat: entrant
        for seat in seats
        for entrant in reversed(entrants)
        if entrant.side == seat.side and entrant not in seat.contenders
    }
