"""Compiling for a case: apart from other cases, timed, and with proof that it took effect."""

# TorchScript reads annotations, and takes what has none for a tensor.
# mypy: allow-untyped-defs

import cProfile
import sys
import time
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from opbench.cases.checks import CheckFailed
from opbench.frameworks.base import Call, Framework, Function


class Compiler:
    """The `compile` that a factory gets. In eager mode it changes nothing."""

    def __init__(self, framework: Framework, device: str, mode: str) -> None:
        self.seconds = 0.0
        self._framework = framework
        self._mode = mode
        self._bodies: list[CodeType] = []
        if mode != "eager":
            _warm_compiler(framework, device, mode)

    def __call__(self, function: Function, **options: Any) -> Function:
        if self._mode == "eager":
            return function
        if self._mode == "script":  # It reads source, and takes a module whole.
            body = getattr(function, "forward", function)
        else:
            function = body = _with_own_code(function)
        self._bodies.append(body.__code__)
        start = time.perf_counter()
        compiled = self._framework.compile(function, self._mode, **options)
        self.seconds += time.perf_counter() - start
        return compiled

    def verify(self, call: Call) -> None:
        """Fails if a warm call runs the Python that was compiled, whichever switch or limit caused it."""
        if self._mode == "eager":
            return
        if not self._bodies:
            raise CheckFailed(f"the factory takes `compile` but never calls it, so this is not {self._mode}")
        ran: list[str] = []

        def watch(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and any(frame.f_code is body for body in self._bodies):
                ran.append(frame.f_code.co_name)

        previous: Any = sys.getprofile()
        sys.setprofile(watch)
        try:
            call()
        finally:
            if isinstance(previous, cProfile.Profile):  # Its hook is not a Python callable.
                previous.enable()
            else:
                sys.setprofile(previous)
        if ran:
            raise CheckFailed(
                f"{ran[0]} ran eagerly in mode {self._mode}: look for TORCHDYNAMO_DISABLE, PYTORCH_JIT=0, "
                "JAX_DISABLE_JIT or tf.config.run_functions_eagerly"
            )


def _with_own_code(function: Function) -> FunctionType:
    """Compilers keep their caches and recompile counts on the code object, which cases would share."""
    source: Any = function if isinstance(function, FunctionType) else lambda *args: function(*args)
    code = source.__code__.replace()
    copy = FunctionType(code, source.__globals__, source.__name__, source.__defaults__, source.__closure__)
    copy.__kwdefaults__ = source.__kwdefaults__
    copy.__dict__.update(source.__dict__)
    return copy


def _double(x):
    return x + x


@cache
def _warm_compiler(framework: Framework, device: str, mode: str) -> None:
    """Pays for the compiler's own start-up, which would land in the `first_call` of whoever came first."""
    compiled = framework.confine(framework.compile(_with_own_code(_double), mode), device)
    framework.fetch(compiled(framework.place(np.ones(4, np.float32), device)))
