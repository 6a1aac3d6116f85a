"""A diagonal Gaussian policy: its inputs, float64 references, and checks for random draws."""

import math
from functools import partial

import numpy as np

from .common import HALVES, RESOLUTION

LOG_2 = math.log(2)
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
TFP = "tensorflow_probability"

# Of a log-density, relative to 1 plus its size.
_LOG_PROB_TOLERANCES = {"float64": 1e-10, "float32": 1e-5, "float16": 5e-3, "bfloat16": 3e-2}


def policy_outputs(rng, batch, act):
    """μ and σ. They keep |u| below about 4, where float32 still lets a check recover u from tanh u."""
    return rng.uniform(-0.6, 0.6, (batch, act)), rng.uniform(0.2, 0.6, (batch, act))


def numpy_noise(dtype):
    """A function from a shape to standard normal draws. NumPy draws none in float16."""
    draw = np.random.default_rng(1).standard_normal
    return (
        (lambda shape: draw(shape, "f").astype(dtype)) if dtype == "float16" else partial(draw, dtype=dtype)
    )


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


def check_draws(trial, recover=lambda output, mu, std, dtype: output):
    """Checks that u ~ N(μ, σ), independently. `recover` finds u in an output, and checks the rest of it."""

    def standardize(output, mu, std):
        u = recover(output, mu, std, trial.case.dtype)
        assert u.shape == mu.shape, f"a draw has shape {u.shape}, expected {mu.shape}"
        return (u - mu) / std

    trial.check_normal(standardize)


def check_reparameterized(trial):
    check_draws(trial)
    if found := trial.gradients():
        u, (by_mu, by_std) = found
        mu, std = trial.inputs
        # Dividing by σ magnifies the rounding of u, which is below 4, up to five times.
        rounding = 20 * RESOLUTION[trial.case.dtype]
        np.testing.assert_allclose(by_mu, np.ones_like(mu), rtol=1e-6, err_msg="∂u/∂μ should be 1")
        np.testing.assert_allclose(by_std, (u - mu) / std, atol=rounding, err_msg="∂u/∂σ should be ε")


def check_log_prob(log_prob, expected, dtype, slack=0.0):
    assert log_prob.shape == expected.shape, f"log_prob has shape {log_prob.shape}, expected {expected.shape}"
    error, allowed = abs(log_prob - expected), _LOG_PROB_TOLERANCES[dtype] * (1 + abs(expected)) + slack
    assert (error <= allowed).all(), f"log_prob is off by up to {error.max():.3g}"


def unsquash(action, mu, std, dtype):
    assert action.shape == mu.shape, f"the action has shape {action.shape}, expected {mu.shape}"
    # In half precision, a rare draw rounds to ±1.
    edge = 1 - RESOLUTION[dtype] / 4
    assert (abs(action) <= 1 if dtype in HALVES else abs(action) < 1).all(), (
        "the action is not within (-1, 1)"
    )
    return np.arctanh(action.astype(np.float64).clip(-edge, edge))


def recover_from_squashed(output, mu, std, dtype, corrected=True):
    action, log_prob = output
    u = unsquash(action, mu, std, dtype)
    # tanh is a few roundings off, or one where it is computed in a wider type. arctanh magnifies that.
    u_error = (1 if dtype in HALVES else 4) * RESOLUTION[dtype] * np.cosh(u) ** 2
    slack = (u_error * (abs(u - mu) / std**2 + 2)).sum(-1)
    check_log_prob(log_prob, log_density(u, mu, std) - corrected * log_tanh_slope(u), dtype, slack)
    return u
