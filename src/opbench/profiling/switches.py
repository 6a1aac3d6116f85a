"""Contexts that try a remedy without editing the code, and then put everything back."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from opbench.frameworks.base import Array

Switch = Callable[[], AbstractContextManager[Any]]


@contextmanager
def no_validation() -> Iterator[None]:
    distribution = sys.modules["torch"].distributions.Distribution
    before = distribution._validate_args
    # A property also overrules the distributions that ask for validation themselves.
    distribution._validate_args = property(lambda _: False, lambda *_: None)
    try:
        yield
    finally:
        distribution._validate_args = before


@contextmanager
def faster_optimizers() -> Iterator[None]:
    """Reaches every optimiser that takes a step, even one that the call creates."""
    settings: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}

    def before_step(optimizer: Any, *_: Any) -> None:
        for group in optimizer.param_groups:
            if id(group) not in settings and "foreach" in group and not group.get("fused"):
                settings[id(group)] = (
                    group,
                    {name: group[name] for name in ("foreach", "fused") if name in group},
                )
                if "fused" not in inspect.signature(type(optimizer)).parameters:
                    group["foreach"] = True
                elif all(parameter.is_cpu for parameter in group["params"]):
                    group.update(fused=True, foreach=False)
                else:
                    raise NotImplementedError("on a GPU, a fused optimiser keeps its state elsewhere")

    hook = sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(before_step)
    try:
        yield
    finally:
        hook.remove()
        for group, before in settings.values():
            group.update(before)


def denormal_mask(array: Array) -> Array:
    magnitudes = np.abs(array)
    mask: Array = (magnitudes > 0) & (magnitudes < np.finfo(array.dtype).tiny)
    return mask


def no_denormals(arrays: Sequence[Array], by_torch: bool) -> Switch:
    """`arrays` get their denormals back each time. Otherwise the plain calls would gain as well."""
    masks = [(array, denormal_mask(array)) for array in arrays if array.flags.writeable]
    saved = [(array, mask, array[mask]) for array, mask in masks]

    def put_back() -> None:
        for array, mask, values in saved:
            array[mask] = np.where(array[mask] == 0, values, array[mask])

    @contextmanager
    def switch() -> Iterator[None]:
        with ExitStack() as undo:
            undo.callback(put_back)
            for array, _ in masks:  # Some kernels ignore the processor's setting.
                array[denormal_mask(array)] = 0
            if by_torch:
                flush = sys.modules["torch"].set_flush_denormal
                undo.callback(flush, sys.float_info.min / 2 == 0)
                flush(True)
            yield

    return switch


def fewer_threads(threads: int) -> Switch:
    blas = ThreadpoolController().select(user_api="blas")

    @contextmanager
    def switch() -> Iterator[None]:
        with ExitStack() as undo:
            if torch := sys.modules.get("torch"):
                undo.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(threads)
            undo.enter_context(blas.limit(limits=threads))
            yield

    return switch
