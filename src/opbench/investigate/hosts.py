"""The controller's end of the host processes, and a hosted case as the timing engine sees it."""

import contextlib
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from opbench.errors import UsageError
from opbench.investigate.messages import Failure, Key, Selection
from opbench.paired.process import Reply, Worker, WorkerLost
from opbench.paired.scratch import scratch_folder

Answer = TypeVar("Answer")
# For one request. A cold compile of a whole training step takes minutes.
_TIMEOUT_SECONDS = 900


class CaseFailed(Exception):
    """A case raised, or took its host down."""

    def __init__(self, key: Key, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.key, self.failure = key, failure


class Hosts:
    """Fresh processes that load the ops side by side, since importing frameworks is most of the cost."""

    def __init__(self, scratch: Path, selection: Selection, count: int) -> None:
        self.scratch = scratch
        self._selection = selection
        self._count = count
        self._workers: list[Worker] = []

    def running(self) -> list[Worker]:
        """The current hosts, or new ones once any has died or been retired."""
        if not self._workers or not all(worker.alive for worker in self._workers):
            self.retire()
            command = [sys.executable, "-P", "-m", "opbench.investigate.host"]
            for _ in range(self._count):
                seed = random.randrange(2**32)
                self._workers.append(Worker(command, Path.cwd(), self.scratch, seed, _TIMEOUT_SECONDS))
                self._workers[-1].send(seed=seed, selection=msgspec.to_builtins(self._selection))
            for worker in self._workers:
                _answer(worker)
        return self._workers

    def query(self, verb: str, kind: type[Answer]) -> Answer:
        """Asks about the suite as a whole. Every host is asked, so that they import in parallel."""
        workers = self.running()
        for worker in workers:
            worker.send(verb=verb)
        answers = [_answer(worker) for worker in workers]
        return msgspec.convert(answers[0], kind)

    def retire(self) -> None:
        for worker in self._workers:
            worker.hang_up()
        while self._workers:
            self._workers.pop().stop(grace=3)


@contextlib.contextmanager
def open_hosts(selection: Selection, count: int) -> Iterator[Hosts]:
    with scratch_folder() as scratch:
        hosts = Hosts(scratch, selection, count)
        try:
            yield hosts
        finally:
            hosts.retire()


@dataclass(frozen=True)
class HostedCase:
    """An `interleave.Contender`."""

    worker: Worker
    key: Key
    single_threaded: bool = False
    rounds: int | None = None

    def send(self, **request: Any) -> None:
        self.worker.forget_output()
        self.worker.send(key=msgspec.to_builtins(self.key), **request)

    def receive(self) -> Reply:
        """Raises CaseFailed."""
        try:
            reply = self.worker.receive()
        except WorkerLost as lost:
            raise CaseFailed(self.key, Failure(lost.reason, lost.output or None)) from None
        if "failure" in reply:
            raise CaseFailed(self.key, msgspec.convert(reply["failure"], Failure))
        return reply

    def ask(self, **request: Any) -> Reply:
        self.send(**request)
        return self.receive()


def _answer(worker: Worker) -> Reply:
    try:
        reply = worker.receive()
    except WorkerLost as lost:
        last_line = lost.output.rpartition("\n")[2].strip()
        raise UsageError(
            f"loading the ops {lost.reason}{f' ({last_line})' if last_line else ''}. "
            "Look for the cause with `pytest --collect-only benchmarks`."
        ) from None
    if "failure" in reply:
        raise UsageError(reply["failure"]["reason"])
    return reply
