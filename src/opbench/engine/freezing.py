"""Keeps a waiting worker's threads and children from competing with the one that is being timed."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import psutil

from opbench.engine.process import Reply, Worker
from opbench.engine.seat import Contender


class _TimeSlice(Protocol):
    def __call__(self, contender: Contender, calls: int, lead_in: int = 0, batches: int = 1) -> Reply: ...


@contextlib.contextmanager
def one_at_a_time(contenders: Sequence[Contender], *, suspend: bool) -> Iterator[_TimeSlice]:
    """Gives a way to time a slice. With `suspend`, the other workers are frozen meanwhile."""
    families = {each.seat.worker: each.seat.worker.family() for each in contenders} if suspend else {}

    def let_run(workers: Sequence[Worker]) -> None:
        for worker, family in sorted(families.items(), key=lambda entry: entry[0] in workers):
            for process in family:
                with contextlib.suppress(psutil.Error):
                    if worker in workers and process in frozen:
                        frozen.remove(process)
                        process.resume()
                    elif worker not in workers and process not in frozen:
                        frozen.add(process)
                        process.suspend()

    def time_slice(contender: Contender, calls: int, lead_in: int = 0, batches: int = 1) -> Reply:
        let_run([contender.seat.worker])
        return contender.ask("time", options={"calls": calls, "lead_in": lead_in, "batches": batches})

    frozen: set[psutil.Process] = set()
    try:
        yield time_slice
    finally:
        let_run(list(families))
