"""Batches of trajectories, and the textbook returns and advantages that they should give."""

import numpy as np

LAMBDA = 0.95
LARGE = "300x500"
GAE_SIZES = (LARGE, "1x512", "32x512", "1x512_gamma_tensor", "32x512_gamma_tensor")


def rollout(rng, size):
    """γ, reward, value, next value, done and terminated, as (batch, time, 1).

    Half of the episode ends are truncations, which stop the recursion but keep the next value.
    """
    dimensions, _, gamma_tensor = size.partition("_")
    shape = (*map(int, dimensions.split("x")), 1)
    gamma = 0.95 if size == LARGE else 0.99
    reward, value, next_value = rng.standard_normal((3, *shape), np.float32)
    ending = rng.random(shape, np.float32)
    gamma = np.full(shape, gamma) if gamma_tensor else gamma
    return gamma, reward, value, next_value, ending < 0.1, ending < 0.05


def expected_td0(gamma, reward, value, next_value, done, terminated):
    return np.where(terminated, reward, reward + gamma * next_value)


def expected_td_lambda(gamma, reward, value, next_value, done, terminated, lmbda=LAMBDA):
    gamma = np.broadcast_to(gamma, reward.shape)
    returns = expected_td0(gamma, reward, value, next_value, done, terminated)
    for t in reversed(range(reward.shape[1] - 1)):
        blend = (1 - lmbda) * next_value[:, t] + lmbda * returns[:, t + 1]
        returns[:, t] = np.where(done[:, t], returns[:, t], reward[:, t] + gamma[:, t] * blend)
    return returns


def expected_td1(*inputs):
    return expected_td_lambda(*inputs, lmbda=1)


def expected_gae(gamma, reward, value, next_value, done, terminated):
    """The advantage and the value target."""
    gamma = np.broadcast_to(gamma, reward.shape)
    advantage = expected_td0(gamma, reward, value, next_value, done, terminated) - value
    for t in reversed(range(reward.shape[1] - 1)):
        advantage[:, t] += np.where(done[:, t], 0, gamma[:, t] * LAMBDA * advantage[:, t + 1])
    return advantage, advantage + value
