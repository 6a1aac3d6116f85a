"""The agent as most people write it in JAX: pure functions over lists of arrays, and optax."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import stop_gradient

from ..gaussian import LOG_2
from .problem import (
    ACTOR,
    COST_WEIGHT,
    CRITIC,
    DISCOUNT,
    GROUPS,
    LOG_ALPHA,
    MAX_LOG_STD,
    MIN_LOG_STD,
    NETWORKS,
    RATES,
    TARGET_ENTROPY,
    TAU,
)

OPTIMIZERS = [optax.adam(rate) for rate in RATES]


class State(NamedTuple):
    weights: Any
    targets: Any
    moments: Any


def trunk(weights, x):
    w1, b1, w2, b2 = weights[:4]
    return jax.nn.relu(jax.nn.relu(x @ w1 + b1) @ w2 + b2)


def gaussian(actor, state):
    hidden = trunk(actor, state)
    return hidden @ actor[4] + actor[5], jnp.clip(hidden @ actor[6] + actor[7], MIN_LOG_STD, MAX_LOG_STD)


def squash(mu, log_std, noise):
    std = jnp.exp(log_std)
    u = mu + std * noise
    correction = (2 * (LOG_2 - u - jax.nn.softplus(-2 * u))).sum(-1)
    return jnp.tanh(u), jax.scipy.stats.norm.logpdf(u, mu, std).sum(-1) - correction


def lyapunov(critic, state, action):
    return jnp.square(trunk(critic, jnp.concatenate([state, action], -1))).sum(-1)


def total_loss(weights, targets, state, action, cost, next_state, done, noise):
    """Each loss reaches only its own weights, so one gradient of their sum serves all four."""
    actor, critic, (log_alpha, log_lambda) = weights[ACTOR], weights[CRITIC], weights[LOG_ALPHA:]
    target_action, _ = squash(*gaussian(targets[ACTOR], next_state), noise[0])
    goal = cost + DISCOUNT * (1 - done) * lyapunov(targets[CRITIC], next_state, target_action)
    value = lyapunov(critic, state, action)
    next_action, _ = squash(*gaussian(actor, next_state), noise[1])
    next_value = lyapunov(stop_gradient(critic), next_state, next_action)
    delta = jnp.mean(next_value - stop_gradient(value) + COST_WEIGHT * cost)
    log_prob = squash(*gaussian(actor, state), noise[2])[1].mean()
    alpha, multiplier = stop_gradient((jnp.exp(log_alpha), jnp.clip(jnp.exp(log_lambda), 0, 1)))
    losses = (
        multiplier * delta + alpha * log_prob,
        jnp.mean((value - goal) ** 2),
        -log_alpha * stop_gradient(log_prob + TARGET_ENTROPY),
        -log_lambda * stop_gradient(delta),
    )
    return sum(losses), losses


class Agent:
    """Its methods are pure: each takes the state, and those that change it return the new one first."""

    changing = ("descend", "learn")

    def __init__(self, weights, targets, compile):
        moments = [
            optimizer.init(weights[group]) for optimizer, group in zip(OPTIMIZERS, GROUPS, strict=True)
        ]
        self.current = State(weights, targets, moments)
        self._compile = compile
        self._act = compile(lambda actor, state, noise: squash(*gaussian(actor, state), noise)[0])

    def losses(self, current, *batch):
        return total_loss(current.weights, current.targets, *batch)[1]

    def gradients(self, current, *batch):
        gradients, losses = jax.grad(total_loss, has_aux=True)(current.weights, current.targets, *batch)
        return losses, gradients

    def descend(self, current, *batch):
        losses, gradients = self.gradients(current, *batch)
        weights, moments = [], []
        for optimizer, group, old_moments in zip(OPTIMIZERS, GROUPS, current.moments, strict=True):
            updates, new_moments = optimizer.update(gradients[group], old_moments)
            weights += optax.apply_updates(current.weights[group], updates)
            moments.append(new_moments)
        return State(weights, current.targets, moments), losses

    def learn(self, current, *batch):
        targets = optax.incremental_update(current.weights[NETWORKS], current.targets, TAU)
        return self.descend(current._replace(targets=targets), *batch)

    def runner(self, method):
        compiled = self._compile(getattr(self, method))

        def advance(*batch):
            self.current, losses = compiled(self.current, *batch)
            return losses

        return advance if method in self.changing else lambda *batch: compiled(self.current, *batch)

    def state(self):
        return self.current.weights, self.current.targets

    def place(self, array):
        return array  # JAX takes NumPy arguments, faster than `device_put` does.

    def act(self, state, noise):
        return np.asarray(self._act(self.current.weights[ACTOR], state, noise))
