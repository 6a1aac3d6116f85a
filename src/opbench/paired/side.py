"""One side of a process pair: a worker that is opened on one benchmark at a time."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import psutil

from opbench.errors import UsageError
from opbench.paired.process import Reply, Worker, WorkerLost, last_error
from opbench.paired.suite import Suite
from opbench.results.records import SideName

# Importing a framework can take longer than a benchmark is allowed.
_LEAST_START_TIMEOUT = 120
_BLOCKED_SECONDS = 2


@dataclass
class Fault(Exception):
    """Why a benchmark has no timing on one side."""

    side: SideName
    verdict: Literal["failed", "skipped"]
    reason: str
    output: str | None = None
    lost_worker: bool = False
    """It hung or was killed by a signal, which no clash with the other side explains."""


@dataclass
class Inventory:
    """What a side collected."""

    benchmarks: dict[str, str] = field(default_factory=dict)
    """Each id, with a digest of its file."""
    uncollected: dict[str, Fault] = field(default_factory=dict)
    """By the id of the file or folder. The empty id is the whole suite."""
    missing: list[str] = field(default_factory=list)
    python: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    shadowed: list[str] = field(default_factory=list)
    """Installed packages that the working tree's copies took the place of."""

    def fault_of(self, benchmark: str) -> Fault | None:
        for prefix, fault in self.uncollected.items():
            if prefix in ("", ".", benchmark) or benchmark.startswith((f"{prefix}::", f"{prefix}/")):
                return fault
        return None


class Side:
    """Replaces its worker after a crash or a hang, so that those cost only one benchmark."""

    def __init__(self, suite: Suite, seed: int) -> None:
        self.name = suite.name
        self.rounds: int | None = None
        self.facts: dict[str, str] = {}
        self.is_open = False
        self._suite, self._seed = suite, seed
        self._inventory: Inventory | None = None
        self._activity = (0.0, 0.0)
        self.worker: Worker = suite.start(seed)

    @property
    def single_threaded(self) -> bool:
        return self.facts.get("threads") == "1"

    def inventory(self) -> Inventory:
        if self._inventory is None:
            try:
                reply = self._audited(self.worker.receive(max(self._suite.timeout, _LEAST_START_TIMEOUT)))
            except WorkerLost as lost:
                reason = lost.reason if lost.timed_out else last_error(lost.output) or lost.reason
                fault = Fault(self.name, "failed", f"pytest did not start: {reason}", lost.output, True)
                self._inventory = Inventory(uncollected={"": fault})
            else:
                uncollected = {
                    name: Fault(self.name, entry["outcome"], entry["reason"], entry["output"][-3000:])
                    for name, entry in reply["uncollected"].items()
                }
                self._inventory = Inventory(
                    reply["benchmarks"],
                    uncollected,
                    reply["missing"],
                    reply["python"],
                    reply["packages"],
                    reply["shadowed"],
                )
        return self._inventory

    def revive(self) -> None:
        if not self.worker.alive:
            self.worker.kill()
            self.worker, self._inventory, self.is_open = self._suite.start(self._seed), None, False

    def begin(self, benchmark: str, upcoming: str | None) -> None:
        """Starts the test without waiting for it. Fixtures that `upcoming` shares will be kept."""
        inventory = self.inventory()
        if benchmark not in inventory.benchmarks:
            unstable = "its id changes from run to run; give its parameters fixed ids"
            raise inventory.fault_of(benchmark) or Fault(self.name, "failed", unstable)
        self.worker.forget_output()
        self.worker.send(verb="open", id=benchmark, next=upcoming)
        self._activity = (time.monotonic(), -1.0)

    def poll_open(self, seconds: float) -> bool:
        """Whether the test has reached its `benchmark` call. Raises Fault if it never will."""
        with self._faults():
            reply = self.worker.poll(seconds)
        if reply is not None:
            self._check(reply)
            self.is_open, self.rounds, self.facts = True, reply["rounds"], reply["facts"]
        return self.is_open

    def seems_blocked(self) -> bool:
        """Whether it has used next to no CPU lately, as when it waits for a lock."""
        since, used_then = self._activity
        if time.monotonic() - since < (_BLOCKED_SECONDS if used_then >= 0 else 0.5):
            return False
        used = 0.0
        for process in self.worker.family():
            with contextlib.suppress(psutil.Error):
                used += sum(process.cpu_times()[:4])
        self._activity = (time.monotonic(), used)
        return used_then >= 0 and used - used_then < 0.05 * _BLOCKED_SECONDS

    def ask(self, **request: Any) -> Reply:
        with self._faults():
            return self._check(self.worker.ask(**request))

    def close(self) -> None:
        """Lets an open test finish. Raises Fault unless it and its teardown pass."""
        if self.is_open:
            self.ask(verb="close")

    def release(self) -> None:
        """Tears down fixtures of every scope, which may hold something that the other side needs."""
        if self.worker.alive and "" not in self.inventory().uncollected:
            with contextlib.suppress(Fault):  # a worker that dies of it is replaced
                self.ask(verb="release")

    def _check(self, reply: Reply) -> Reply:
        if "outcome" in reply:
            self.is_open = False
            self._audited(reply)
            if reply["outcome"] != "passed":
                raise Fault(self.name, reply["outcome"], reply["reason"], self.worker.output())
        return reply

    def _audited(self, reply: Reply) -> Reply:
        if reply["foreign"]:
            raise UsageError(
                f"No verdicts: the {self.name} {reply['foreign']}. If that code is built or generated, "
                "pass `opbench compare --build COMMAND` to make it inside each checkout."
            )
        return reply

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except WorkerLost as lost:
            self.is_open = False
            raise Fault(
                self.name, "failed", lost.reason, lost.output, lost.timed_out or lost.signalled
            ) from None
