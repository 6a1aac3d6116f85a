"""The agent in float64 NumPy. Tests hold its hand-written gradients to finite differences."""

import numpy as np

from ..adam import Adam
from ..gaussian import log_density, log_tanh_slope
from .problem import (
    ACTOR,
    COST_WEIGHT,
    CRITIC,
    DISCOUNT,
    GROUPS,
    LOG_ALPHA,
    LOG_LAMBDA,
    MAX_LOG_STD,
    MIN_LOG_STD,
    NETWORKS,
    RATES,
    TARGET_ENTROPY,
    TAU,
)


def trunk(weights, x):
    """Two ReLU layers: their output, and a function from its gradient to those of x and the weights."""
    w1, b1, w2, b2 = weights[:4]
    first = np.maximum(x @ w1 + b1, 0)
    second = np.maximum(first @ w2 + b2, 0)

    def backward(by_output):
        by_second = by_output * (second > 0)
        by_first = by_second @ w2.T * (first > 0)
        return by_first @ w1.T, [x.T @ by_first, by_first.sum(0), first.T @ by_second, by_second.sum(0)]

    return second, backward


def heads(actor, state):
    """μ, and log σ after its clip."""
    hidden, _ = trunk(actor, state)
    return hidden @ actor[4] + actor[5], np.clip(hidden @ actor[6] + actor[7], MIN_LOG_STD, MAX_LOG_STD)


def policy(actor, state, noise):
    """The action, log π, and a function from their gradients to the weights'."""
    mu, log_std = heads(actor, state)
    std = np.exp(log_std)
    u = mu + std * noise

    def backward(by_action, by_log_prob):
        hidden, through_trunk = trunk(actor, state)
        by_u = by_action / np.cosh(u) ** 2 + by_log_prob * 2 * np.tanh(u)
        by_log_std = (by_u * std * noise - by_log_prob) * ((log_std > MIN_LOG_STD) & (log_std < MAX_LOG_STD))
        _, of_trunk = through_trunk(by_u @ actor[4].T + by_log_std @ actor[6].T)
        return [*of_trunk, hidden.T @ by_u, by_u.sum(0), hidden.T @ by_log_std, by_log_std.sum(0)]

    return np.tanh(u), log_density(u, mu, std) - log_tanh_slope(u), backward


def lyapunov(critic, state, action):
    """L, and a function from its gradient to those of (s, a) and the weights."""
    features, backward = trunk(critic, np.hstack([state, action]))
    return (features**2).sum(-1), lambda by_value: backward(2 * features * by_value[:, None])


def polyak(targets, networks):
    return [(1 - TAU) * target + TAU * online for target, online in zip(targets, networks, strict=True)]


def losses_and_gradients(weights, targets, state, action, cost, next_state, done, noise):
    actor, critic = weights[ACTOR], weights[CRITIC]
    log_alpha, log_lambda = weights[LOG_ALPHA], weights[LOG_LAMBDA]
    alpha, multiplier, share = np.exp(log_alpha), min(np.exp(log_lambda), 1), 1 / len(state)

    target_action, _, _ = policy(targets[ACTOR], next_state, noise[0])
    goal = cost + DISCOUNT * (1 - done) * lyapunov(targets[CRITIC], next_state, target_action)[0]
    value, through_value = lyapunov(critic, state, action)
    next_action, _, through_next_action = policy(actor, next_state, noise[1])
    next_value, through_next_value = lyapunov(critic, next_state, next_action)
    _, log_prob, through_log_prob = policy(actor, state, noise[2])
    delta = np.mean(next_value - value + COST_WEIGHT * cost)
    surplus = log_prob.mean() + TARGET_ENTROPY
    losses = [
        multiplier * delta + alpha * log_prob.mean(),
        np.mean((value - goal) ** 2),
        -log_alpha * surplus,
        -log_lambda * delta,
    ]

    by_next_input, _ = through_next_value(np.full(len(state), multiplier * share))
    of_delta = through_next_action(by_next_input[:, state.shape[1] :], 0)
    of_actor = map(np.add, of_delta, through_log_prob(0, alpha * share))
    _, of_critic = through_value(2 * (value - goal) * share)
    return np.array(losses), [*of_actor, *of_critic, -surplus, -delta]


class Agent:
    def __init__(self, weights, targets, *, like_keras=False):
        self.weights, self.targets = list(weights), list(targets)
        self._optimizers = [
            Adam(rate, like_keras=like_keras)
            for group, rate in zip(GROUPS, RATES, strict=True)
            for _ in self.weights[group]
        ]

    def act(self, state, noise):
        return policy(self.weights[ACTOR], state, noise)[0]

    def gradients(self, *batch):
        return losses_and_gradients(self.weights, self.targets, *batch)

    def descend(self, *batch):
        losses, gradients = self.gradients(*batch)
        self.weights = list(map(Adam.step, self._optimizers, self.weights, gradients))
        return losses

    def learn(self, *batch):
        self.targets = polyak(self.targets, self.weights[NETWORKS])
        return self.descend(*batch)

    def runner(self, method):
        return getattr(self, method)

    def state(self):
        return self.weights, self.targets

    def place(self, array):
        return array.astype(np.float64)
