"""The agent in TensorFlow without Keras or TFP: flat weights, one backward pass, and Adam written out."""

import tensorflow as tf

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


def dense(x, w, b):
    return tf.nn.bias_add(x @ w, b)  # Unlike `+`, this fuses with the product and the ReLU.


def trunk(weights, x):
    return tf.nn.relu(dense(tf.nn.relu(dense(x, *weights[:2])), *weights[2:4]))


def gaussian(actor, state):
    mu, log_std = tf.split(dense(trunk(actor, state), *actor[4:6]), 2, 1)
    return mu, tf.clip_by_value(log_std, MIN_LOG_STD, MAX_LOG_STD)


def squash(mu, log_std, noise):
    u = mu + tf.exp(log_std) * noise
    terms = 2 * (u + tf.nn.softplus(-2 * u)) - 0.5 * tf.square(noise) - log_std
    return tf.tanh(u), tf.reduce_sum(terms, 1) + flat.LOG_PROB_CONSTANT * u.shape[1]


def lyapunov(critic, state, action):
    return tf.reduce_sum(tf.square(trunk(critic, tf.concat([state, action], 1))), 1)


def losses_of(weights, targets, state, action, cost, next_state, done, noise):
    """Each loss reaches only its own weights, so one gradient of their sum serves all four."""
    actor, critic, logs = weights[flat.ACTOR], weights[flat.CRITIC], weights[flat.LOGS]
    target_action, _ = squash(*gaussian(targets, next_state), noise[0])
    goal = cost + DISCOUNT * (1 - done) * lyapunov(targets[flat.CRITIC], next_state, target_action)
    value = lyapunov(critic, state, action)
    next_action, _ = squash(*gaussian(actor, next_state), noise[1])
    next_value = lyapunov([tf.stop_gradient(each) for each in critic], next_state, next_action)
    delta = tf.reduce_mean(next_value - tf.stop_gradient(value) + COST_WEIGHT * cost)
    log_prob = tf.reduce_mean(squash(*gaussian(actor, state), noise[2])[1])
    alpha, multiplier = tf.unstack(tf.exp(tf.stop_gradient(logs)))
    of_logs = -logs * tf.stop_gradient(tf.stack([log_prob + TARGET_ENTROPY, delta]))
    of_networks = [tf.minimum(multiplier, 1) * delta + alpha * log_prob, tf.reduce_mean((value - goal) ** 2)]
    return tf.concat([tf.stack(of_networks), of_logs], 0)


class Agent:
    def __init__(self, weights, targets, compile):
        self.layout = flat.Layout(weights)
        self.weights = tf.Variable(flat.pack(weights, tf.concat, tf.reshape))
        self.targets = tf.Variable(flat.pack(targets, tf.concat, tf.reshape))
        self.mean, self.square = (tf.Variable(tf.zeros_like(self.weights)) for _ in range(2))
        # Adam's bias corrections: the same moving averages, of ones.
        self.biases = tf.Variable(tf.zeros(2, self.weights.dtype))
        self._compile = compile

    def unpacked(self):
        return [self.layout.unpack(vector.value(), tf.reshape) for vector in self.state()]

    def losses(self, *batch):
        return losses_of(*self.unpacked(), *batch)

    def gradients(self, *batch):
        # By the pieces: the gradient of each slice of the vector would be padded to its whole length.
        weights, targets = self.unpacked()
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            losses = losses_of(weights, targets, *batch)
        return losses, flat.join(tape.gradient(losses, weights), tf.concat, tf.reshape)

    def descend(self, *batch):
        losses, gradient = self.gradients(*batch)
        bias_1, bias_2 = tf.unstack(self.biases.assign_add((1 - self.biases) * [1 - BETA_1, 1 - BETA_2]))
        mean = self.mean.assign_add((1 - BETA_1) * (gradient - self.mean))
        square = self.square.assign_add((1 - BETA_2) * (tf.square(gradient) - self.square))
        self.weights.assign_sub(mean * self.layout.rates() / (bias_1 * (tf.sqrt(square / bias_2) + EPSILON)))
        return losses

    def learn(self, *batch):
        self.targets.assign_add(TAU * (self.weights[: self.layout.network_size] - self.targets))
        return self.descend(*batch)

    def learn_each(self, *batches):
        losses = tf.zeros(4, self.weights.dtype)
        for index in tf.range(len(batches[0])):
            losses = self.learn(*[field[index] for field in batches])
        return losses

    def runner(self, method):
        return self._compile(getattr(self, method))

    def burst_runner(self):
        return self.runner("learn_each")

    def state(self):
        return self.weights, self.targets

    def place(self, array):
        return tf.convert_to_tensor(array)

    def host_weights(self):
        return self.weights.numpy()
