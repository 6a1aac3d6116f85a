"""Runs one race in some replicates, and adds what happened to its observations."""

import contextlib
import itertools
import random
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opbench.engine.interleave import Interleaver
from opbench.engine.pace import Effort, calibrate
from opbench.engine.replicate import Clash, Replicate, close_all, open_all
from opbench.engine.seat import Contender, Fault
from opbench.results.observations import Entrant, Failure, Race, Timing

_MOST_TURNS = 6
_SECONDS_FOR_TURNS = 1.0
_SECONDS_FOR_ROUNDS = 3.0


@dataclass(frozen=True)
class Heat:
    race: Race
    entrants: Sequence[Entrant]
    """In the order to open them."""
    effort: Effort


@dataclass(frozen=True)
class Probe:
    """An untimed look, on a run of its own, so that it can neither disturb nor fail a timing."""

    race: Race
    entrants: Sequence[Entrant]
    kind: str
    options: Mapping[str, Any] = field(default_factory=dict)
    """`calls`, if it is among them, is cut to what a benchmark with limited rounds has left."""
    rounds: int = 1
    """Several alternate between the entrants, as slices do."""
    is_required: bool = False
    """Even past the deadline."""


def run_heat(
    heat: Heat, replicates: Sequence[Replicate], upcoming: Sequence[Entrant], interleaver: Interleaver
) -> None:
    race, clashes = heat.race, []
    if not race.clashes:
        try:
            _together(heat, replicates, upcoming, interleaver)
            return
        except Clash as clash:
            clashes.append(str(clash))
    for replicate in replicates:
        _in_turns(heat, replicate, interleaver)
    race.clashes += [] if race.failures else clashes


def run_probe(probe: Probe, replicate: Replicate, upcoming: Sequence[Entrant] = ()) -> None:
    race, faults = probe.race, []
    rounds: list[dict[Entrant, Any]] = [{} for _ in range(probe.rounds)]
    try:
        if race.clashes:
            for entrant in probe.entrants:
                with _alone(entrant, race, replicate) as contender:
                    _ask_in_rounds(probe, [contender], rounds)
        elif not (faults := open_all([replicate], probe.entrants, race.options, upcoming)):
            _ask_in_rounds(probe, [replicate[each.side].contenders[each] for each in probe.entrants], rounds)
    except Fault as fault:
        faults.append(fault)
    except Clash as clash:
        faults.append(Fault(probe.entrants[0], Failure("failed", str(clash))))
    faults += close_all(list(replicate.values()))
    found = [{fault.entrant: fault.failure for fault in faults}] if faults else filter(None, rounds)
    race.probes.setdefault(probe.kind, []).extend(found)


def _ask_in_rounds(probe: Probe, contenders: Sequence[Contender], rounds: list[dict[Entrant, Any]]) -> None:
    options = dict(probe.options)
    if limit := min((each.rounds for each in contenders if each.rounds), default=None):
        rounds = rounds[:limit]
        options.update({"calls": min(options["calls"], limit // len(rounds))} if "calls" in options else {})
    if probe.rounds > 1 and not any(timing.is_concurrent for timing in probe.race.timings):
        Interleaver().pin(contenders, Interleaver.any_core())
    deadline = time.monotonic() + _SECONDS_FOR_ROUNDS
    for found in itertools.takewhile(lambda _: time.monotonic() < deadline, rounds):
        for each in random.sample(contenders, len(contenders)):
            found[each.entrant] = each.ask("probe", kind=probe.kind, options=options)["found"]


def _together(
    heat: Heat, replicates: Sequence[Replicate], upcoming: Sequence[Entrant], interleaver: Interleaver
) -> None:
    """Keeps every entrant open, and alternates slices. Raises Clash."""
    faults: list[Fault] = []
    timings: list[Timing] = []
    timed: list[Contender] = []
    has_opened = False
    while len(timings) < len(replicates) and (entrants := _left(heat, faults)):
        if failed := open_all(replicates, entrants, heat.race.options, upcoming):
            faults += failed
            continue
        has_opened = True
        replicate = replicates[len(timings)]
        contenders = [replicate[entrant.side].contenders[entrant] for entrant in entrants]
        try:
            timings.append(interleaver.time(contenders, heat.effort))
            timed += contenders
        except Fault as fault:
            faults.append(fault)
    faults += close_all([seat for replicate in replicates for seat in replicate.values()])
    if len(dict(heat.entrants)) > 1:
        _suspect_clash(faults, has_opened)
    # Only now, since the tests and their teardowns have had their say.
    _record(heat.race, timings, timed, faults)


def _left(heat: Heat, faults: Sequence[Fault]) -> list[Entrant]:
    if faults and heat.effort.in_step:
        return []
    return [entrant for entrant in heat.entrants if all(fault.entrant != entrant for fault in faults)]


def _suspect_clash(faults: Sequence[Fault], has_opened: bool) -> None:
    failed = [fault for fault in faults if fault.failure.outcome == "failed"]
    sources = {fault.failure.source for fault in failed}
    # A late failure on one side might not recur in a short turn, so it stands, unless it came from
    # the operating system.
    if (
        failed
        and not sources & {"lost", "finishing"}
        and (not has_opened or len(failed) > 1 or "system" in sources)
    ):
        raise Clash(f"the {failed[0].entrant.side} failed with both sides open ({failed[0].failure.reason})")


def _in_turns(heat: Heat, replicate: Replicate, interleaver: Interleaver) -> None:
    """Runs the whole test on one side at a time, for fixtures that hold a port or a lock."""
    for seat in replicate.values():
        seat.release()  # pytest would raise again what a fixture of wider scope raised in the clash
    # This also tells a clash from a real failure, and the head has to pass even if the base fails.
    paces, timed, faults = [], [], []
    for entrant in heat.entrants:
        try:
            with _alone(entrant, heat.race, replicate) as contender:
                paces.append(calibrate([contender]))
                timed.append(contender)
        except Fault as fault:
            faults.append(fault)
    seconds: dict[Entrant, list[float]] = {entrant: [] for entrant in heat.entrants}
    if not faults:
        slowest = min(paces, key=lambda pace: pace.calls * pace.batches * pace.slices)
        # Short turns, because the machine drifts between them.
        pace = replace(slowest, slices=min(slowest.slices, 5), concurrent=any(p.concurrent for p in paces))
        deadline = time.monotonic() + _SECONDS_FOR_TURNS
        try:
            for _ in range(_MOST_TURNS):
                core = interleaver.any_core()
                for entrant in random.sample(heat.entrants, len(heat.entrants)):
                    with _alone(entrant, heat.race, replicate) as contender:
                        [turn] = interleaver.alternate([contender], [pace], core)
                        seconds[entrant].append(statistics.median(each.seconds for each in turn))
                if time.monotonic() > deadline:
                    break
        except Fault as fault:
            faults.append(fault)
    _record(heat.race, [] if faults else [Timing(seconds)], timed, faults)


@contextlib.contextmanager
def _alone(entrant: Entrant, race: Race, replicate: Replicate) -> Iterator[Contender]:
    seat = replicate[entrant.side]
    for other in replicate.values():
        if other is not seat:
            other.release()
    if faults := open_all([replicate], [entrant], race.options):
        raise faults[0]
    contender = seat.contenders[entrant]
    yield contender
    contender.close()


def _record(race: Race, timings: list[Timing], timed: list[Contender], faults: list[Fault]) -> None:
    for fault in faults:
        race.failures.setdefault(fault.entrant, fault.failure)
    for contender in timed:
        race.facts.setdefault(contender.entrant, []).append(contender.facts)
    race.timings += timings
