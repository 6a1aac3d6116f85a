"""What opbench needs from a framework. The defaults suit a synchronous one that runs on the host."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opbench.frameworks import version

Array = NDArray[Any]
Function = Callable[..., Any]
Call = Callable[[], Any]

_ALIGNMENT = 64


class Framework(ABC):
    """Creating an adapter changes nothing; only `limit_threads` and `configure` do."""

    module: ModuleType
    immutable = False
    """Whether arrays never change, so that a call cannot reuse one for its next result."""

    @abstractmethod
    def limit_threads(self, threads: int) -> None:
        """Does nothing when it is too late. `threads` then tells."""

    @abstractmethod
    def threads(self) -> int: ...

    def configure(self) -> None:
        """Turns off TF32, silent fallbacks and the claiming of all GPU memory."""
        return

    def uses_tf32(self) -> bool:
        return False

    def has_gpu(self) -> bool:
        return False

    def gpu_name(self) -> str:
        raise NotImplementedError

    def for_device(self, device: str) -> "Framework":
        """The adapter for a case, which knows where all of its work runs."""
        return self

    def native_device(self, device: str) -> Any:
        return device

    def native_dtype(self, dtype: str) -> Any:
        return np.dtype(dtype)

    def allowing(self, dtype: str) -> AbstractContextManager[Any]:
        """Whatever setting a dtype needs, for as long as a case lives."""
        return nullcontext()

    def scope(self, device: str) -> AbstractContextManager[Any]:
        """Where the weights and keys that a factory creates go."""
        return nullcontext()

    def confine(self, function: Function, device: str) -> Function:
        """Keeps a function's ops on a device, where placing its inputs does not."""
        return function

    @abstractmethod
    def owns(self, value: object) -> bool: ...

    @abstractmethod
    def place(self, array: Array, device: str, dtype: str | None = None) -> Any:
        """A finished copy on the device, by default of the array's own dtype."""

    @abstractmethod
    def overwrite(self, tensor: Any, array: Array) -> bool:
        """Changes a tensor's values without the framework noticing. False when that is impossible."""

    def restore(self, tensor: Any, array: Array) -> None:
        """Gives a tensor back the shape and the values that `fetch` found, where it can."""
        return

    @abstractmethod
    def fetch(self, tensor: Any) -> Array:
        """The values on the host: a view, when the tensor is there already."""

    def device_of(self, tensor: Any) -> str:
        return "cpu"

    def compile(self, function: Function, mode: str, **options: Any) -> Function:
        raise NotImplementedError

    def as_one_step(self, function: Function, mode: str) -> Function:
        """Wraps the whole of what a case calls, however many compiled functions that runs."""
        return function

    def recording_code(self, mode: str) -> Sequence[CodeType]:
        """The framework's own functions that run only while a mode has yet to take effect."""
        return ()

    def waiting(self, call: Call, output: Any) -> Call:
        """A call that returns only when its work is done, given one of its outputs."""
        return call

    def is_asynchronous(self) -> bool:
        """Whether it has started on a device where a call can return before its work is done."""
        return False

    def drain(self) -> bool:
        """Waits for all its work, returned or not. Says whether there may have been any."""
        raise NotImplementedError

    def track_gradient(self, tensor: Any) -> None:
        """Makes calls on this input record what a backward pass needs."""
        return

    def gradients(self, function: Function, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]] | None:
        """The output, and the gradient of its sum for each input. None without autodiff."""
        return None

    def describe(self, device: str) -> dict[str, Any]:
        return {
            "version": version(self.module.__name__),
            "hardware": self.gpu_name() if device == "gpu" else _cpu_name(),
            "threads": self.threads(),
            "tf32": self.uses_tf32(),
        }


def dtype_name(tensor: Any) -> str:
    """As NumPy would spell it, in any framework."""
    return str(getattr(tensor.dtype, "name", tensor.dtype)).removeprefix("torch.")


def aligned_copy(array: Array, dtype: Any = None) -> Array:
    """A copy that starts on a cache line. Otherwise the allocator's luck would choose the SIMD path."""
    array = np.asarray(array, dtype)
    buffer = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    copy: Array = np.ndarray(array.shape, array.dtype, buffer, start)
    copy[...] = array
    return copy


@cache
def _cpu_name() -> str:
    # py-cpuinfo takes a second, which every worker process would pay.
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
