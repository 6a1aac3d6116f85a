"""Plausible mistakes, each of which the suite's own checks must reject."""

import numpy as np
import pytest


def normal(rng, shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize("size", [1, 256])
@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng, mu, std: mu + std * (normal(rng, mu.shape) + 0.2), "wrong mean"),
        (lambda rng, mu, std: mu + std**2 * normal(rng, mu.shape), "wrong variance"),
        (lambda rng, mu, std: mu + std * 12**0.5 * (rng.random(mu.shape, np.float32) - 0.5), "not normal"),
        (lambda rng, mu, std: mu + std * normal(np.random.default_rng(5), mu.shape), "from call to call"),
        (lambda rng, mu, std: mu + std * normal(rng, (len(mu), 1)), "along axis 1"),
    ],
)
def test_a_wrong_sampler_fails(suite, prepared, draw, message, size):
    rng = np.random.default_rng(1)
    with pytest.raises(AssertionError, match=message):
        prepared(
            suite("test_sampling").sample, factory=lambda np: lambda mu, std: draw(rng, mu, std), size=size
        )


def test_noise_shared_by_the_batch_fails(suite, prepared):
    rng = np.random.default_rng(1)
    with pytest.raises(AssertionError, match="along axis 0"):
        prepared(suite("test_sampling").sample, factory=lambda np: lambda mu, std: mu + std * normal(rng, 3))


def test_a_jax_key_that_is_never_split_fails(suite, prepared):
    def factory(jax):
        return lambda mu, std: mu + std * jax.random.normal(jax.random.key(0), mu.shape)

    with pytest.raises(AssertionError, match="from call to call"):
        prepared(suite("test_sampling").sample, "jax", factory=factory)


def test_draws_under_xla_differ_and_need_no_seed(suite, prepared):
    case = prepared(suite("test_sampling").sample, "tensorflow", "xla")
    assert (case.call().numpy() != case.call().numpy()).any()


@pytest.mark.parametrize(
    ("framework", "factory"),
    [
        ("torch", lambda torch: lambda mu, std: torch.distributions.Normal(mu, std).sample()),
        ("tensorflow", lambda tf: lambda mu, std: mu + tf.stop_gradient(std) * tf.random.normal(mu.shape)),
    ],
)
def test_an_rsample_without_gradients_fails(suite, prepared, framework, factory):
    with pytest.raises(AssertionError, match="should be"):
        prepared(suite("test_sampling").rsample, framework, factory=factory)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("size", [1, 256])
@pytest.mark.parametrize("floor", [0, 1e-6])
def test_the_textbook_correction_fails_at_20(suite, prepared, floor, size):
    def factory(np):
        return lambda u: np.log(1 - np.tanh(u) ** 2 + floor).sum(-1)

    with pytest.raises(AssertionError, match=r"at \[0\]"):
        prepared(suite("test_densities").squash_correction, factory=factory, size=size)


def test_a_correction_on_the_squashed_action_fails(suite, prepared):
    gaussian, rng = suite("gaussian"), np.random.default_rng(1)

    def chain(mu, std):
        u = mu + std * normal(rng, mu.shape)
        return np.tanh(u), gaussian.log_density(u, mu, std) - gaussian.log_tanh_slope(np.tanh(u))

    with pytest.raises(AssertionError, match="log_prob is off"):
        prepared(suite("test_squashed").squashed_log_prob, factory=lambda np: chain)


@pytest.mark.parametrize(
    "mistake", [{"betas": (0.89, 0.999)}, {"betas": (0.9, 0.99)}, {"eps": 1e-7}, {"weight_decay": 1e-6}]
)
def test_a_misconfigured_adam_fails(suite, prepared, mistake):
    adam = suite("test_adam")
    with pytest.raises(AssertionError, match="a parameter is off"):
        prepared(adam.adam_step, "torch", factory=adam.torch_adam(**mistake))


def test_keras_is_held_to_its_own_epsilon(suite, prepared, monkeypatch):
    adam = suite("test_adam")
    prepared(adam.adam_step, "tensorflow")
    monkeypatch.setattr(suite("adam"), "KERAS_EPSILON", adam.EPSILON)
    with pytest.raises(AssertionError, match="after step 1,"):
        prepared(adam.adam_step, "tensorflow")


def test_repeating_adam_does_not_reach_denormals(suite, prepared):
    case = prepared(suite("test_adam").adam_step)
    with np.errstate(under="raise"):
        for _ in range(3000):
            parameters = case.call()
    assert all(np.isfinite(parameter).all() for parameter in parameters)
