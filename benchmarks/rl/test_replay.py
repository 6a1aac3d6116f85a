"""Sampling from, iterating over and filling a replay buffer. A variant is a storage and a sampler."""

from functools import partial

import numpy as np

from opbench import Op

from .buffers import BATCH, FEATURES, IMAGE, RingBuffer, TorchRLBuffer
from .replay_checks import check_batches, check_items

CAPACITY, LIST_CAPACITY, ADDED = 10_000, 4_000, 400
SAMPLERS = ("random", "without_replacement", "prioritized", "slices")


def items(rng, size):
    """Features, images, and priorities that span a factor of 100."""
    if size < BATCH:
        raise ValueError(f"a buffer of {size} items cannot give a batch: use a size of at least {BATCH}")
    images = rng.integers(0, 256, (size, *IMAGE), np.uint8)
    return rng.standard_normal((size, FEATURES)), images, 10 ** rng.uniform(-1, 1, size)


def sampler_of(variant: str) -> str:
    return variant.partition("_")[2] or "random"


def stored_in(variant: str, size: int) -> int:
    """A list storage holds an object for each item, and gets fewer of them."""
    return min(size, LIST_CAPACITY) if variant.startswith("list") else size


def check_sampling(trial):
    stored = stored_in(trial.case.variant, trial.case.size)
    trial.record(stored=stored)
    check_batches(trial.call, sampler_of(trial.case.variant), *(array[:stored] for array in trial.inputs))


def check_populated(trial):
    """Twice, since a buffer that was used again would still hold the first items."""
    check_items(on_host(trial.call().contents()), *trial.inputs[:2])
    trial.redraw()
    buffer = trial.call()
    check_items(on_host(buffer.contents()), *trial.inputs[:2])
    devices = {"gpu" if getattr(array, "is_cuda", False) else "cpu" for array in buffer.contents()}
    assert devices == {trial.case.device}, f"the items are not stored on the {trial.case.device}"

    def sample():
        batch = buffer.sample()
        return dict(zip(batch, on_host(batch.values()), strict=True))

    check_batches(sample, sampler_of(trial.case.variant), *trial.inputs)


def on_host(arrays) -> tuple:
    return tuple(array if isinstance(array, np.ndarray) else array.numpy(force=True) for array in arrays)


replay = partial(Op, inputs=items, sizes=(), dtypes="float32")
replay_sample = replay("replay_sample", check=check_sampling, full_sizes=(CAPACITY,))
replay_iterate = replay("replay_iterate", check=check_sampling, full_sizes=(CAPACITY,))
# Items arrive as an environment gives them, in NumPy, and the result is the buffer itself.
replay_populate = replay(
    "replay_populate", check=check_populated, full_sizes=(ADDED,), host_inputs=True, host_output=True
)


def implement(framework: str, variant: str, new_buffer, **options) -> None:
    """`new_buffer(capacity, device)` makes an empty one."""
    options |= {"variant": variant, "modes": "eager"}

    def filled(arrays, device, cleanup):
        stored = stored_in(variant, len(arrays[0]))
        buffer = new_buffer(stored, device)
        cleanup.callback(buffer.close)
        buffer.extend(*(array[:stored] for array in arrays))
        return buffer

    @replay_sample.implement(framework, **options)
    def _(module, features, images, priorities, *, device, cleanup):
        return filled((features, images, priorities), device, cleanup).sample

    if sampler_of(variant) == "slices":
        return

    @replay_iterate.implement(framework, **options)
    def _(module, features, images, priorities, *, device, cleanup):
        return partial(next, filled((features, images, priorities), device, cleanup).batches())

    @replay_populate.implement(framework, **options)
    def _(module, *, device, cleanup, before_each):
        capacity = stored_in(variant, CAPACITY)
        buffer = new_buffer(capacity, device)
        cleanup.callback(lambda: buffer.close())

        @before_each
        def renew():
            nonlocal buffer
            buffer.close()
            buffer = new_buffer(capacity, device)

        def populate(features, images, priorities):
            if len(features) > capacity:
                raise ValueError(f"{len(features)} items do not fit: use a size of at most {capacity}")
            buffer.extend(features, images, priorities)
            return buffer

        return populate


def ring(sampler: str):
    return lambda capacity, device: RingBuffer(capacity, sampler)


def torchrl(sampler: str, storage: str):
    return lambda capacity, device: TorchRLBuffer(capacity, sampler, storage, device)


for sampler in SAMPLERS:
    implement("numpy", "plain" if sampler == "random" else f"ring_{sampler}", ring(sampler))
    for storage in ("list", "tensor", "memmap"):
        if (storage, sampler) != ("list", "slices"):  # Slicing looks for episode ends in one stored tensor.
            devices = ("cpu", "gpu") if storage == "tensor" else "cpu"
            new_buffer = torchrl(sampler, storage)
            implement("torch", f"{storage}_{sampler}", new_buffer, devices=devices, requires="torchrl")


test_replay_sample = replay_sample.test()
test_replay_iterate = replay_iterate.test()
test_replay_populate = replay_populate.test()
