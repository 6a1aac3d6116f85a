"""Restoring a (steps, lanes) storage into an empty one, from a checkpoint that holds lane after lane.

Either each piece is copied out and all are stacked at the end, or it is copied straight to its place.
"""

from functools import partial

from opbench import Op

from .buffers import FEATURES, IMAGE


def checkpoint(rng, size):
    steps, lanes = map(int, size.split("x"))
    images = rng.integers(0, 256, (lanes, steps, *IMAGE), "uint8")
    return rng.standard_normal((lanes, steps, FEATURES)), images


storage_load = Op(
    "storage_load",
    inputs=checkpoint,
    reference=lambda features, images: (features.swapaxes(0, 1), images.swapaxes(0, 1)),
    tolerance=0,
    sizes=(),
    full_sizes=("100x4", "250x8"),
    dtypes="float32",
)


def each_entry(restore):
    return lambda features, images: (restore(features), restore(images))


def write_lanes(storage, saved):
    for lane, piece in enumerate(saved):
        storage[:, lane] = piece
    return storage


def restored_shape(saved) -> tuple[int, ...]:
    lanes, steps, *item = saved.shape
    return steps, lanes, *item


@storage_load.implement("numpy")
def _(np):
    return each_entry(lambda saved: np.stack([piece.copy() for piece in saved], 1))


@storage_load.implement("numpy", variant="preallocated")
def _(np):
    return each_entry(lambda saved: write_lanes(np.empty(restored_shape(saved), saved.dtype), saved))


@storage_load.implement("torch", modes="eager")
def _(torch):
    return each_entry(lambda saved: torch.stack([piece.clone() for piece in saved], 1))


@storage_load.implement("torch", variant="preallocated", modes="eager")
def _(torch):
    return each_entry(lambda saved: write_lanes(saved.new_empty(restored_shape(saved)), saved))


def stack_items(tensordict, saved, empty):
    """A lazy stack along both dimensions, so a container for each item: TorchRL's way before it changed."""
    lanes = [tensordict.lazy_stack(lane.unbind(0)) for lane in empty.unbind(1)]
    for lane, piece in zip(lanes, saved, strict=True):
        lane.update(piece.clone())
    return tensordict.lazy_stack(lanes, 1).contiguous()


def stack_lanes(tensordict, saved, empty):
    return tensordict.lazy_stack([piece.clone() for piece in saved], 1).contiguous()


def preallocated(tensordict, saved, empty):
    """The first write allocates the entries for all lanes."""
    return write_lanes(empty, saved)


def through_tensordict(restore, torch):
    import tensordict

    def load(features, images):
        lanes, steps = features.shape[:2]
        saved = tensordict.TensorDict({"features": features, "pixels": {"images": images}}, [lanes, steps])
        empty = tensordict.TensorDict(batch_size=[steps, lanes], device=features.device)
        storage = restore(tensordict, saved, empty)
        return storage["features"], storage["pixels", "images"]

    return load


for restore in (stack_items, stack_lanes, preallocated):
    variant = f"tensordict_{restore.__name__}"
    register = storage_load.implement("torch", variant=variant, modes="eager", requires="tensordict")
    register(partial(through_tensordict, restore))


test_storage_load = storage_load.test()
