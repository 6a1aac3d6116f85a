"""Opens and closes cases, and answers two more requests: `lineup` and `listing`."""

import contextlib
import gc
import os
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from opbench.cases import Case, Prepared, prepare
from opbench.cases.floor import empty_call
from opbench.engine.failures import failure_from
from opbench.engine.op_worker.finding import Shelf, find_ops
from opbench.engine.op_worker.listing import make_listing
from opbench.engine.op_worker.messages import Key, Selection
from opbench.engine.op_worker.selecting import make_lineup
from opbench.engine.worker.server import Server
from opbench.engine.worker.timing import Subject
from opbench.errors import UsageError
from opbench.frameworks.loading import loading_for_good
from opbench.profiling.profile import profile


def serve_ops(server: Server, job: dict[str, Any]) -> None:
    try:
        ops = _Ops(server, find_ops(job), msgspec.convert(job["selection"], Selection))
    except UsageError as error:
        server.send(refusal=str(error))
        return
    server.probes["profile"] = partial(profile, folder=Path(job["scratch"]))
    server.probes["lines"] = _examine
    server.send(pid=os.getpid(), catalog={})
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(ops.close_all)
        while True:
            try:
                request = server.next_request()
                if request["verb"] == "exit":
                    return
                getattr(ops, request.pop("verb"))(**request)
            except pytest.skip.Exception as skip:
                server.send(failure={"outcome": "skipped", "reason": str(skip)})
            except (Exception, SystemExit, pytest.fail.Exception) as error:  # an op can raise anything
                server.send(failure=asdict(failure_from(error)))


class _Ops:
    def __init__(self, server: Server, shelf: Shelf, selection: Selection) -> None:
        self._server, self._shelf, self._selection = server, shelf, selection
        self._prepared: dict[str, Prepared] = {}

    def listing(self) -> None:
        self._server.send(found=msgspec.to_builtins(make_listing(self._shelf)))

    def lineup(self) -> None:
        self._server.send(found=msgspec.to_builtins(make_lineup(self._shelf, self._selection)))

    def open(self, benchmark: str, **only_for_tests: Any) -> None:
        if benchmark not in self._prepared:
            self._prepared[benchmark] = self._prepare(Key.of(benchmark))
        prepared = self._prepared[benchmark]
        facts = prepared.extra_info | {"units": prepared.meter.units}
        self._server.offer(benchmark, Subject(prepared.call, setup=prepared.setup, facts=facts))

    def close(self, benchmark: str) -> None:
        phases = self._prepared[benchmark].meter.shares()
        del self._server.subjects[benchmark]
        if Key.of(benchmark).op is not None:  # the next race needs the same floors
            self._check_and_close(self._prepared.pop(benchmark))
        if not self._server.subjects:
            gc.collect()
        self._server.send(facts={"phases": phases})

    @staticmethod
    def _check_and_close(prepared: Prepared) -> None:
        with contextlib.closing(prepared):
            prepared.check_again()

    def close_all(self) -> None:
        with contextlib.ExitStack() as everything:
            for prepared in self._prepared.values():
                everything.callback(prepared.close)

    def _prepare(self, key: Key) -> Prepared:
        op = empty_call if key.op is None else self._shelf.get(key.op)
        assert op
        op = op if key.stage is None else op.stages[key.stage]
        op = op if key.bound is None else op.bounds[key.bound]
        case = Case(op, key.framework, key.device, key.mode, key.variant, key.size, key.changes, key.dtype)
        with loading_for_good() if key.op is None else contextlib.nullcontext():
            if (obstacle := case.obstacle()) and not obstacle.broken:
                pytest.skip(obstacle.reason)
            return prepare(case, self._selection.threads)


def _examine(subject: Subject, seconds: float) -> Any:
    from opbench.engine.examining import examine  # imports SciPy, which `run` can do without

    return msgspec.to_builtins(examine(subject, subject.function, seconds))
