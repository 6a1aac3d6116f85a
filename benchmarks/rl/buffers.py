"""Replay buffers behind one interface: a preallocated NumPy ring, and TorchRL's.

Both have `extend`, `sample`, `batches`, `contents` and `close`. A batch is a dict of arrays.
"""

import logging
import os
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import numpy as np
import pytest

BATCH = 256
FEATURES, IMAGE = 5, (3, 32, 32)
ALPHA, BETA = 1.0, 0.9
SLICES, TRAJECTORY = 8, 123


class RingBuffer:
    """The baseline: what people write when they use no library."""

    def __init__(self, capacity: int, sampler: str) -> None:
        self.features = np.empty((capacity, FEATURES), np.float32)
        self.images = np.empty((capacity, *IMAGE), np.uint8)
        self.priorities = np.empty(capacity, np.float32)
        self.capacity, self.length, self.cursor = capacity, 0, 0
        self.sampler = sampler
        self.draw = getattr(self, f"draw_{sampler}")
        self.rng = np.random.default_rng(1)
        self.unseen = np.empty(0, np.int64)

    def extend(self, features, images, priorities) -> None:
        index = (self.cursor + np.arange(len(features))) % self.capacity
        self.features[index], self.images[index] = features, images
        self.cursor = (self.cursor + len(index)) % self.capacity
        self.length = min(self.length + len(index), self.capacity)
        if self.sampler == "prioritized":
            self.priorities[index] = priorities**ALPHA
            self.cumulative = self.priorities[: self.length].cumsum(dtype=np.float64)
            self.lowest = self.priorities[: self.length].min()

    def draw_random(self):
        return self.rng.integers(self.length, size=BATCH)

    def draw_without_replacement(self):
        if len(self.unseen) < BATCH:
            self.unseen = self.rng.permutation(self.length)
        index, self.unseen = self.unseen[:BATCH], self.unseen[BATCH:]
        return index

    def draw_prioritized(self):
        return self.cumulative.searchsorted(self.rng.uniform(0, self.cumulative[-1], BATCH))

    def draw_slices(self):
        span = BATCH // SLICES
        first = TRAJECTORY * self.rng.integers((self.length - span) // TRAJECTORY + 1, size=SLICES)
        starts = first + self.rng.integers(np.minimum(TRAJECTORY, self.length - first) - span + 1)
        return (starts[:, None] + np.arange(span)).ravel()

    def sample(self) -> dict:
        index = self.draw()
        batch = {"index": index, "features": self.features[index], "images": self.images[index]}
        if self.sampler == "prioritized":
            batch["weights"] = (self.priorities[index] / self.lowest) ** -BETA
        return batch

    def batches(self):
        while True:
            yield self.sample()

    def contents(self) -> tuple:
        return self.features[: self.length], self.images[: self.length]

    def close(self) -> None:
        self.draw = None  # Its reference to the buffer would keep the arrays until the next collection.


class TorchRLBuffer:
    """A `TensorDictReplayBuffer`, whose storage is allocated by the first `extend`."""

    def __init__(self, capacity: int, sampler: str, storage: str, device) -> None:
        from tensordict import TensorDict
        from torchrl import data

        self.sampler, self.pack = sampler, TensorDict
        samplers = {
            "random": data.RandomSampler,
            # A short last batch would make some calls cheaper than others.
            "without_replacement": lambda: data.SamplerWithoutReplacement(drop_last=True),
            "slices": lambda: data.SliceSampler(num_slices=SLICES, traj_key="trajectory"),
        }
        storages = {
            "list": lambda: data.ListStorage(capacity),
            "tensor": lambda: data.LazyTensorStorage(capacity, device=device),
            "memmap": lambda: data.LazyMemmapStorage(capacity, scratch_dir=self._scratch_folder()),
        }
        if sampler == "prioritized":
            skip_without_segment_trees(device)
        with ExitStack() as self._resources:
            options = {"storage": storages[storage](), "batch_size": BATCH}
            if sampler == "prioritized":
                self.buffer = data.TensorDictPrioritizedReplayBuffer(alpha=ALPHA, beta=BETA, **options)
            else:
                self.buffer = data.TensorDictReplayBuffer(sampler=samplers[sampler](), **options)
            self._silence_allocation()
            # The storage refers back to the buffer, so both would be freed during some later timed call.
            self._resources.callback(options["storage"]._attached_entities.clear)
            self.close = self._resources.pop_all().close

    def extend(self, features, images, priorities) -> None:
        items = {"features": features, "pixels": {"images": images}}
        if self.sampler == "prioritized":
            items["td_error"] = priorities
        elif self.sampler == "slices":
            items["trajectory"] = (len(self.buffer) + np.arange(len(features))) // TRAJECTORY
        self.buffer.extend(self.pack(items, [len(features)]))

    def sample(self) -> dict:
        return self._unpack(self.buffer.sample())

    def batches(self):
        while True:
            yield from map(self._unpack, self.buffer)

    def contents(self) -> tuple:
        items = self.buffer[:]
        return items["features"], items["pixels", "images"]

    def _unpack(self, items) -> dict:
        """A list storage hands out a lazy stack, so reading the entries is part of the work."""
        batch = {"index": items["index"], "features": items["features"], "images": items["pixels", "images"]}
        if self.sampler == "prioritized":
            batch["weights"] = items["priority_weight"]
        return batch

    def _scratch_folder(self) -> str:
        """Inside the folder of the opbench command, if any, which is removed even after a kill."""
        return self._resources.enter_context(
            TemporaryDirectory(prefix="opbench-memmap-", dir=os.environ.get("OPBENCH_SCRATCH"))
        )

    def _silence_allocation(self) -> None:
        """TorchRL logs a line for each storage that it allocates, which would be printed and timed."""

        def is_warning(record: logging.LogRecord) -> bool:
            return record.levelno >= logging.WARNING

        logger = logging.getLogger("torchrl")
        logger.addFilter(is_warning)
        self._resources.callback(logger.removeFilter, is_warning)


def skip_without_segment_trees(device) -> None:
    import torch

    try:
        import torchrl._torchrl as extension
    except ImportError as error:
        cause = str(error).rpartition(".so: ")[2][:50]  # Without the path, and most of a mangled name.
        pytest.skip(
            f"prioritized buffers need TorchRL's C++ extension, which torch {torch.__version__} cannot load "
            f"({cause}…): use the torch that TorchRL was built for, as `tox -e prioritized` does"
        )
    if device.type == "cuda" and not hasattr(extension, "CudaSumSegmentTreeFp32"):
        pytest.skip(
            "prioritized buffers on a GPU need a CUDA build of TorchRL's C++ extension: "
            "install the TorchRL wheel for your CUDA version, or build it with FORCE_CUDA=1"
        )
