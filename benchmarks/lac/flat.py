"""The tuned agents' layout: all weights in one vector, and the actor's two heads as one layer.

Adam and Polyak then take a few operations in all, instead of a few for each of 14 arrays.
"""

import math
from itertools import accumulate

import numpy as np

from ..common import ACTION, HIDDEN
from ..gaussian import LOG_2, LOG_SQRT_2PI
from .problem import ACTOR_LAYERS, CRITIC_LAYERS, CRITIC_RATE, MAX_LOG_STD, MIN_LOG_STD, RATE

LAYERS = [*ACTOR_LAYERS[:2], (HIDDEN, 2 * ACTION), *CRITIC_LAYERS]
SHAPES = [*(shape for layer in LAYERS for shape in (layer, layer[1:])), (2,)]
STARTS = [0, *accumulate(map(math.prod, SHAPES))]
ACTOR, CRITIC, LOGS = slice(6), slice(6, 10), 10
NETWORK_SIZE = STARTS[LOGS]

RATES = np.full(STARTS[-1], RATE, np.float32)
RATES[STARTS[CRITIC.start] : NETWORK_SIZE] = CRITIC_RATE

# With ε reused for (u − μ) / σ, log π is this plus Σ [2 logaddexp(u, −u) − ε² / 2 − log σ].
LOG_PROB_CONSTANT = -ACTION * (LOG_SQRT_2PI + 2 * LOG_2)


def merge_heads(weights, concatenate):
    """`concatenate(arrays, axis)` is the framework's own."""
    w_mu, b_mu, w_std, b_std = weights[4:8]
    return [*weights[:4], concatenate([w_mu, w_std], 1), concatenate([b_mu, b_std], 0), *weights[8:]]


def _reshape(array, shape):
    return array.reshape(shape)


def join(arrays, concatenate, reshape=_reshape):
    return concatenate([reshape(array, (-1,)) for array in arrays], 0)


def pack(weights, concatenate, reshape=_reshape):
    return join(merge_heads(weights, concatenate), concatenate, reshape)


def unpack(vector, reshape=_reshape):
    """The arrays in a vector, or in its leading part such as the targets."""
    spans = zip(STARTS, STARTS[1:], SHAPES, strict=False)
    return [reshape(vector[start:end], shape) for start, end, shape in spans if end <= vector.shape[0]]


def as_weights(vector):
    """Undoes `pack` for a NumPy array."""
    arrays = unpack(vector)
    (w_mu, w_std), (b_mu, b_std) = (np.split(head, 2, axis=-1) for head in arrays[4:6])
    logs = arrays[LOGS] if len(arrays) > LOGS else []
    return [*arrays[:4], w_mu, b_mu, w_std, b_std, *arrays[CRITIC], *logs]


def act_on_host(actor, state, noise):
    """One action from a NumPy copy of the actor. At batch 1, a framework's dispatch is all of its time."""
    w1, b1, w2, b2, w3, b3 = actor
    head = np.maximum(np.maximum(state @ w1 + b1, 0) @ w2 + b2, 0) @ w3 + b3
    log_std = np.minimum(np.maximum(head[:, ACTION:], MIN_LOG_STD), MAX_LOG_STD)
    return np.tanh(head[:, :ACTION] + np.exp(log_std) * noise)
