"""The agent's constants, weights and batches, which every implementation shares.

`weights` is a list: the actor's 8 arrays, the critic's 4, log α and log λ. `targets` is like its first 12.
A layer is a matrix of shape (inputs, outputs), then a bias.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..common import ACTION, HIDDEN, OBSERVATION, actor_layers

FEATURES = 128
ACTOR, CRITIC, NETWORKS, LOG_ALPHA, LOG_LAMBDA = slice(8), slice(8, 12), slice(12), 12, 13
LOG_STD_BIAS = 7
MIN_LOG_STD, MAX_LOG_STD = -20.0, 2.0

BATCH = 256
# Unless `hidden` is given, the actor and the critic have their own widths.
NETWORK_AXES = {"obs": [OBSERVATION], "act": [ACTION], "hidden": [None]}
AXES = {"batch": [BATCH], **NETWORK_AXES}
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


def critic_layers(obs, act, hidden):
    return [(obs + act, hidden), (hidden, hidden)]


def draw_networks(rng, obs=OBSERVATION, act=ACTION, hidden=None):
    return draw_layers(
        rng, actor_layers(obs, act, hidden or HIDDEN) + critic_layers(obs, act, hidden or FEATURES)
    )


def draw_weights(rng, **dims):
    return [*draw_networks(rng, **dims), np.array(math.log(0.99)), np.array(math.log(0.99))]


def draw_batch(rng, batch, obs, act):
    return Batch(
        state=rng.standard_normal((batch, obs)),
        action=rng.uniform(-1, 1, (batch, act)),
        cost=rng.exponential(1, batch),
        next_state=rng.standard_normal((batch, obs)),
        done=(rng.random(batch) < 0.1).astype(float),
        noise=rng.standard_normal((3, batch, act)),
    )
