"""PyTorch: synchronous on the CPU, asynchronous on CUDA."""

import warnings
from collections.abc import Sequence
from functools import cache
from types import CodeType
from typing import Any

import torch

from opbench.frameworks import cuda_graphs
from opbench.frameworks.base import Array, Call, Framework, Function, aligned_copy
from opbench.frameworks.loading import loading_for_good
from opbench.frameworks.trees import leaves


class Adapter(Framework):
    module = torch

    def __init__(self, device: str | None = None) -> None:
        self._device = device

    def limit_threads(self, threads: int) -> None:
        torch.set_num_threads(threads)

    def threads(self) -> int:
        return int(torch.get_num_threads())

    def configure(self) -> None:
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False

    def uses_tf32(self) -> bool:
        return bool(torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)

    def has_gpu(self) -> bool:
        return bool(torch.cuda.is_available())

    def gpu_name(self) -> str:
        return str(torch.cuda.get_device_name())

    def for_device(self, device: str) -> Framework:
        return _for_device(device)

    def native_device(self, device: str) -> Any:
        return torch.device("cuda" if device == "gpu" else "cpu")

    def native_dtype(self, dtype: str) -> Any:
        return getattr(torch, dtype)

    def owns(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def place(self, array: Array, device: str, dtype: str | None = None) -> Any:
        tensor = torch.from_numpy(aligned_copy(array))
        return tensor.to(self.native_device(device), dtype and self.native_dtype(dtype), copy=True)

    def overwrite(self, tensor: Any, array: Array) -> bool:
        tensor.data.copy_(torch.from_numpy(aligned_copy(array)))
        return True

    def restore(self, tensor: Any, array: Array) -> None:
        values = torch.from_numpy(array)
        if tensor.shape == values.shape:
            tensor.data.copy_(values)
        else:
            tensor.data = values.to(tensor, copy=True)

    def fetch(self, tensor: Any) -> Array:
        if tensor.dtype == torch.bfloat16:  # NumPy lacks it, and float16 has too small a range.
            tensor = tensor.float()
        array: Array = tensor.numpy(force=True)
        return array

    def device_of(self, tensor: Any) -> str:
        return "gpu" if tensor.is_cuda else str(tensor.device.type)

    def compile(self, function: Function, mode: str, **options: Any) -> Function:
        if mode == "script":
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*torch.jit.script.*")  # Deprecated, and still in use.
                scripted: Function = torch.jit.script(function, **options)
            return scripted
        _start_dynamo()
        # Without fullgraph, whatever dynamo cannot compile runs eagerly and silently.
        options = {"fullgraph": True, "dynamic": False, **options}
        options = cuda_graphs.with_cuda_graphs(options) if mode == "cudagraph" else options
        compiled: Function = torch.compile(function, **options)
        return compiled

    def as_one_step(self, function: Function, mode: str) -> Function:
        return cuda_graphs.as_one_step(function) if mode == "cudagraph" else function

    def recording_code(self, mode: str) -> Sequence[CodeType]:
        return cuda_graphs.recording_code() if mode == "cudagraph" else ()

    def waiting(self, call: Call, output: Any) -> Call:
        devices = {leaf.device for leaf in leaves(output) if self.owns(leaf)}
        # A call may launch kernels whose results it does not return. Only a case says where it runs.
        may_launch = self._device == "gpu" if self._device else not devices and torch.cuda.is_initialized()
        if may_launch and not any(device.type == "cuda" for device in devices):
            devices.add(self.native_device("gpu"))
        accelerators = [device for device in devices if device.type not in ("cpu", "meta")]
        if not accelerators:
            return call  # Synchronising would even raise, on a CPU build.
        synchronize = torch.accelerator.synchronize

        def synchronized() -> Any:
            result = call()
            for device in accelerators:
                synchronize(device)
            return result

        return synchronized

    def is_asynchronous(self) -> bool:
        return bool(torch.cuda.is_initialized())

    def drain(self) -> bool:
        is_idle = torch.cuda.current_stream().query()
        if not is_idle:
            torch.cuda.synchronize()
        return not is_idle

    def track_gradient(self, tensor: Any) -> None:
        tensor.requires_grad_(tensor.is_floating_point())

    def gradients(self, function: Function, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        output = function(*inputs)
        if not output.requires_grad:
            return output, [torch.zeros_like(tensor) for tensor in inputs]
        return output, torch.autograd.grad(output.sum(), inputs, materialize_grads=True)


_for_device = cache(Adapter)


class _UnlessCompiling:
    def __bool__(self) -> bool:
        return not torch.compiler.is_compiling()


@cache
def _start_dynamo() -> None:
    distribution = torch.distributions.Distribution
    validated = distribution._validate_args
    with warnings.catch_warnings(), loading_for_good():
        warnings.filterwarnings("ignore", ".*torch.jit.script_method.*")  # From inductor's own imports.
        torch.compile(lambda: None)
    # That turned off the validation of distributions for the whole process, since dynamo cannot trace
    # it. Eager cases would get faster whenever a compiled one ran first, so give it back to them.
    if validated:
        distribution._validate_args = _UnlessCompiling()
    # Frames behind a graph break, such as an optimiser's step, are shared between cases.
    torch._dynamo.config.recompile_limit = 64
    torch._dynamo.config.fail_on_recompile_limit_hit = True
