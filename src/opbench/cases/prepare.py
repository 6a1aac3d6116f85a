"""From a case to a callable that is placed, compiled, checked and warm."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opbench import frameworks
from opbench.cases.bench import Bench
from opbench.cases.case import Case
from opbench.cases.meter import Meter
from opbench.cases.reference import ReferenceCheck
from opbench.cases.trial import Trial
from opbench.errors import UsageError
from opbench.frameworks.base import Call
from opbench.frameworks.threads import set_thread_environment
from opbench.frameworks.trees import leaves

# TorchScript optimises on its second and third call, and CUDA graphs record on theirs.
_WARM_CALLS = 4
_WARM_SECONDS = 1.0


@dataclass(frozen=True)
class Prepared:
    call: Call
    """Does the op once, and returns when the work is finished."""
    setup: Callable[[], None] | None
    """When present, must run before each call and outside the timing."""
    extra_info: dict[str, Any]
    meter: Meter
    rough_seconds: float
    """Of one warm call with its setup."""
    check_again: Callable[[], None]
    """For after the timing. Raises AssertionError when the work has gone wrong meanwhile."""
    close: Callable[[], None]
    """Stops the case's workers and removes its files."""


def prepare(case: Case, threads: int = 1) -> Prepared:
    """Raises AssertionError when the work is wrong, and UsageError when the case cannot run here."""
    set_thread_environment(threads)
    if obstacle := case.obstacle():
        raise UsageError(obstacle.reason)
    framework = frameworks.load(case.framework, threads)
    with ExitStack() as cleanup:
        cleanup.enter_context(framework.allowing(case.dtype))
        bench = Bench(case, framework.for_device(case.device), frameworks.load("numpy", threads), cleanup)
        bench.function = framework.as_one_step(bench.function, case.mode)
        reference = ReferenceCheck(bench, case.op.reference) if case.op.reference else None
        rough_seconds = _check_and_warm(bench, reference)
        bench.compiler.verify(bench.call)
        extra_info = _extra_info(bench)
        function, arguments = bench.function, bench.arguments
        call = (lambda: function(*arguments)) if case.op.fresh_inputs else partial(function, *arguments)
        return Prepared(
            call=bench.meter.clocked(bench.waiting(call)),
            setup=bench.set_up_call if bench.before_each else None,
            extra_info=extra_info,
            meter=bench.meter,
            rough_seconds=rough_seconds,
            check_again=reference.check_after_timing if reference else lambda: None,
            close=cleanup.pop_all().close,
        )


def _extra_info(bench: Bench) -> dict[str, Any]:
    case = bench.case
    extra_info = {
        "op": case.op.name,
        "framework": case.framework,
        "device": case.device,
        "mode": case.mode,
        "variant": case.variant,
        "size": case.size,
        "dims": case.dims,
        "dtype": case.dtype,
        "first_call": bench.first_call,
        **bench.framework.describe(case.device),
    }
    if case.device == "cpu" and case.op.host_inputs != case.op.host_output:
        extra_info["transfer"] = "view" if _output_is_view(bench) else "copy"
    if bench.meter.unit:
        extra_info["unit"] = bench.meter.unit
    if bench.observed:
        extra_info["observed"] = bench.observed
    return extra_info


def warm_up(call: Call) -> float:
    """Returns the seconds of the last call."""
    deadline = time.perf_counter() + _WARM_SECONDS
    for _ in range(_WARM_CALLS):
        start = time.perf_counter()
        call()
        if (end := time.perf_counter()) > deadline:
            break
    return end - start


def _check_and_warm(bench: Bench, reference: ReferenceCheck | None) -> float:
    op = bench.case.op
    if reference:
        reference.check_first_call()
        seconds = warm_up(bench.call)
        reference.check_new_inputs()
        return seconds
    assert op.check
    op.check(Trial(bench.case, bench))
    if bench.first_call is None:
        raise UsageError(f"the check of op {op.name} never runs it: use trial.call()")
    return warm_up(bench.call)


def _output_is_view(bench: Bench) -> bool:
    outputs = [
        bench.output_owner.fetch(leaf) for leaf in leaves(bench.call()) if bench.output_owner.owns(leaf)
    ]
    inputs = [
        bench.input_owner.fetch(leaf) for leaf in leaves(bench.arguments) if bench.input_owner.owns(leaf)
    ]
    return any(np.may_share_memory(output, source) for output in outputs for source in inputs)
