"""The batches that the losses read, their closed forms in float64, and the check of a loss."""

from collections.abc import Callable

import numpy as np

from .agent import ACTION, OBSERVATION, WIDTHS, Arrays, apply, head, initial_weights
from .rollouts import expected_gae

GAMMA, STEPS = 0.99, 10
CLIP, ENTROPY_BONUS = 0.2, 0.01
ClosedForm = Callable[[Arrays, Arrays, dict], dict[str, float]]
"""From the weights, their copy that no gradient reaches, and a batch, to the terms of a loss."""


def transitions(rng, *shape: int):
    done = rng.random((*shape, 1)) < 0.1
    terminated = done & (rng.random(done.shape) < 0.5)  # The others are truncated, and bootstrap.
    return initial_weights(), {
        "observation": rng.standard_normal((*shape, OBSERVATION)),
        "action": rng.uniform(-0.95, 0.95, (*shape, ACTION)),
        "next": {
            "observation": rng.standard_normal((*shape, OBSERVATION)),
            "reward": rng.standard_normal((*shape, 1)),
            "done": done,
            "terminated": terminated,
        },
    }


def discrete_transitions(rng, size: int):
    weights, batch = transitions(rng, size)
    return weights, batch | {"action": np.eye(ACTION, dtype=np.int64)[rng.integers(ACTION, size=size)]}


def trajectories(rng, size: int):
    """With GAE, and the log-probabilities of a policy old enough for PPO to clip on both sides."""
    weights, batch = transitions(rng, size, STEPS)
    then = batch["next"]
    log_prob, _, value = _actor_critic(weights, batch)
    next_value = head(weights, "value", then["observation"])
    ends = then["done"], then["terminated"]
    advantage, value_target = expected_gae(GAMMA, then["reward"], value, next_value, *ends)
    return weights, batch | {
        "action_log_prob": log_prob[..., 0] + rng.normal(0, CLIP, (size, STEPS)),
        "advantage": advantage,
        "value_target": value_target,
    }


def dqn(weights, frozen, batch):
    chosen = (head(weights, "action", batch["observation"]) * batch["action"]).sum(-1, keepdims=True)
    best = head(frozen, "action", batch["next"]["observation"]).max(-1, keepdims=True)
    return {"loss": np.mean((chosen - _bootstrapped(batch["next"], best)) ** 2)}


def ddpg(weights, frozen, batch):
    now, then = batch["observation"], batch["next"]["observation"]
    target = _bootstrapped(batch["next"], head(frozen, "q", then, np.tanh(head(frozen, "action", then))))
    return {
        "loss_actor": -np.mean(head(frozen, "q", now, np.tanh(head(weights, "action", now)))),
        "loss_value": np.mean((head(weights, "q", now, batch["action"]) - target) ** 2),
    }


def reinforce(weights, frozen, batch):
    log_prob, _, value = _actor_critic(weights, batch)
    return {
        "loss_actor": -np.mean(log_prob * batch["advantage"]),
        "loss_value": _huber(value - batch["value_target"]),
    }


def a2c(weights, frozen, batch):
    log_prob, entropy, value = _actor_critic(weights, batch)
    return {
        "loss_objective": -np.mean(log_prob * batch["advantage"]),
        "loss_entropy": -ENTROPY_BONUS * entropy,
        "loss_critic": _huber(value - batch["value_target"]),
    }


def ppo(weights, frozen, batch):
    log_prob, entropy, value = _actor_critic(weights, batch)
    ratio, advantage = np.exp(log_prob - batch["action_log_prob"][..., None]), batch["advantage"]
    return {
        "loss_objective": -np.mean(np.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)),
        "loss_entropy": -ENTROPY_BONUS * entropy,
        "loss_critic": _huber(value - batch["value_target"]),
    }


def check_loss(trial, closed_form: ClosedForm | None) -> None:
    first, again, (weights, first_batch) = _seeded_call(trial), _seeded_call(trial), trial.inputs
    trial.redraw()
    last, (_, batch) = _seeded_call(trial), trial.inputs
    assert last["terms"], "the loss has no terms"
    assert bool(last["gradients"]) == trial.case.variant.endswith("backward"), "gradients belong to backward"
    for kind in ("terms", "gradients"):
        for name, value in last[kind].items():
            assert np.isfinite(value).all(), f"{name} is not finite in the {kind}"
            assert not np.array_equal(value, first[kind][name]), f"{name} ignores the batch in the {kind}"
            drift = np.linalg.norm(again[kind][name] - first[kind][name])
            assert drift <= 1e-4 * np.linalg.norm(first[kind][name]), f"{name} depends on earlier calls"
    if closed_form:
        _check_terms(first["terms"], closed_form(weights, weights, first_batch))
        _check_terms(last["terms"], closed_form(weights, weights, batch))
    if closed_form and last["gradients"]:
        _check_gradients(last["gradients"], weights, lambda moved: closed_form(moved, weights, batch))


def _seeded_call(trial) -> dict[str, Arrays]:
    import torch

    torch.manual_seed(0)  # Some losses draw actions, noise or a subset of their networks.
    return trial.call()


def _check_terms(terms: Arrays, expected: dict[str, float]) -> None:
    assert set(terms) == set(expected), f"the terms should be {list(expected)}"
    for name, value in expected.items():
        np.testing.assert_allclose(terms[name], value, rtol=1e-5, atol=1e-6, err_msg=name)


def _check_gradients(gradients: Arrays, weights: Arrays, terms: Callable[[Arrays], dict]) -> None:
    """Compares each network's slope in a random direction with a central difference.

    A gradient that is missing counts as zero, which is right only for a network that the loss does not use.
    """
    rng, step = np.random.default_rng(0), 1e-7
    gradients = {name: np.zeros_like(weight) for name, weight in weights.items()} | gradients
    for net in WIDTHS:
        direction = {n: rng.standard_normal(g.shape) for n, g in gradients.items() if n.startswith(net)}
        above, below = (
            sum(terms(weights | {n: weights[n] + shift * d for n, d in direction.items()}).values())
            for shift in (step, -step)
        )
        slope = sum(np.vdot(gradients[name], along) for name, along in direction.items())
        norm = np.linalg.norm([np.linalg.norm(gradients[name]) for name in direction])
        assert abs(slope - (above - below) / (2 * step)) <= 1e-4 * norm, f"the gradient of {net} is wrong"


def _actor_critic(weights: Arrays, batch: dict) -> tuple[np.ndarray, float, np.ndarray]:
    """The actions' log-probabilities, the policy's mean entropy, and the values."""
    hidden = apply(weights, "trunk", batch["observation"])
    mean, log_std = np.split(apply(weights, "gaussian", hidden), 2, -1)
    log_normaliser = (log_std + np.log(2 * np.pi) / 2).sum(-1, keepdims=True)
    distance = (((batch["action"] - mean) / np.exp(log_std)) ** 2).sum(-1, keepdims=True)
    return -distance / 2 - log_normaliser, log_normaliser.mean() + ACTION / 2, apply(weights, "value", hidden)


def _bootstrapped(then: Arrays, value: np.ndarray) -> np.ndarray:
    return then["reward"] + GAMMA * ~then["terminated"] * value


def _huber(error: np.ndarray) -> float:
    return np.mean(np.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5))
