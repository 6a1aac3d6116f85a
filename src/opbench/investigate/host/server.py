"""Answers the controller. The host speaks first, with its `pid`, once it has found the ops.

    inventory  the ops, and what works here            -> an Inventory
    plan       the cases of the selection              -> a Plan
    prepare    place, compile, check and keep `key`    -> its "facts" the first time, or "skip"
    time       time `calls` calls of `key`             -> "seconds" per call
    phases     where the timed calls of `key` went     -> "shares"
    pin        stay on `core`, or leave it             -> "pinned"
    profile    profile `key`, and write its `trace`    -> a Profile
    release    forget all but the floors and the cases of `op` and `size`

Any of them may answer "failure" instead. The host exits at the end of its input.
"""

import contextlib
import gc
import os
import time
import traceback
from pathlib import Path
from typing import Any

import msgspec
import pytest

from opbench.cases import Case, Prepared, prepare
from opbench.cases.floor import empty_call
from opbench.errors import UsageError
from opbench.frameworks.loading import loading_for_good
from opbench.investigate.host.inventory import take_inventory
from opbench.investigate.host.plan import make_plan
from opbench.investigate.host.suite import Suite, find_suite
from opbench.investigate.messages import Failure, Inventory, Key, Plan, Profile, Selection
from opbench.paired.worker.channel import Channel
from opbench.paired.worker.cpu import Pin, helper_seconds


def serve(channel: Channel, selection: Selection) -> None:
    try:
        server = _Server(find_suite(), selection)
    except UsageError as error:
        channel.send(failure=msgspec.to_builtins(_failure(error)))
        return
    channel.send(pid=os.getpid())
    with contextlib.closing(server):
        while (request := channel.receive())["verb"] != "exit":
            if "key" in request:
                request["key"] = msgspec.convert(request["key"], Key)
            try:
                reply = getattr(server, request.pop("verb"))(**request)
            except (Exception, SystemExit, pytest.fail.Exception) as error:  # an op can raise anything
                reply = {"failure": _failure(error)}
            channel.send(**msgspec.to_builtins(reply))


class _Server:
    def __init__(self, suite: Suite, selection: Selection) -> None:
        self._suite = suite
        self._selection = selection
        self._prepared: dict[Key, Prepared] = {}
        self._pin = Pin()

    def inventory(self) -> Inventory:
        return take_inventory(self._suite)

    def plan(self) -> Plan:
        return make_plan(self._suite, self._selection)

    def prepare(self, key: Key) -> dict[str, Any]:
        if key in self._prepared:
            return {}
        self._pin.move(None)  # thread pools size themselves by the cores they may use
        op = empty_call if key.op is None else self._suite.ops[key.op]
        op = op if key.stage is None else op.stages[key.stage]
        case = Case(op, key.framework, key.device, key.mode, key.variant, key.size)
        with loading_for_good() if key.op is None else contextlib.nullcontext():
            if (obstacle := case.obstacle()) and not obstacle.broken:
                return {"skip": obstacle.reason}
            try:
                self._prepared[key] = prepare(case, self._selection.threads)
            except pytest.skip.Exception as skip:
                return {"skip": str(skip)}
        return {"facts": self._prepared[key].extra_info | {"units": self._prepared[key].meter.units}}

    def time(self, key: Key, calls: int, lead_in: int) -> dict[str, float]:
        if lead_in:
            _seconds_per_call(self._prepared[key], lead_in)
        seconds = _seconds_per_call(self._prepared[key], calls)
        return {"seconds": seconds, "helper_seconds": helper_seconds(), "cpu_seconds": time.process_time()}

    def phases(self, key: Key) -> dict[str, dict[str, float]]:
        return {"shares": self._prepared[key].meter.shares()}

    def pin(self, key: Key, core: int | None) -> dict[str, bool]:
        return {"pinned": self._pin.move(core)}

    def profile(self, key: Key, calls: int, trace: str) -> Profile:
        from opbench.investigate.host.profile import profile

        return profile(self._prepared[key], calls, Path(trace))

    def release(self, op: str, size: int | str) -> dict[str, Any]:
        stale = [key for key in self._prepared if key.op is not None and (key.op, key.size) != (op, size)]
        for key in stale:
            self._prepared.pop(key).close()
        if stale:
            gc.collect()
        return {}

    def close(self) -> None:
        with contextlib.ExitStack() as everything:
            for prepared in self._prepared.values():
                everything.callback(prepared.close)


def _seconds_per_call(prepared: Prepared, calls: int) -> float:
    call, loops = prepared.call, range(calls)
    if prepared.setup is None:
        start = time.perf_counter()
        for _ in loops:
            call()
        return (time.perf_counter() - start) / calls
    total = 0.0
    for _ in loops:
        prepared.setup()
        start = time.perf_counter()
        call()
        total += time.perf_counter() - start
    return total / calls


def _failure(error: BaseException) -> Failure:
    message = " ".join(str(error).split())[:500]
    if isinstance(error, UsageError):
        return Failure(message)
    own_code = str(Path(__file__).parents[2])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(own_code) and "site-packages" not in frame.filename
    ]
    where = "".join(traceback.format_list(frames[-3:])).rstrip()
    return Failure(f"{type(error).__name__}: {message}".removesuffix(": "), where or None)
