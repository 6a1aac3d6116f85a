"""The agent in JAX with flat, donated state, a hand-written backward pass, and a scan over many updates.

Arrays have a column for each sample. XLA's fast CPU kernels cannot transpose a product's left factor, and
this way only the weights ever need it.
"""

import warnings
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier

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

# The default order starts many branches at once, and their arrays push each other out of the cache.
CPU_OPTIONS = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


@cache
def compiler_options():
    """XLA renames its options from time to time, and refuses those that it does not know."""
    try:
        jax.jit(lambda: 0, compiler_options=CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError as error:
        warnings.warn(f"the tuned agent runs without its XLA options: {error}", stacklevel=2)
        return {}
    return CPU_OPTIONS


class State(NamedTuple):
    weights: Any
    targets: Any
    mean: Any
    square: Any
    biases: Any
    """Adam's bias corrections: the same moving averages, of ones."""


def for_columns(arrays):
    """The barrier makes XLA copy each transpose, rather than leave it to a slower kind of product."""
    return [optimization_barrier(each.T) if each.ndim == 2 else each[:, None] for each in arrays]


def trunk(layers, x):
    first = jnp.maximum(layers[0] @ x + layers[1], 0)
    return first, jnp.maximum(layers[2] @ first + layers[3], 0)


def heads(actor, hidden):
    """μ, and log σ before its clip."""
    return jnp.split(actor[4] @ hidden + actor[5], 2)


def act(actor, state, noise):
    mu, log_std = heads(actor, trunk(actor, state)[1])
    return jnp.tanh(mu + jnp.exp(jnp.clip(log_std, MIN_LOG_STD, MAX_LOG_STD)) * noise)


def lyapunov(critic, pairs):
    """L, and the two layers' outputs."""
    first, features = trunk(critic, pairs)
    return jnp.square(features).sum(0), first, features


def through_relu(output, by_output):
    return by_output * jnp.sign(output)  # On a CPU, `where` takes twice as long.


def layer_gradients(x, by_output):
    # A product is fastest with its narrow side as the rows.
    by_matrix = x @ by_output.T if len(x) <= len(by_output) else optimization_barrier(by_output @ x.T).T
    return by_matrix, by_output.sum(1)


def losses_and_gradients(weights, targets, state, action, cost, next_state, done, noise):
    """The backward pass takes the matrices as they are stored, and the forward pass their transposes."""
    *networks, logs = weights
    (_, _, actor_w2, _, heads_w, _, critic_w1, _, critic_w2, _), (n, obs) = networks, state.shape
    layers, targets = for_columns(networks), for_columns(targets)
    actor, critic = layers[flat.ACTOR], layers[flat.CRITIC]
    state, action, next_state, noise = state.T, action.T, next_state.T, noise.mT
    alpha, multiplier = jnp.exp(logs)
    multiplier = jnp.minimum(multiplier, 1)

    target_pairs = jnp.vstack([next_state, act(targets, next_state, noise[0])])
    goal = cost + DISCOUNT * (1 - done) * lyapunov(targets[flat.CRITIC], target_pairs)[0]
    pairs = jnp.vstack([state, action])
    value, critic_1, features = lyapunov(critic, pairs)
    # The features' own ReLU needs no mask: where one is 0, so is the gradient of its square.
    by_features = features * ((value - goal) * (4 / n))
    by_critic_1 = through_relu(critic_1, critic_w2 @ by_features)

    # The actor sees s′ in its first n columns and s in the rest.
    states, epsilon = jnp.hstack([next_state, state]), jnp.hstack([noise[1], noise[2]])
    actor_1, actor_2 = trunk(actor, states)
    mu, unclipped = heads(actor, actor_2)
    log_std = jnp.clip(unclipped, MIN_LOG_STD, MAX_LOG_STD)
    spread = jnp.exp(log_std) * epsilon
    u = mu + spread
    next_action, new_action = jnp.split(jnp.tanh(u), 2, 1)
    terms = 2 * jnp.logaddexp(u, -u) - 0.5 * epsilon**2 - log_std
    log_prob = terms[:, n:].sum() / n + flat.LOG_PROB_CONSTANT * len(u)
    next_value, next_1, next_features = lyapunov(critic, jnp.vstack([next_state, next_action]))
    delta = jnp.mean(next_value - value + COST_WEIGHT * cost)
    by_logs = -jnp.stack([log_prob + TARGET_ENTROPY, delta])
    losses = [multiplier * delta + alpha * log_prob, jnp.mean((value - goal) ** 2), *(logs * by_logs)]

    # Δ weighs all samples alike, so its factor can wait for the narrowest array.
    by_next_action = critic_w1[obs:] @ through_relu(next_1, critic_w2 @ next_features) * (2 * multiplier / n)
    # ∂ log π / ∂u is 2 tanh u, and ∂ log π / ∂ log σ has a further −1.
    by_u = jnp.hstack([by_next_action * (1 - next_action**2), new_action * (2 * alpha / n)])
    by_log_std = by_u * spread - jnp.where(jnp.arange(2 * n) < n, 0, alpha / n)
    by_heads = jnp.vstack([by_u, jnp.where(log_std == unclipped, by_log_std, 0)])
    by_actor_2 = through_relu(actor_2, heads_w @ by_heads)
    by_actor_1 = through_relu(actor_1, actor_w2 @ by_actor_2)
    gradients = [
        *layer_gradients(states, by_actor_1),
        *layer_gradients(actor_1, by_actor_2),
        *layer_gradients(actor_2, by_heads),
        *layer_gradients(pairs, by_critic_1),
        *layer_gradients(critic_1, by_features),
        by_logs,
    ]
    return jnp.stack(losses), flat.join(gradients, jnp.concatenate)


class Agent:
    """Its methods are pure: each takes the state, and those that change it return the new one first."""

    changing = ("descend", "learn", "learn_each")

    def __init__(self, weights, targets, compile):
        self.layout = flat.Layout(weights)
        weights, targets = flat.pack(weights, jnp.concatenate), flat.pack(targets, jnp.concatenate)
        self.current = State(
            weights, targets, jnp.zeros_like(weights), jnp.zeros_like(weights), jnp.zeros(2, weights.dtype)
        )
        self._compile = partial(compile, compiler_options=compiler_options())

    def losses(self, current, *batch):
        return self.gradients(current, *batch)[0]  # XLA drops the unused backward pass.

    def gradients(self, current, *batch):
        weights, targets = self.layout.unpack(current.weights), self.layout.unpack(current.targets)
        return losses_and_gradients(weights, targets, *batch)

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
