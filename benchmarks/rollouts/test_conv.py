"""Four bias-free 3×3 convolutions (32 channels, stride 2, padding 1, tanh) and a head: alone, and in Coinrun.

Each network takes uint8 frames, channels first, and returns the actions and their probabilities.
"""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .environments import BUTTONS, FRAME, Procgen
from .policy import Policy

CHANNELS = 32
LAYERS = 4
FINAL_SIDE = FRAME[1] >> LAYERS
FEATURES = CHANNELS * FINAL_SIDE**2
BORDER = ((0, 0), (0, 0), (1, 1), (1, 1))


def draw_weights(rng, task):
    """Kernels as (out, in, height, width), then the head."""
    depths = [FRAME[0], *[CHANNELS] * (LAYERS - 1)]
    kernels = [rng.normal(0, (9 * depth) ** -0.5, (CHANNELS, depth, 3, 3)) for depth in depths]
    return [*kernels, rng.normal(0, FEATURES**-0.5, (FEATURES, BUTTONS))]


def reference(weights, frames):
    *kernels, head = weights
    x = frames / 255
    for kernel in kernels:
        windows = sliding_window_view(np.pad(x, BORDER), (3, 3), axis=(2, 3))[:, :, ::2, ::2]
        x = np.tanh(np.einsum("nchwij,ocij->nohw", windows, kernel, optimize=True))
    odds = np.exp(x.reshape(-1, FEATURES) @ head)
    return odds.argmax(1), odds / odds.sum(1, keepdims=True)


conv = Policy(
    "conv",
    tasks=["Coinrun"],
    environment=Procgen,
    weights=draw_weights,
    observation=lambda rng, task: rng.integers(256, size=(1, *FRAME), dtype=np.uint8),
    reference=reference,
    check_every=10,  # The reference for all frames would cost more than the rollout.
)


def by_patches(np, x, kernel):
    """The convolution as one matrix product, with the same arithmetic as the other frameworks'."""
    batch, _, side, _ = x.shape
    padded = np.pad(x, BORDER, mode="constant")
    shifts = [padded[:, :, None, i : i + side : 2, j : j + side : 2] for i in range(3) for j in range(3)]
    patches = np.reshape(np.concatenate(shifts, axis=2), (batch, -1, (side // 2) ** 2))
    product = np.matmul(np.reshape(kernel, (CHANNELS, -1)), patches)
    return np.reshape(product, (batch, CHANNELS, side // 2, side // 2))


def numpy_network(np, convolve, weights, frames):
    *kernels, head = weights
    x = frames.astype(np.float32) / 255
    for kernel in kernels:
        x = np.tanh(convolve(np, x, kernel))
    logits = np.matmul(np.reshape(x, (-1, FEATURES)), head)
    odds = np.exp(logits - np.max(logits, axis=1, keepdims=True))
    probabilities = odds / np.sum(odds, axis=1, keepdims=True)
    return np.argmax(probabilities, axis=1), probabilities


@conv.implement("numpy")
def _(np, weights, compile):
    return partial(numpy_network, np, by_patches, weights)


@conv.implement("autograd")
def _(autograd, weights, compile):
    return partial(numpy_network, autograd.numpy, by_patches, weights)


@conv.implement("autograd", variant="convolve", rollout=False)  # A rollout would take most of a minute.
def _(autograd, weights, compile):
    from autograd.scipy.signal import convolve

    def without_stride(np, x, kernel):
        """Autograd's own convolution has no stride, so three quarters of its work are dropped."""
        padded, flipped = np.pad(x, BORDER, mode="constant"), kernel[:, :, ::-1, ::-1]
        dense = convolve(padded, flipped, axes=([2, 3], [2, 3]), dot_axes=([1], [1]), mode="valid")
        return dense[:, :, ::2, ::2]

    return partial(numpy_network, autograd.numpy, without_stride, weights)


@conv.implement("torch")
def torch_network(torch, weights, compile):
    *kernels, head = weights

    def forward(frames):
        x = frames.float() / 255
        for kernel in kernels:
            x = torch.tanh(torch.nn.functional.conv2d(x, kernel, stride=2, padding=1))
        probabilities = torch.softmax(x.flatten(1) @ head, 1)
        return probabilities.argmax(1), probabilities

    return compile(forward)


@conv.implement("torch", variant="cudnn_benchmark", modes="eager", devices="gpu")
def with_cudnn_benchmark(torch, weights, compile):
    network, cudnn = torch_network(torch, weights, compile), torch.backends.cudnn

    def forward(frames):
        # The switch is global, and other cases run between this one's calls.
        before, cudnn.benchmark = cudnn.benchmark, True
        try:
            return network(frames)
        finally:
            cudnn.benchmark = before

    return forward


@conv.implement("tensorflow")
def _(tf, weights, compile):
    # TensorFlow's own layout is channels last, so the weights are rearranged once.
    kernels = [tf.transpose(kernel, (2, 3, 1, 0)) for kernel in weights[:-1]]
    by_channel = tf.reshape(weights[-1], (CHANNELS, -1, BUTTONS))
    head = tf.reshape(tf.transpose(by_channel, (1, 0, 2)), (FEATURES, BUTTONS))
    padding = [[0, 0], [1, 1], [1, 1], [0, 0]]  # "SAME" would pad only the bottom and the right.

    def forward(frames):
        x = tf.transpose(tf.cast(frames, tf.float32) / 255, (0, 2, 3, 1))
        for kernel in kernels:
            x = tf.tanh(tf.nn.conv2d(x, kernel, strides=2, padding=padding))
        probabilities = tf.nn.softmax(tf.reshape(x, (-1, FEATURES)) @ head)
        return tf.argmax(probabilities, 1), probabilities

    return compile(forward)


@conv.implement("jax")
def _(jax, weights, compile):
    jnp = jax.numpy

    def forward(weights, frames):
        *kernels, head = weights
        x = jnp.asarray(frames).astype(jnp.float32) / 255
        for kernel in kernels:
            x = jnp.tanh(jax.lax.conv_general_dilated(x, kernel, (2, 2), BORDER[2:]))
        probabilities = jax.nn.softmax(x.reshape(-1, FEATURES) @ head)
        return probabilities.argmax(1), probabilities

    return partial(compile(forward), weights)


test_conv_policy = conv.alone.test()
test_conv_rollout = conv.rollout.test()
