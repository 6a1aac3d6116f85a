"""The agent's constants, weights and batches, which every implementation shares.

`weights` is a list: the actor's 8 arrays, the critic's 4, log α and log λ. `targets` is like its first 12.
A layer is a matrix of shape (inputs, outputs), then a bias.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..common import ACTION, ACTOR_LAYERS, OBSERVATION

FEATURES = 128
CRITIC_LAYERS = [(OBSERVATION + ACTION, FEATURES), (FEATURES, FEATURES)]
ACTOR, CRITIC, NETWORKS, LOG_ALPHA, LOG_LAMBDA = slice(8), slice(8, 12), slice(12), 12, 13
LOG_STD_BIAS = 7
MIN_LOG_STD, MAX_LOG_STD = -20.0, 2.0

BATCH = 256
TAU, DISCOUNT, COST_WEIGHT, TARGET_ENTROPY = 0.005, 0.9, 0.2, -3.0
RATE, CRITIC_RATE = 1e-4, 3e-4

# There is an optimiser for each loss: the actor's, the critic's, α's and λ's, always in this order.
GROUPS = (ACTOR, CRITIC, slice(12, 13), slice(13, 14))
RATES = (RATE, CRITIC_RATE, RATE, RATE)


class Batch(NamedTuple):
    state: Any
    action: Any
    cost: Any
    next_state: Any
    done: Any
    noise: Any
    """ε for π_target(s′), π(s′) and π(s). It is an input, so that all frameworks make the same update."""


def draw_layers(rng, layers):
    """As torch initialises them."""
    return [rng.uniform(-1, 1, shape) / math.sqrt(n) for n, m in layers for shape in [(n, m), (m,)]]


def draw_networks(rng):
    return draw_layers(rng, ACTOR_LAYERS + CRITIC_LAYERS)


def draw_weights(rng):
    return [*draw_networks(rng), np.array(math.log(0.99)), np.array(math.log(0.99))]


def draw_batch(rng, size):
    return Batch(
        state=rng.standard_normal((size, OBSERVATION)),
        action=rng.uniform(-1, 1, (size, ACTION)),
        cost=rng.exponential(1, size),
        next_state=rng.standard_normal((size, OBSERVATION)),
        done=(rng.random(size) < 0.1).astype(float),
        noise=rng.standard_normal((3, size, ACTION)),
    )
