"""The agent in torch without autograd, modules or optimisers: flat weights and a hand-written backward pass.

Arrays have a column for each sample. With a row for each, the few actions would fill neither a vector
register nor a tile of a matrix product. The whole step compiles as one graph.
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


def trunk(layers, x):
    first = torch.addmm(layers[1], layers[0], x).relu_()
    return first, torch.addmm(layers[3], layers[2], first).relu_()


def heads(actor, hidden):
    """μ, and log σ before its clip."""
    return torch.addmm(actor[5], actor[4], hidden).chunk(2)


def gaussian(actor, state):
    mu, log_std = heads(actor, trunk(actor, state)[1])
    return mu, log_std.clamp(MIN_LOG_STD, MAX_LOG_STD)


def act(actor, state, noise):
    mu, log_std = gaussian(actor, state)
    return torch.addcmul(mu, log_std.exp_(), noise).tanh_()


def surprise(u, log_std, noise):
    """Minus log π of each action, but for a constant."""
    return torch.addcmul(log_std, noise, noise, value=0.5).sub_(torch.logaddexp(u, -u), alpha=2)


def lyapunov(critic, state, action):
    _, features = trunk(critic, torch.cat([state, action]))
    return features.mul_(features).sum(0)


def layer_gradients(x, by_output):
    # A product is fastest with its narrow side as the rows.
    by_matrix = x @ by_output.T if len(x) <= len(by_output) else (by_output @ x.T).T
    return by_matrix, by_output.sum(1)


class Agent:
    def __init__(self, weights, targets, compile, **compiler_options):
        self.layout = flat.Layout(weights)
        self.weights, self.targets = flat.pack(weights, torch.cat), flat.pack(targets, torch.cat)
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.rates = self.weights.new_tensor(self.layout.rates())
        # Adam's bias corrections are the same moving averages, of ones.
        self.biases, self.ones = self.weights.new_zeros(2), self.weights.new_ones(2)
        self.forgetting = self.weights.new_tensor([1 - BETA_1, 1 - BETA_2])
        self._views = self.take_views()
        self._compile, self._compiler_options = compile, compiler_options

    def take_views(self):
        *networks, logs = self.layout.unpack(self.weights)
        return flat.for_columns(networks), logs, flat.for_columns(self.layout.unpack(self.targets))

    def forward(self, state, action, cost, next_state, done, noise):
        """The losses, and a function that gives their gradients as one vector."""
        # Eager torch saves by keeping the views. The compiler does best to see them being taken.
        networks, logs, targets = self.take_views() if torch.compiler.is_compiling() else self._views
        actor, critic, (n, obs) = networks[flat.ACTOR], networks[flat.CRITIC], state.shape
        state, action, next_state = state.T, action.T, next_state.T
        noise = noise.permute(2, 0, 1).contiguous()
        alpha, multiplier = logs.exp().unbind()
        multiplier = multiplier.clamp(max=1)

        target_value = lyapunov(targets[flat.CRITIC], next_state, act(targets, next_state, noise[:, 0]))
        goal = torch.addcmul(cost, 1 - done, target_value, value=DISCOUNT)

        # The actor sees s′ in its first n columns and s in the rest.
        states, epsilon = torch.cat([next_state, state], 1), noise[:, 1:].flatten(1)
        actor_1, actor_2 = trunk(actor, states)
        mu, unclipped = heads(actor, actor_2)
        log_std = unclipped.clamp(MIN_LOG_STD, MAX_LOG_STD)
        spread = log_std.exp().mul_(epsilon)
        u = mu + spread
        next_action, new_action = u.tanh().chunk(2, 1)
        terms = surprise(u[:, n:], log_std[:, n:], epsilon[:, n:])
        log_prob = torch.rsub(terms.sum(), flat.LOG_PROB_CONSTANT * len(u), alpha=1 / n)

        pairs = torch.cat([state, action])
        critic_1, features = trunk(critic, pairs)
        value = (features * features).sum(0)
        next_1, next_features = trunk(critic, torch.cat([next_state, next_action]))
        next_value = (next_features * next_features).sum(0)

        error = value - goal
        delta = next_value.sub_(value).add_(cost, alpha=COST_WEIGHT).mean()
        by_logs = torch.stack([log_prob + TARGET_ENTROPY, delta]).neg_()
        actor_loss = torch.addcmul(multiplier * delta, alpha, log_prob)
        losses = torch.cat([torch.stack([actor_loss, (error * error).mean()]), logs * by_logs])

        def backward():
            # The features' own ReLU needs no mask: where one is 0, so is the gradient of its square.
            by_next_1 = relu_backward(critic[2].T @ next_features, next_1, 0)
            # Δ weighs all samples alike, so its factor can wait for the narrowest array.
            by_next_action = (critic[0].T[obs:] @ by_next_1).mul_(multiplier * (2 / n))
            by_features = features.mul_(error * (4 / n))
            of_critic_2 = layer_gradients(critic_1, by_features)
            of_critic_1 = layer_gradients(pairs, relu_backward(critic[2].T @ by_features, critic_1, 0))

            # ∂ log π / ∂u is 2 tanh u, and ∂ log π / ∂ log σ has a further −1.
            share = alpha / n
            by_u = torch.cat([tanh_backward(by_next_action, next_action), new_action * (share + share)], 1)
            by_log_std = by_u * spread
            by_log_std[:, n:].sub_(share)
            by_heads = torch.cat([by_u, by_log_std.mul_(log_std == unclipped)])
            of_heads = layer_gradients(actor_2, by_heads)
            by_actor_2 = relu_backward(actor[4].T @ by_heads, actor_2, 0)
            of_actor_2 = layer_gradients(actor_1, by_actor_2)
            of_actor_1 = layer_gradients(states, relu_backward(actor[2].T @ by_actor_2, actor_1, 0))
            gradients = [*of_actor_1, *of_actor_2, *of_heads, *of_critic_1, *of_critic_2, by_logs]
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
        function = getattr(self, method)
        # Each call checks the tensors' shapes and types, but no longer every constant and function that the
        # step uses. So, as under jax.jit, changing one of those later has no effect.
        options = {"guard_filter_fn": torch.compiler.keep_tensor_guards_unsafe, **self._compiler_options}
        compiled = self._compile(function, options=options)
        # Inference mode drops the bookkeeping of views and in-place writes. A compiled step has none to drop.
        return torch.inference_mode()(function) if compiled is function else compiled

    def burst_runner(self):
        learn = self.runner("learn")
        return lambda *batches: [learn(*batch) for batch in zip(*batches, strict=True)][-1]

    def state(self):
        return self.weights, self.targets

    def place(self, array):
        return torch.as_tensor(array, device=self.weights.device)

    def host_weights(self):
        return self.weights.cpu().numpy()
