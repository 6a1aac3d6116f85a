"""One side's place in a replicate, and the contenders that are open there."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from opbench.engine.launcher import Launcher
from opbench.engine.process import Reply, Worker, WorkerLost
from opbench.errors import UsageError
from opbench.results.observations import Catalog, Entrant, Facts, Failure
from opbench.results.text import last_error

# Importing a framework can take longer than a benchmark is allowed.
_LEAST_START_TIMEOUT = 120
_BLOCKED_SECONDS = 2


class Fault(Exception):
    """A benchmark failed, skipped, or took its worker down."""

    def __init__(self, entrant: Entrant, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.entrant, self.failure = entrant, failure


@dataclass(frozen=True, eq=False)
class Contender:
    seat: "Seat"
    entrant: Entrant
    rounds: int | None
    """How many calls it can make in all, when that is limited."""
    facts: Facts

    @property
    def single_threaded(self) -> bool:
        """Whether it vouches that its threads only ever run one at a time."""
        return str(self.facts.get("threads")) == "1"

    def ask(self, verb: str, **request: Any) -> Reply:
        return self.seat.ask(verb, self.entrant, benchmark=self.entrant.benchmark, **request)

    def close(self) -> None:
        """Lets it finish. Raises Fault unless it and its teardown pass."""
        self.facts.update(self.ask("close")["facts"])
        del self.seat.contenders[self.entrant]


class Seat:
    """Replaces its worker after a crash or a hang, so that those cost only one benchmark."""

    def __init__(self, launcher: Launcher, seed: int) -> None:
        self.side = launcher.side
        self.contenders: dict[Entrant, Contender] = {}
        self.worker: Worker = launcher.start(seed)
        self._launcher, self._seed = launcher, seed
        self._catalog: Catalog | None = None
        self._activity = (0.0, 0.0)

    def catalog(self) -> Catalog:
        """Waits for the worker to have collected."""
        if self._catalog is None:
            try:
                reply = self.worker.receive(max(self.worker.timeout, _LEAST_START_TIMEOUT))
                self._catalog = msgspec.convert(self._unless_refused(reply)["catalog"], Catalog)
                self._launcher.places = self._launcher.places or self._catalog.places
            except WorkerLost as lost:
                reason = lost.reason if lost.timed_out else last_error(lost.output) or lost.reason
                failure = Failure("failed", f"pytest did not start: {reason}", lost.output, "lost")
                self._catalog = Catalog(uncollected={"": failure})
        return self._catalog

    def revive(self) -> None:
        if not self.worker.alive:
            self.worker.kill()
            self.contenders.clear()
            self.worker, self._catalog = self._launcher.start(self._seed), None

    def begin(self, entrant: Entrant, upcoming: str | None, options: Mapping[str, Any]) -> None:
        """Starts to open a benchmark. Fixtures that `upcoming` shares will be kept."""
        catalog, benchmark = self.catalog(), entrant.benchmark
        if benchmark not in catalog.benchmarks and (failure := catalog.failure_of(benchmark)):
            raise Fault(entrant, failure)
        self.worker.forget_output()
        place = self._launcher.places.get(benchmark)
        self.worker.send(verb="open", benchmark=benchmark, place=place, upcoming=upcoming, options=options)
        self._activity = (time.monotonic(), -1.0)

    def has_opened(self, entrant: Entrant, within: float) -> bool:
        """Raises Fault if it never will."""
        with self._blaming(entrant):
            reply = self.worker.poll(within)
        if reply is not None:
            self._check(reply, entrant)
            self.contenders[entrant] = Contender(self, entrant, reply["rounds"], reply["facts"])
        return reply is not None

    def seems_blocked(self) -> bool:
        """Whether it has used next to no CPU lately, as when it waits for a lock."""
        since, used_then = self._activity
        if time.monotonic() - since < (_BLOCKED_SECONDS if used_then >= 0 else 0.5):
            return False
        used = self.worker.cpu_seconds()
        self._activity = (time.monotonic(), used)
        return used_then >= 0 and used - used_then < 0.05 * _BLOCKED_SECONDS

    def ask(self, verb: str, blamed: Entrant | None = None, **request: Any) -> Reply:
        """Raises Fault."""
        blamed = blamed or Entrant(self.side, "")
        with self._blaming(blamed):
            return self._check(self.worker.ask(verb=verb, **request), blamed)

    def release(self) -> None:
        """Tears down fixtures of every scope, which may hold something that another side needs."""
        if self.worker.alive and "" not in self.catalog().uncollected:
            with contextlib.suppress(Fault):  # a worker that dies of it is replaced
                self.ask("release")

    def _check(self, reply: Reply, entrant: Entrant) -> Reply:
        if "failure" in self._unless_refused(reply):
            self.contenders.pop(entrant, None)
            raise Fault(entrant, Failure(**{"output": self.worker.output(), **reply["failure"]}))
        return reply

    def _unless_refused(self, reply: Reply) -> Reply:
        if "refusal" in reply:
            raise UsageError(self._launcher.refusal.format(reply["refusal"]))
        return reply

    @contextlib.contextmanager
    def _blaming(self, entrant: Entrant) -> Iterator[None]:
        try:
            yield
        except WorkerLost as lost:
            self.contenders.clear()
            is_lost = lost.timed_out or lost.signalled
            failure = Failure("failed", lost.reason, lost.output or None, "lost" if is_lost else "code")
            raise Fault(entrant, failure) from None
