"""The agent in torch without autograd, modules or optimisers: flat weights and a hand-written backward pass.

Passes through one network share their matrix products, and the whole step compiles as one graph.
"""

import torch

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

relu_backward = torch.ops.aten.threshold_backward.default
tanh_backward = torch.ops.aten.tanh_backward.default


def trunk(weights, x):
    first = torch.addmm(weights[1], x, weights[0]).relu_()
    return first, torch.addmm(weights[3], first, weights[2]).relu_()


def heads(actor, hidden):
    """μ, and log σ before its clip."""
    return torch.addmm(actor[5], hidden, actor[4]).chunk(2, 1)


def gaussian(actor, state):
    mu, log_std = heads(actor, trunk(actor, state)[1])
    return mu, log_std.clamp(MIN_LOG_STD, MAX_LOG_STD)


def act(actor, state, noise):
    mu, log_std = gaussian(actor, state)
    return torch.addcmul(mu, log_std.exp_(), noise).tanh_()


def lyapunov(critic, state, action):
    _, features = trunk(critic, torch.cat([state, action], 1))
    return features.mul_(features).sum(1)


def layer_gradients(x, by_output):
    return x.T @ by_output, by_output.sum(0)


class Agent:
    def __init__(self, weights, targets, compile):
        self.layout = flat.Layout(weights)
        self.weights, self.targets = flat.pack(weights, torch.cat), flat.pack(targets, torch.cat)
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.rates = self.weights.new_tensor(self.layout.rates())
        # Adam's bias corrections are the same moving averages, of ones.
        self.biases, self.ones = self.weights.new_zeros(2), self.weights.new_ones(2)
        self.forgetting = self.weights.new_tensor([1 - BETA_1, 1 - BETA_2])
        self._views = self.layout.unpack(self.weights), self.layout.unpack(self.targets)
        self._compile = compile

    def views(self):
        """Eager torch saves by keeping them. The compiler does best to see them being taken."""
        if torch.compiler.is_compiling():
            return self.layout.unpack(self.weights), self.layout.unpack(self.targets)
        return self._views

    def forward(self, state, action, cost, next_state, done, noise):
        """The losses, and a function that gives their gradients as one vector."""
        weights, targets = self.views()
        actor, critic, logs, n = weights[flat.ACTOR], weights[flat.CRITIC], weights[flat.LOGS], len(state)
        alpha, multiplier = logs.exp().unbind()
        multiplier = multiplier.clamp(max=1)

        target_value = lyapunov(targets[flat.CRITIC], next_state, act(targets, next_state, noise[0]))
        goal = torch.addcmul(cost, 1 - done, target_value, value=DISCOUNT)

        # The actor sees s′ in its first n rows and s in the rest.
        states, epsilon = torch.cat([next_state, state]), noise[1:].flatten(0, 1)
        actor_1, actor_2 = trunk(actor, states)
        mu, unclipped = heads(actor, actor_2)
        log_std = unclipped.clamp(MIN_LOG_STD, MAX_LOG_STD)
        spread = log_std.exp().mul_(epsilon)
        u = mu + spread
        next_action, new_action = u.tanh().chunk(2)
        u, epsilon = u[n:], epsilon[n:]
        terms = torch.addcmul(log_std[n:], epsilon, epsilon, value=0.5).sub_(torch.logaddexp(u, -u), alpha=2)
        log_prob = torch.rsub(terms.sum(), flat.LOG_PROB_CONSTANT * u.shape[1], alpha=1 / n)

        # The critic sees (s′, π(s′)) in its first n rows and (s, a) in the rest.
        pairs = torch.cat([states, torch.cat([next_action, action])], 1)
        critic_1, features = trunk(critic, pairs)
        next_value, value = torch.linalg.vector_norm(features, dim=1).square_().chunk(2)
        error = value - goal
        delta = (next_value - value).add_(cost, alpha=COST_WEIGHT).mean()
        by_logs = torch.stack([log_prob + TARGET_ENTROPY, delta]).neg_()
        actor_loss = torch.addcmul(multiplier * delta, alpha, log_prob)
        losses = actor_loss, error.dot(error) / n, *(logs * by_logs).unbind()

        def backward():
            # The features' own ReLU needs no mask: where one is 0, so is the gradient of its square.
            by_features = features.mul_(torch.cat([multiplier.expand(n), error + error]).mul_(2 / n)[:, None])
            by_critic_1 = relu_backward(by_features @ critic[2].T, critic_1, 0)
            by_next_action = by_critic_1[:n] @ critic[0][state.shape[1] :].T

            # ∂ log π / ∂u is 2 tanh u, and ∂ log π / ∂ log σ has a further −1.
            share = alpha / n
            by_u = torch.cat([tanh_backward(by_next_action, next_action), new_action * (share + share)])
            by_log_std = by_u * spread
            by_log_std[n:].sub_(share)
            by_heads = torch.cat([by_u, by_log_std.mul_(log_std == unclipped)], 1)
            by_actor_2 = relu_backward(by_heads @ actor[4].T, actor_2, 0)
            by_actor_1 = relu_backward(by_actor_2 @ actor[2].T, actor_1, 0)
            gradients = [
                *layer_gradients(states, by_actor_1),
                *layer_gradients(actor_1, by_actor_2),
                *layer_gradients(actor_2, by_heads),
                *layer_gradients(pairs[n:], by_critic_1[n:]),
                *layer_gradients(critic_1[n:], by_features[n:]),
                by_logs,
            ]
            return flat.join(gradients, torch.cat)

        return losses, backward

    def losses(self, *batch):
        return self.forward(*batch)[0]

    def gradients(self, *batch):
        losses, backward = self.forward(*batch)
        return losses, backward()

    def descend(self, *batch):
        losses, gradient = self.gradients(*batch)
        bias_1, bias_2 = self.biases.lerp_(self.ones, self.forgetting).unbind()
        self.mean.lerp_(gradient, 1 - BETA_1)
        self.square.lerp_(gradient.mul_(gradient), 1 - BETA_2)
        scale = (self.square / bias_2).sqrt_().add_(EPSILON).mul_(bias_1)
        self.weights.addcdiv_(self.mean * self.rates, scale, value=-1)
        return losses

    def learn(self, *batch):
        self.targets.lerp_(self.weights[: self.layout.network_size], TAU)
        return self.descend(*batch)

    def runner(self, method):
        # Inference mode also drops the bookkeeping of views and in-place writes.
        return torch.inference_mode()(self._compile(getattr(self, method)))

    def burst_runner(self):
        learn = self.runner("learn")
        return lambda *batches: [learn(*batch) for batch in zip(*batches, strict=True)][-1]

    def state(self):
        return self.weights, self.targets

    def place(self, array):
        return torch.as_tensor(array, device=self.weights.device)

    def host_weights(self):
        return self.weights.cpu().numpy()
