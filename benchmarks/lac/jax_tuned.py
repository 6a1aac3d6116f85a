"""The agent in JAX with flat, donated state, Adam written out, and a scan over many updates."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from ..adam import BETA_1, BETA_2, EPSILON
from . import flat
from .problem import (
    COST_WEIGHT,
    DISCOUNT,
    MAX_LOG_STD,
    MIN_LOG_STD,
    TARGET_ENTROPY,
    TAU,
)


class State(NamedTuple):
    weights: Any
    targets: Any
    mean: Any
    square: Any
    biases: Any
    """Adam's bias corrections: the same moving averages, of ones."""


def trunk(weights, x):
    w1, b1, w2, b2 = weights[:4]
    return jax.nn.relu(jax.nn.relu(x @ w1 + b1) @ w2 + b2)


def gaussian(actor, state):
    mu, log_std = jnp.split(trunk(actor, state) @ actor[4] + actor[5], 2, 1)
    return mu, jnp.clip(log_std, MIN_LOG_STD, MAX_LOG_STD)


def squash(mu, log_std, noise):
    u = mu + jnp.exp(log_std) * noise
    terms = 2 * jnp.logaddexp(u, -u) - 0.5 * noise**2 - log_std
    return jnp.tanh(u), terms.sum(1) + flat.LOG_PROB_CONSTANT * u.shape[1]


def lyapunov(critic, state, action):
    return jnp.square(trunk(critic, jnp.concatenate([state, action], 1))).sum(1)


def total_loss(weights, targets, state, action, cost, next_state, done, noise):
    actor, critic, logs = weights[flat.ACTOR], weights[flat.CRITIC], weights[flat.LOGS]
    target_action, _ = squash(*gaussian(targets, next_state), noise[0])
    goal = cost + DISCOUNT * (1 - done) * lyapunov(targets[flat.CRITIC], next_state, target_action)
    value = lyapunov(critic, state, action)
    next_action, _ = squash(*gaussian(actor, next_state), noise[1])
    next_value = lyapunov(stop_gradient(critic), next_state, next_action)
    delta = jnp.mean(next_value - stop_gradient(value) + COST_WEIGHT * cost)
    log_prob = squash(*gaussian(actor, state), noise[2])[1].mean()
    alpha, multiplier = jnp.exp(stop_gradient(logs))
    of_logs = -logs * stop_gradient(jnp.stack([log_prob + TARGET_ENTROPY, delta]))
    actor_loss = jnp.minimum(multiplier, 1) * delta + alpha * log_prob
    losses = jnp.stack([actor_loss, jnp.mean((value - goal) ** 2), *of_logs])
    return losses.sum(), losses


class Agent:
    """Its methods are pure: each takes the state, and those that change it return the new one first."""

    changing = ("descend", "learn", "learn_each")

    def __init__(self, weights, targets, compile):
        self.layout = flat.Layout(weights)
        weights, targets = flat.pack(weights, jnp.concatenate), flat.pack(targets, jnp.concatenate)
        self.current = State(
            weights, targets, jnp.zeros_like(weights), jnp.zeros_like(weights), jnp.zeros(2, weights.dtype)
        )
        self._compile = compile

    def losses(self, current, *batch):
        return total_loss(self.layout.unpack(current.weights), self.layout.unpack(current.targets), *batch)[1]

    def gradients(self, current, *batch):
        # By the pieces: the gradient of each slice of the vector would be padded to its whole length.
        weights, targets = self.layout.unpack(current.weights), self.layout.unpack(current.targets)
        gradients, losses = jax.grad(total_loss, has_aux=True)(weights, targets, *batch)
        return losses, flat.join(gradients, jnp.concatenate)

    def descend(self, current, *batch):
        losses, gradient = self.gradients(current, *batch)
        biases = current.biases + (1 - current.biases) * jnp.array([1 - BETA_1, 1 - BETA_2], gradient.dtype)
        mean = current.mean + (1 - BETA_1) * (gradient - current.mean)
        square = current.square + (1 - BETA_2) * (gradient**2 - current.square)
        rates = self.layout.rates().astype(gradient.dtype)
        weights = current.weights - rates * mean / (biases[0] * (jnp.sqrt(square / biases[1]) + EPSILON))
        return State(weights, current.targets, mean, square, biases), losses

    def learn(self, current, *batch):
        targets = current.targets + TAU * (current.weights[: self.layout.network_size] - current.targets)
        return self.descend(current._replace(targets=targets), *batch)

    def learn_each(self, current, *batches):
        current, losses = jax.lax.scan(lambda current, batch: self.learn(current, *batch), current, batches)
        return current, losses[-1]

    def runner(self, method):
        if method not in self.changing:
            reading = self._compile(getattr(self, method))
            return lambda *batch: reading(self.current, *batch)
        compiled = self._compile(getattr(self, method), donate_argnums=0)

        def advance(*batch):
            self.current, losses = compiled(self.current, *batch)
            return losses

        return advance

    def burst_runner(self):
        return self.runner("learn_each")

    def state(self):
        return self.current.weights, self.current.targets

    def place(self, array):
        return array

    def host_weights(self):
        return np.array(self.current.weights)  # A copy: the next update takes over the buffer.
