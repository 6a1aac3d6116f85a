"""A diagonal Gaussian policy: its inputs, float64 references, and checks for random draws."""

import math

import numpy as np

from .common import ACTION

LOG_2 = math.log(2)
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
TFP = "tensorflow_probability"

_MIN_DRAWS = 3000
# Each statistic of a right sampler strays this far about once in 500 million checks.
_STANDARD_ERRORS = 6


def policy_outputs(rng, batch):
    """μ and σ. They keep |u| below about 4, where float32 still lets a check recover u from tanh u."""
    return rng.uniform(-0.6, 0.6, (batch, ACTION)), rng.uniform(0.2, 0.6, (batch, ACTION))


def log_density(u, mu, std):
    return np.log(np.exp(-0.5 * ((u - mu) / std) ** 2) / (std * math.sqrt(2 * math.pi))).sum(-1)


def log_tanh_slope(u):
    """Σ ln(1 − tanh² u), by another identity than the implementations use."""
    return (-2 * np.log(np.cosh(u))).sum(-1)


def with_key(jax, draw):
    """Calls draw(key, ...) for (next key, output), so that the split is timed and compiled with the draw."""
    key = jax.random.key(0)

    def call(*args):
        nonlocal key
        key, output = draw(key, *args)
        return output

    return call


def check_draws(trial, recover=lambda output, mu, std: output):
    """Checks that u ~ N(μ, σ), independently. `recover` finds u in an output, and checks the rest of it."""
    for _ in range(2):
        mu, std = trial.inputs
        draws = [recover(trial.call(), mu, std) for _ in range(max(2, math.ceil(_MIN_DRAWS / mu.size)))]
        assert draws[0].shape == mu.shape, f"a draw has shape {draws[0].shape}, expected {mu.shape}"
        check_standard_normal((np.array(draws) - mu) / std)
        trial.redraw()


def check_standard_normal(z):
    inside = math.erf(math.sqrt(0.5))
    # Each has mean 0 and variance 1 for independent standard normals.
    statistics = {
        "have the wrong mean": z,
        "have the wrong variance": (z**2 - 1) / math.sqrt(2),
        "are not normal": ((abs(z) < 1) - inside) / math.sqrt(inside * (1 - inside)),
        "repeat from call to call": z[1:] * z[:-1],
        "repeat across the batch": z[:, 1:] * z[:, :-1],
        "repeat across actions": z[..., 1:] * z[..., :-1],
    }
    problems = [
        problem
        for problem, terms in statistics.items()
        if not abs(terms.sum()) <= _STANDARD_ERRORS * math.sqrt(terms.size)
    ]
    assert not problems, f"the draws {', and '.join(problems)}"


def check_reparameterized(trial):
    check_draws(trial)
    if found := trial.gradients():
        u, (by_mu, by_std) = found
        mu, std = trial.inputs
        np.testing.assert_allclose(by_mu, np.ones_like(mu), rtol=1e-6, err_msg="∂u/∂μ should be 1")
        np.testing.assert_allclose(by_std, (u - mu) / std, atol=1e-5, err_msg="∂u/∂σ should be ε")


def check_log_prob(log_prob, expected, slack=0.0):
    assert log_prob.shape == expected.shape, f"log_prob has shape {log_prob.shape}, expected {expected.shape}"
    error = abs(log_prob - expected)
    assert (error <= 1e-5 * (1 + abs(expected)) + slack).all(), f"log_prob is off by up to {error.max():.3g}"


def unsquash(action, mu, std):
    assert action.shape == mu.shape, f"the action has shape {action.shape}, expected {mu.shape}"
    assert (abs(action) < 1).all(), "the action is not squashed into (-1, 1)"
    return np.arctanh(action.astype(np.float64))


def recover_from_squashed(output, mu, std, corrected=True):
    action, log_prob = output
    u = unsquash(action, mu, std)
    # A float32 tanh is a few roundings off, which arctanh magnifies by cosh² u.
    u_error = 4 * np.finfo(np.float32).eps * np.cosh(u) ** 2
    slack = (u_error * (abs(u - mu) / std**2 + 2)).sum(-1)
    check_log_prob(log_prob, log_density(u, mu, std) - corrected * log_tanh_slope(u), slack)
    return u
