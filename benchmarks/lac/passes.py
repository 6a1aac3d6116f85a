"""Inputs and checks for passes through the networks, in which the framework draws its own noise."""

import numpy as np

from ..common import HIDDEN, actor_layers
from ..gaussian import recover_from_squashed
from . import reference
from .problem import ACTOR, AXES, CRITIC, FEATURES, LOG_STD_BIAS, critic_layers, draw_layers, draw_networks

ACTOR_AXES, CRITIC_AXES = AXES | {"hidden": [HIDDEN]}, AXES | {"hidden": [FEATURES]}
# At batch 1 a call gives three draws, and in eager TensorFlow it takes milliseconds.
_FEWEST_DRAWS = 600


def draw_pairs(rng, batch, obs, act):
    return rng.standard_normal((batch, obs)), rng.uniform(-1, 1, (batch, act))


def networks_and_pairs(rng, batch, obs, act, hidden=None):
    return draw_networks(rng, obs, act, hidden), *draw_pairs(rng, batch, obs, act)


def critic_and_pairs(rng, batch, obs, act, hidden):
    return draw_layers(rng, critic_layers(obs, act, hidden)), *draw_pairs(rng, batch, obs, act)


def actor_and_states(log_std, rng, batch, obs, act, hidden):
    """`log_std` is repeated over the actions."""
    actor = draw_layers(rng, actor_layers(obs, act, hidden))
    actor[LOG_STD_BIAS] += np.resize(log_std, act)
    return actor, rng.standard_normal((batch, obs))


def critic_output(critic, state, action):
    return reference.lyapunov(critic, state, action)[0]


def layer_outputs(networks, state, action):
    return *reference.heads(networks[ACTOR], state), critic_output(networks[CRITIC], state, action)


def check_policy(trial, recover=recover_from_squashed):
    """Checks that u ~ N(μ(s), σ(s)), on new states in each call. `recover` finds u in an output."""

    def standardize(output, *_):
        mu, log_std = reference.heads(*trial.inputs)
        trial.redraw()
        std = np.exp(log_std)
        return (recover(output, mu, std, trial.case.dtype) - mu) / std

    trial.check_normal(standardize, fewest=_FEWEST_DRAWS)
