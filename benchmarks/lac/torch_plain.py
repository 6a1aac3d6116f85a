"""The agent as most people write it in torch, with switches for the changes that cost a line or two."""

import torch
from torch import nn
from torch.nn import functional

from ..gaussian import LOG_2
from .flat import LOG_PROB_CONSTANT
from .problem import (
    ACTOR,
    COST_WEIGHT,
    CRITIC,
    DISCOUNT,
    LOG_ALPHA,
    MAX_LOG_STD,
    MIN_LOG_STD,
    NETWORKS,
    RATES,
    TARGET_ENTROPY,
    TAU,
)


def linear(w, b):
    layer = nn.Linear(*w.shape, device=w.device, dtype=w.dtype)
    layer.load_state_dict({"weight": w.T, "bias": b})
    return layer


def trunk(weights):
    return nn.Sequential(linear(*weights[:2]), nn.ReLU(), linear(*weights[2:4]), nn.ReLU())


class Actor(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.trunk, self.mu, self.log_std = trunk(weights), linear(*weights[4:6]), linear(*weights[6:])
        self.low, self.high = MIN_LOG_STD, MAX_LOG_STD  # TorchScript reads no global floats.

    def forward(self, state):
        hidden = self.trunk(state)
        return self.mu(hidden), self.log_std(hidden).clamp(self.low, self.high)


class Critic(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.trunk = trunk(weights)

    def forward(self, state, action):
        return self.trunk(torch.cat([state, action], -1)).square().sum(-1)


class Networks(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.actor, self.critic = Actor(weights[ACTOR]), Critic(weights[CRITIC])

    def forward(self, state, action):
        mu, log_std = self.actor(state)
        return mu, log_std, self.critic(state, action)


def squash(mu, log_std, noise=None):
    normal = torch.distributions.Normal(mu, log_std.exp())
    u = normal.rsample() if noise is None else mu + normal.scale * noise
    correction = (2 * (LOG_2 - u - functional.softplus(-2 * u))).sum(-1)
    return torch.tanh(u), normal.log_prob(u).sum(-1) - correction


def squash_by_formula(mu, log_std, noise):
    u = torch.addcmul(mu, log_std.exp(), noise)
    terms = torch.addcmul(log_std, noise, noise, value=0.5).sub(torch.logaddexp(u, -u), alpha=2)
    return torch.tanh(u), LOG_PROB_CONSTANT * u.shape[-1] - terms.sum(-1)


def polyak(targets, networks):
    with torch.no_grad():
        for target, online in zip(targets, networks, strict=True):
            target.mul_(1 - TAU).add_(TAU * online)


def polyak_at_once(targets, networks):
    with torch.no_grad():
        torch._foreach_lerp_(targets, networks, TAU)


class Agent:
    """`fused` takes torch's fused Adam and foreach Polyak. `formula` does without torch.distributions."""

    def __init__(self, weights, targets, compile, *, fused=False, formula=False):
        self.online, self.target = Networks(weights), Networks(targets).requires_grad_(False)
        self.log_alpha, self.log_lambda = (nn.Parameter(log.clone()) for log in weights[LOG_ALPHA:])
        actor, critic = list(self.online.actor.parameters()), list(self.online.critic.parameters())
        self.groups = [actor, critic, [self.log_alpha], [self.log_lambda]]
        self.optimizers = [
            torch.optim.Adam(group, rate, fused=fused or None)
            for group, rate in zip(self.groups, RATES, strict=True)
        ]
        self.weights = [weight for group in self.groups for weight in group]
        self.targets = list(self.target.parameters())
        self.polyak = polyak_at_once if fused else polyak
        self.squash = squash_by_formula if formula else squash
        # Only the losses: a backward call or an optimiser's step would break the graph.
        self.critic_loss, self.actor_loss = compile(self.critic_loss), compile(self.actor_loss)
        self._views = [[each.detach().t() for each in part] for part in (self.weights, self.targets)]

    def critic_loss(self, state, action, cost, next_state, done, noise):
        with torch.no_grad():
            target_action, _ = self.squash(*self.target.actor(next_state), noise[0])
            goal = cost + DISCOUNT * (1 - done) * self.target.critic(next_state, target_action)
        value = self.online.critic(state, action)
        return functional.mse_loss(value, goal), value.detach()

    def actor_loss(self, state, value, cost, next_state, noise):
        next_action, _ = self.squash(*self.online.actor(next_state), noise[1])
        delta = (self.online.critic(next_state, next_action) - value + COST_WEIGHT * cost).mean()
        log_prob = self.squash(*self.online.actor(state), noise[2])[1].mean()
        alpha, multiplier = self.log_alpha.detach().exp(), self.log_lambda.detach().exp().clamp(0, 1)
        return multiplier * delta + alpha * log_prob, delta.detach(), log_prob.detach()

    def losses(self, state, action, cost, next_state, done, noise):
        critic_loss, value = self.critic_loss(state, action, cost, next_state, done, noise)
        actor_loss, delta, log_prob = self.actor_loss(state, value, cost, next_state, noise)
        return (
            actor_loss,
            critic_loss,
            -self.log_alpha * (log_prob + TARGET_ENTROPY),
            -self.log_lambda * delta,
        )

    def backpropagate(self, *batch):
        losses = self.losses(*batch)
        for loss, group, optimizer in zip(losses, self.groups, self.optimizers, strict=True):
            optimizer.zero_grad()
            loss.backward(inputs=group)
        return [loss.detach() for loss in losses]

    def gradients(self, *batch):
        return self.backpropagate(*batch), [weight.grad.t() for weight in self.weights]

    def descend(self, *batch):
        losses = self.backpropagate(*batch)
        for optimizer in self.optimizers:
            optimizer.step()
        return losses

    def learn(self, *batch):
        self.polyak(self.targets, self.weights[NETWORKS])
        return self.descend(*batch)

    def runner(self, method):
        return getattr(self, method)

    def state(self):
        return self._views

    def place(self, array):
        return torch.as_tensor(array, device=self.log_alpha.device)

    def act(self, state, noise):
        with torch.no_grad():
            action, _ = self.squash(*self.online.actor(self.place(state)), self.place(noise))
        return action.cpu().numpy()
