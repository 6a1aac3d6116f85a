"""Inputs and checks for passes through the networks, in which the framework draws its own noise."""

import numpy as np

from ..common import ACTION, OBSERVATION
from ..gaussian import check_standard_normal, recover_from_squashed
from . import reference
from .problem import ACTOR, ACTOR_LAYERS, CRITIC, CRITIC_LAYERS, LOG_STD_BIAS, draw_layers, draw_networks

# At batch 1 a call gives three draws, and in eager TensorFlow it takes milliseconds.
_MIN_DRAWS = 600


def draw_states(rng, size):
    return rng.standard_normal((size, OBSERVATION))


def draw_actions(rng, size):
    return rng.uniform(-1, 1, (size, ACTION))


def networks_and_pairs(rng, size):
    return draw_networks(rng), draw_states(rng, size), draw_actions(rng, size)


def critic_and_pairs(rng, size):
    return draw_layers(rng, CRITIC_LAYERS), draw_states(rng, size), draw_actions(rng, size)


def actor_and_states(log_std, rng, size):
    actor = draw_layers(rng, ACTOR_LAYERS)
    actor[LOG_STD_BIAS] += log_std
    return actor, draw_states(rng, size)


def critic_output(critic, state, action):
    return reference.lyapunov(critic, state, action)[0]


def layer_outputs(networks, state, action):
    return *reference.heads(networks[ACTOR], state), critic_output(networks[CRITIC], state, action)


def check_policy(trial, recover=recover_from_squashed):
    """Checks that u ~ N(μ(s), σ(s)), on new states in each call. `recover` finds u in an output."""
    draws = []
    while len(draws) < 3 or len(draws) * draws[0].size < _MIN_DRAWS:
        mu, log_std = reference.heads(*trial.inputs)
        std = np.exp(log_std)
        draws.append((recover(trial.call(), mu, std) - mu) / std)
        trial.redraw()
    check_standard_normal(np.array(draws))
