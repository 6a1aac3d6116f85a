"""Measures races of cases in one fresh host after another."""

import contextlib
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from opbench.investigate.estimate import without_drift
from opbench.investigate.hosts import CaseFailed, HostedCase, Hosts
from opbench.investigate.messages import Failure, Key, Plan
from opbench.paired.interleave import alternate, calibrate
from opbench.paired.process import Reply, Worker, WorkerLost
from opbench.paired.progress import OnProgress

HOSTS_AT_ONCE = 2
_FEWEST_PROCESSES = 4
_MOST_PROCESSES = 8
# Processes beyond the fewest narrow the intervals, and are added only if the run ends within this.
_CHEAP_SECONDS = 20
# Starting a host costs far more than a pass of slices, so a quick pass is repeated.
_MOST_PASSES = 4
_SLICES_A_PASS = 10
_PASS_SECONDS = 1.2
# Longer than in a comparison, because frameworks differ in how slowly they refill the caches.
_LEAD_IN_SECONDS = 0.004


@dataclass
class Race:
    keys: list[Key]
    processes: list[dict[Key, float]] = field(default_factory=list)
    """Seconds per call, or per unit where a call counts some, of the cases and their floors, in each host."""

    def times(self, key: Key) -> list[float | None]:
        return [process.get(key) for process in self.processes]


class Measurement:
    """Holds what has been measured so far, so that an interruption loses only the slices under way."""

    def __init__(self, hosts: Hosts, plan: Plan, on_progress: OnProgress) -> None:
        self.plan = plan
        self.races = [Race(keys) for keys in plan.races]
        self.facts: dict[Key, list[Reply]] = {}
        """The `extra_info` of a case from each host that prepared it."""
        self.phases: dict[Key, list[dict[str, float]]] = {}
        """The share of each phase of a case, from each host that timed it."""
        self.failures: dict[Key, Failure] = {}
        self.skips: dict[Key, str] = {}
        self.interrupted = False
        self.unpinnable = False
        self._hosts = hosts
        self._on_progress = on_progress
        self._rng = random.Random()
        self._stage = ""

    def run(self) -> None:
        """Leaves the last hosts running, with the last race prepared."""
        start = time.monotonic()
        try:
            for done in range(HOSTS_AT_ONCE, _MOST_PROCESSES + 1, HOSTS_AT_ONCE):
                self._stage = f"processes {done - HOSTS_AT_ONCE + 1}–{done}"
                for race in self.races:
                    self._run_race(race)
                with_more = (time.monotonic() - start) * (done + HOSTS_AT_ONCE) / done
                is_enough = done >= _FEWEST_PROCESSES and with_more > _CHEAP_SECONDS
                if is_enough or done == _MOST_PROCESSES or not any(self._left(r.keys) for r in self.races):
                    return
                self._hosts.retire()
        except KeyboardInterrupt:
            self.interrupted = True

    def _left(self, keys: Sequence[Key]) -> list[Key]:
        return [key for key in keys if key not in self.failures and key not in self.skips]

    def _run_race(self, race: Race) -> None:
        measured: set[Worker] = set()
        while self._left(race.keys):
            workers = self._emptied_hosts(race)
            try:
                entrants = self._prepare_race(race, workers)
                # Only now that every host is idle.
                for index, worker in enumerate(workers):
                    if entrants and worker not in measured:
                        self._on_progress(f"{self._stage}: timing {race.keys[0].op}", index, len(workers))
                        race.processes.append(self._time(worker, entrants))
                        measured.add(worker)
                return
            except CaseFailed as failed:
                self.failures[failed.key] = failed.failure

    def _emptied_hosts(self, race: Race) -> list[Worker]:
        """Hosts that hold no earlier race. One that dies of letting go is replaced, with no case to blame."""
        for worker in self._hosts.running():
            with contextlib.suppress(WorkerLost):
                worker.ask(verb="release", op=race.keys[0].op, size=race.keys[0].size)
        return self._hosts.running()

    def _prepare_race(self, race: Race, workers: Sequence[Worker]) -> list[Key]:
        cases = self._left(race.keys)
        # Floors go first, and absorb each framework's start-up. Cases go in a new order every time,
        # so that none keeps a lucky place in memory.
        floors = self._left(list(dict.fromkeys(key.floor for key in cases)))
        keys = [*floors, *self._rng.sample(cases, len(cases))]
        for index, key in enumerate(keys):
            self._on_progress(f"{self._stage}: checking {race.keys[0].op}", index, len(keys))
            self._prepare(key, workers)
        return self._left(keys)

    def _prepare(self, key: Key, workers: Sequence[Worker]) -> None:
        cases = [HostedCase(worker, key) for worker in workers]
        for case in cases:
            case.send(verb="prepare")
        failures = []
        for case in cases:  # every reply is read, or the next request would get it
            try:
                reply = case.receive()
            except CaseFailed as failed:
                failures.append(failed)
                continue
            if "skip" in reply:
                self.skips[key] = reply["skip"]
            elif "facts" in reply:
                self.facts.setdefault(key, []).append(reply["facts"])
        if failures:
            raise failures[0]

    def _time(self, worker: Worker, keys: Sequence[Key]) -> dict[Key, float]:
        cases = [
            HostedCase(worker, key, key.device == "cpu" and self.facts[key][0]["threads"] == 1)
            for key in keys
        ]
        paces = [calibrate([case], lead_in_seconds=_LEAD_IN_SECONDS) for case in cases]
        paces = [replace(pace, slices=min(pace.slices, _SLICES_A_PASS)) for pace in paces]
        rounds: list[dict[Key, float]] = []
        deadline = time.monotonic() + _PASS_SECONDS
        for _ in range(_MOST_PASSES):
            slices = alternate(cases, paces, self._rng)
            self.unpinnable |= slices.unpinnable
            rounds += [
                {key: own[index] for key, own in zip(keys, slices.seconds, strict=True) if index < len(own)}
                for index in range(max(map(len, slices.seconds)))
            ]
            if time.monotonic() > deadline:
                break
        for key, case in zip(keys, cases, strict=True):
            self.phases.setdefault(key, []).append(case.ask(verb="phases")["shares"])
        return {key: seconds / self.facts[key][0]["units"] for key, seconds in without_drift(rounds).items()}
