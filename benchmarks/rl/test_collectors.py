"""TorchRL's collectors under a random policy: states come from cheetah-run, and pixels from Pong."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import pytest

from opbench import Op

from . import workers
from .frames import by_environment, check_cheetah, check_continuity, check_pong, cheetah, evidence, pong

FRAMES_PER_BATCH, BATCHES, WORKERS = 100, 6, 2
ENVIRONMENTS = {"states": cheetah, "pixels": pong}
_PATIENCE_SECONDS = 60


def observed(rng, kind):
    if kind not in ENVIRONMENTS:
        raise ValueError(f"collector has no size {kind}; use states or pixels")
    return (kind,)


def check_batches(trial):
    """Trajectories must carry on from one call into the next, so no frame is made between calls and lost."""
    batches = []
    for _ in range(2):
        collected = trial.call()
        sizes = [batch["done"].size for batch in collected]
        assert sizes == [FRAMES_PER_BATCH] * BATCHES, f"the batches hold {sizes} frames"
        batches += collected
    pieces = [piece for batch in batches for piece in by_environment(batch)]
    frames = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    trajectories = [
        {name: array[frames["trajectory"] == number] for name, array in frames.items()}
        for number in np.unique(frames["trajectory"])
    ]
    environments = 1 if trial.case.variant == "single" else WORKERS
    assert len(trajectories) >= environments, "a worker delivered nothing"
    assert sum(not each["done"][-1] for each in trajectories) <= environments, "a trajectory broke off"
    for trajectory in trajectories:
        assert not trajectory["done"][:-1].any(), "a trajectory goes on after its end"
        check_continuity(trajectory)
    if trial.case.size == "states":
        check_cheetah(frames)
    else:
        for trajectory in trajectories:
            check_pong(trajectory)


collector = Op(
    "collector",
    inputs=observed,
    check=check_batches,
    sizes=(),
    full_sizes=tuple(ENVIRONMENTS),
    dtypes="float32",
)


def collecting(open_collector: Callable):
    """`open_collector` returns a function that yields one call's batches."""

    def factory(torch, kind, *, cleanup, meter):
        make = ENVIRONMENTS[kind]()
        from torchrl import collectors

        batches = open_collector(collectors, make, cleanup)
        torch.manual_seed(0)  # for the actions that this process draws
        meter.count(BATCHES * FRAMES_PER_BATCH, "frame")
        return lambda: [
            evidence(batch) | {"trajectory": batch["collector", "traj_ids"].clone()} for batch in batches()
        ]

    return factory


def single(collectors, make, cleanup):
    source = collectors.Collector(make, frames_per_batch=FRAMES_PER_BATCH)
    cleanup.callback(source.shutdown)
    source.set_seed(0)
    return partial(islice, iter(source), BATCHES)


def synchronous(collectors, make, cleanup):
    return partial(islice, iter(with_workers(collectors.MultiSyncCollector, make, cleanup)), BATCHES)


def asynchronous(collectors, make, cleanup):
    return partial(from_rest_to_rest, with_workers(collectors.MultiAsyncCollector, make, cleanup))


def with_workers(kind: type, make: Callable, cleanup):
    start = partial(kind, [make] * WORKERS, frames_per_batch=FRAMES_PER_BATCH)
    source = cleanup.enter_context(workers.running(start, kind.shutdown))
    source.set_seed(0)  # Forked workers would otherwise all draw the same actions.
    return source


def from_rest_to_rest(source) -> Iterator:
    """Yields batches that are all begun and finished meanwhile, and leaves the workers idle.

    A new iterator orders a batch from each worker, and another for each that it yields. Left at that, the
    last orders would be filled during someone else's timing, and come free in the next call. TorchRL
    has no public way to take a batch without ordering one.
    """
    yield from islice(source.iterator(), BATCHES - WORKERS)
    for _ in range(WORKERS):
        _, _, batch = source._get_from_queue(timeout=_PATIENCE_SECONDS)
        yield batch


for variant, opening in {"single": single, "sync": synchronous, "async": asynchronous}.items():
    requires = ("torchrl", "dm_control", "ale_py", "gymnasium")
    collector.implement("torch", variant=variant, modes="eager", devices="cpu", requires=requires)(
        collecting(opening)
    )


@pytest.fixture(scope="module", autouse=True)
def _one_fork_server():
    """Starting one takes longer than any of these cases."""
    with workers.fork_server():
        yield


test_collector = collector.test()
