"""The tuned agents' layout: all weights in one vector, and the actor's two heads as one layer.

Adam and Polyak then take a few operations in all, instead of a few for each of 14 arrays.
"""

import math
from itertools import accumulate

import numpy as np

from ..gaussian import LOG_2, LOG_SQRT_2PI
from .problem import CRITIC_RATE, MAX_LOG_STD, MIN_LOG_STD, NETWORKS, RATE

ACTOR, CRITIC, LOGS = slice(6), slice(6, 10), 10

# With ε reused for (u − μ) / σ, log π is Σ [2 logaddexp(u, −u) − ε² / 2 − log σ + this].
LOG_PROB_CONSTANT = -(LOG_SQRT_2PI + 2 * LOG_2)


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


def for_columns(arrays):
    """Layers that compute W x + b, where x has a column for each sample. These are views, not copies."""
    return [array.T if array.ndim == 2 else array[:, None] for array in arrays]


class Layout:
    """Where `pack` puts the arrays of a list of weights, or of a leading part such as the actor."""

    def __init__(self, weights):
        blanks = [np.empty(tuple(array.shape), bool) for array in weights[NETWORKS]]
        self.shapes = [*(array.shape for array in merge_heads(blanks, np.concatenate)), (2,)]
        self.starts = [0, *accumulate(map(math.prod, self.shapes))]
        self.network_size = self.starts[-2]

    def rates(self):
        rates = np.full(self.starts[-1], RATE)
        rates[self.starts[CRITIC.start] : self.network_size] = CRITIC_RATE
        return rates

    def unpack(self, vector, reshape=_reshape):
        """The arrays in a vector, or in its leading part such as the targets."""
        spans = zip(self.starts, self.starts[1:], self.shapes, strict=False)
        return [reshape(vector[start:end], shape) for start, end, shape in spans if end <= vector.shape[0]]

    def as_weights(self, vector):
        """Undoes `pack` for a NumPy array."""
        arrays = self.unpack(vector)
        (w_mu, w_std), (b_mu, b_std) = (np.split(head, 2, axis=-1) for head in arrays[4:6])
        logs = arrays[LOGS] if len(arrays) > LOGS else []
        return [*arrays[:4], w_mu, b_mu, w_std, b_std, *arrays[CRITIC], *logs]


def act_on_host(actor, state, noise):
    """One action from a NumPy copy of the actor. At batch 1, a framework's dispatch is all of its time."""
    w1, b1, w2, b2, w3, b3 = actor
    head = np.maximum(np.maximum(state @ w1 + b1, 0) @ w2 + b2, 0) @ w3 + b3
    act = noise.shape[1]
    log_std = np.minimum(np.maximum(head[:, act:], MIN_LOG_STD), MAX_LOG_STD)
    return np.tanh(head[:, :act] + np.exp(log_std) * noise)
