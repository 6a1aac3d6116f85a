"""The log-density of a Gaussian policy's action, and the correction for squashing it with tanh."""

from opbench import Op

from .common import WITH_SCRIPT, axes
from .gaussian import LOG_2, LOG_SQRT_2PI, TFP, log_density, log_tanh_slope, policy_outputs


def actions_and_policy(rng, batch, act):
    mu, std = policy_outputs(rng, batch, act)
    return rng.normal(mu, std), mu, std


log_prob = Op("log_prob", axes=axes("batch", "act"), inputs=actions_and_policy, reference=log_density)


@log_prob.implement("numpy")
def _(np):
    return lambda u, mu, std: (-0.5 * ((u - mu) / std) ** 2 - np.log(std) - LOG_SQRT_2PI).sum(-1)


@log_prob.implement("torch")
def _(torch):
    return lambda u, mu, std: torch.distributions.Normal(mu, std).log_prob(u).sum(-1)


# torch.compile never validates, so its `plain` is this already.
@log_prob.implement("torch", variant="unvalidated", modes="eager")
def _(torch):
    return lambda u, mu, std: torch.distributions.Normal(mu, std, validate_args=False).log_prob(u).sum(-1)


@log_prob.implement("torch", variant="formula", modes=WITH_SCRIPT)
def _(torch):
    def log_prob(u, mu, std, log_sqrt_2pi: float = LOG_SQRT_2PI):  # TorchScript reads no global floats.
        return (-0.5 * ((u - mu) / std) ** 2 - std.log() - log_sqrt_2pi).sum(-1)

    return log_prob


@log_prob.implement("tensorflow", requires=TFP)
def _(tf):
    import tensorflow_probability as tfp

    return lambda u, mu, std: tf.reduce_sum(tfp.distributions.Normal(mu, std).log_prob(u), -1)


@log_prob.implement("tensorflow", variant="formula")
def _(tf):
    def log_prob(u, mu, std):
        return tf.reduce_sum(-0.5 * tf.square((u - mu) / std) - tf.math.log(std) - LOG_SQRT_2PI, -1)

    return log_prob


@log_prob.implement("jax")
def _(jax):
    return lambda u, mu, std: jax.scipy.stats.norm.logpdf(u, mu, std).sum(-1)


test_log_prob = log_prob.test()


def unsquashed_actions(rng, batch, act):
    """Includes ±20, where tanh rounds to 1 and the textbook ln(1 − tanh² u) is infinite."""
    u = 2 * rng.standard_normal((batch, act))
    u.flat[: min(2, u.size - 1)] = 20, -20  # One value stays random, however few there are.
    return (u,)


squash_correction = Op(
    "squash_correction", axes=axes("batch", "act"), inputs=unsquashed_actions, reference=log_tanh_slope
)


@squash_correction.implement("numpy")
def _(np):
    return lambda u: (2 * (LOG_2 - u - np.logaddexp(-2 * u, 0))).sum(-1)


@squash_correction.implement("torch", modes=WITH_SCRIPT)
def _(torch):
    def correction(u, log_2: float = LOG_2):
        return (2 * (log_2 - u - torch.nn.functional.softplus(-2 * u))).sum(-1)

    return correction


@squash_correction.implement("tensorflow")
def _(tf):
    return lambda u: tf.reduce_sum(2 * (LOG_2 - u - tf.nn.softplus(-2 * u)), -1)


@squash_correction.implement("jax")
def _(jax):
    return lambda u: (2 * (LOG_2 - u - jax.nn.softplus(-2 * u))).sum(-1)


test_squash_correction = squash_correction.test()
