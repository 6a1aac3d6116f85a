"""What the `measure` fixture does."""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opbench import frameworks
from opbench.cases.checks import compare
from opbench.cases.prepare import warm_up
from opbench.engine.worker.finishing import Finisher, Unfinishable
from opbench.frameworks.trees import leaves

# Anyone's float32 code, against a result that may have been summed in another order.
_TOLERANCE = 1e-4


def measure_finished(benchmark: Any, function: Callable[..., Any], args: Sequence[Any], expected: Any) -> Any:
    __tracebackhide__ = True
    call: Callable[[], Any] = partial(function, *args)
    started = time.perf_counter()
    output = call()
    benchmark.opbench_first_call = time.perf_counter() - started
    waiting = call
    for framework in frameworks.imported():
        waiting = framework.waiting(waiting, output)
    try:
        # The frameworks know their own arrays in plain containers, and wait for those more cheaply.
        finisher = Finisher(output, arrays=waiting is call or _holds_objects(output))
        output = finisher.finish_warily(output) if finisher else output
    except Unfinishable as why:
        warnings.warn(f"opbench timed unfinished work: the call returns {why}", stacklevel=3)
        finisher = Finisher(None)
    if finisher:
        benchmark.extra_info["finished"] = ", ".join(sorted(finisher.kinds))
        waiting = _finishing(waiting, finisher)
    if expected is not None:
        compare(call() if "iterator" in finisher.kinds else output, expected, _TOLERANCE)
    warm_up(waiting)
    if waiting is call:
        return benchmark(function, *args)
    result = benchmark(waiting)
    return call() if "iterator" in finisher.kinds else result  # not one that has been used up


def _finishing(call: Callable[[], Any], finisher: Finisher) -> Callable[[], Any]:
    def finished() -> Any:
        return finisher.finish(call())

    if finisher.is_async:
        finished.opbench_unawaited = call  # type: ignore[attr-defined]
    return finished


def _holds_objects(output: Any) -> bool:
    owners = frameworks.imported()
    return any(
        (hasattr(leaf, "__dict__") or hasattr(leaf, "__slots__"))
        and not any(each.owns(leaf) for each in owners)
        for leaf in leaves(output)
    )
