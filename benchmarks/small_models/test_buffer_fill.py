"""Items written one at a time: into a tensor (`plain`), or into a NumPy array that is converted once."""

import numpy as np

from opbench import Op

from ..common import OBSERVATION

ITEMS = 100
SHAPES = {"scalar": (ITEMS,), "vector": (ITEMS, OBSERVATION)}


def shape_and_items(rng, size):
    """As an environment gives them: rewards are Python floats, and observations are arrays."""
    values = rng.standard_normal(SHAPES[size], np.float32)
    return values.shape, values.tolist() if size == "scalar" else list(values)


buffer_fill = Op(
    "buffer_fill",
    inputs=shape_and_items,
    reference=lambda shape, items: np.array(items),
    tolerance=0,
    host_inputs=True,
    sizes=("scalar",),
    full_sizes=("vector",),
    dtypes="float32",
)


def filling(buffer: np.ndarray):
    def fill(items):
        for index, item in enumerate(items):
            buffer[index] = item
        return buffer

    return fill


def converting_once(shape, convert):
    fill = filling(np.zeros(shape, np.float32))
    return lambda items: convert(fill(items))


@buffer_fill.implement("numpy")
def _(np, shape):
    return filling(np.zeros(shape, np.float32))


@buffer_fill.implement("torch", modes="eager")
def _(torch, shape, *, device):
    buffer = torch.zeros(shape, device=device)

    def fill_with_arrays(items):
        for index, item in enumerate(items):
            buffer[index] = torch.from_numpy(item)  # A tensor takes a float, but not an array.
        return buffer

    return filling(buffer) if len(shape) == 1 else fill_with_arrays


@buffer_fill.implement("torch", variant="copy", modes="eager")
def _(torch, shape, *, device):
    return converting_once(shape, lambda array: torch.tensor(array, device=device))


@buffer_fill.implement("torch", variant="zero_copy", modes="eager", devices="cpu")
def _(torch, shape):
    return converting_once(shape, torch.from_numpy)


@buffer_fill.implement("torch", variant="pinned", modes="eager", devices="gpu")
def _(torch, shape, *, device):
    pinned = torch.zeros(shape, pin_memory=True)
    fill = filling(pinned.numpy())

    def fill_and_send(items):
        fill(items)
        return pinned.to(device, non_blocking=True)

    return fill_and_send


@buffer_fill.implement("tensorflow", modes="eager")
def _(tf, shape):
    buffer = tf.Variable(tf.zeros(shape))

    def fill(items):
        for index, item in enumerate(items):
            buffer[index].assign(item)
        return buffer.read_value()

    return fill


@buffer_fill.implement("tensorflow", variant="copy", modes="eager", devices="cpu")
def _(tf, shape):
    return converting_once(shape, tf.constant)


@buffer_fill.implement("tensorflow", variant="copy", modes="eager", devices="gpu")
def _(tf, shape):
    return converting_once(shape, tf.identity)  # Converting alone may leave the tensor in host memory.


@buffer_fill.implement("jax", modes="eager")
def _(jax, shape):
    empty = jax.numpy.zeros(shape)

    def fill(items):
        buffer = empty
        for index, item in enumerate(items):
            buffer = buffer.at[index].set(item)
        return buffer

    return fill


@buffer_fill.implement("jax", variant="copy", modes="eager")
def _(jax, shape):
    return converting_once(shape, jax.numpy.array)


test_buffer_fill = buffer_fill.test()
