"""The agent as most people write it in TensorFlow: Keras layers and optimisers, TFP, and a gradient tape."""

import tensorflow as tf
import tensorflow_probability as tfp

from ..adam import keras_adam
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


def dense(w, b, activation=None):
    layer = tf.keras.layers.Dense(w.shape[1], activation, dtype=w.dtype.name)
    layer.build((None, w.shape[0]))
    layer.set_weights([w.numpy(), b.numpy()])
    return layer


class Network:
    def __init__(self, weights):
        pairs = list(zip(weights[::2], weights[1::2], strict=True))
        self.layers = [*(dense(*pair, "relu") for pair in pairs[:2]), *(dense(*pair) for pair in pairs[2:])]
        self.weights = [weight for layer in self.layers for weight in layer.weights]

    def trunk(self, x):
        return self.layers[1](self.layers[0](x))


class Actor(Network):
    def __call__(self, state):
        hidden = self.trunk(state)
        return self.layers[2](hidden), tf.clip_by_value(self.layers[3](hidden), MIN_LOG_STD, MAX_LOG_STD)


class Critic(Network):
    def __call__(self, state, action):
        return tf.reduce_sum(tf.square(self.trunk(tf.concat([state, action], -1))), -1)


def squash(mu, log_std, noise=None):
    normal = tfp.distributions.Normal(mu, tf.exp(log_std))
    u = normal.sample() if noise is None else mu + normal.scale * noise
    correction = tf.reduce_sum(2 * (LOG_2 - u - tf.nn.softplus(-2 * u)), -1)
    return tf.tanh(u), tf.reduce_sum(normal.log_prob(u), -1) - correction


class Agent:
    def __init__(self, weights, targets, compile):
        self.actor, self.critic = Actor(weights[ACTOR]), Critic(weights[CRITIC])
        self.target_actor, self.target_critic = Actor(targets[ACTOR]), Critic(targets[CRITIC])
        self.log_alpha, self.log_lambda = map(tf.Variable, weights[LOG_ALPHA:])
        self.groups = [self.actor.weights, self.critic.weights, [self.log_alpha], [self.log_lambda]]
        self.optimizers = [keras_adam(tf, *each) for each in zip(RATES, self.groups, strict=True)]
        self.weights = [weight for group in self.groups for weight in group]
        self.targets = self.target_actor.weights + self.target_critic.weights
        self._compile = compile
        self._act = compile(lambda state, noise: squash(*self.actor(state), noise)[0])

    def losses(self, state, action, cost, next_state, done, noise):
        target_action, _ = squash(*self.target_actor(next_state), noise[0])
        goal = cost + DISCOUNT * (1 - done) * self.target_critic(next_state, target_action)
        value = self.critic(state, action)
        next_action, _ = squash(*self.actor(next_state), noise[1])
        delta = tf.reduce_mean(
            self.critic(next_state, next_action) - tf.stop_gradient(value) + COST_WEIGHT * cost
        )
        log_prob = tf.reduce_mean(squash(*self.actor(state), noise[2])[1])
        alpha, multiplier = tf.exp(self.log_alpha), tf.clip_by_value(tf.exp(self.log_lambda), 0, 1)
        return (
            multiplier * delta + alpha * log_prob,
            tf.reduce_mean(tf.square(value - tf.stop_gradient(goal))),
            -self.log_alpha * tf.stop_gradient(log_prob + TARGET_ENTROPY),
            -self.log_lambda * tf.stop_gradient(delta),
        )

    def gradients(self, *batch):
        with tf.GradientTape(persistent=True) as tape:
            losses = self.losses(*batch)
        pairs = zip(losses, self.groups, strict=True)
        return losses, [gradient for loss, group in pairs for gradient in tape.gradient(loss, group)]

    def descend(self, *batch):
        losses, gradients = self.gradients(*batch)
        for optimizer, group, part in zip(self.optimizers, self.groups, GROUPS, strict=True):
            optimizer.apply_gradients(zip(gradients[part], group, strict=True))
        return losses

    def learn(self, *batch):
        for target, online in zip(self.targets, self.weights[NETWORKS], strict=True):
            target.assign((1 - TAU) * target + TAU * online)
        return self.descend(*batch)

    def runner(self, method):
        return self._compile(getattr(self, method))

    def state(self):
        return self.weights, self.targets

    def place(self, array):
        return tf.convert_to_tensor(array)

    def act(self, state, noise):
        return self._act(self.place(state), self.place(noise)).numpy()
