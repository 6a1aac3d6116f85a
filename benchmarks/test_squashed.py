"""The head of a SAC or LAC actor: draw u, and return tanh u with its log-density."""

from functools import partial

from opbench import Op

from .common import ACTION, BATCH_SWEEP, WITH_SCRIPT
from .gaussian import LOG_2, LOG_SQRT_2PI, TFP, check_draws, policy_outputs, recover_from_squashed, with_key
from .squashed_stages import STAGES

squashed_log_prob = Op(
    "squashed_log_prob",
    inputs=policy_outputs,
    check=partial(check_draws, recover=recover_from_squashed),
    full_sizes=BATCH_SWEEP,
    stages=STAGES,
)

# The tuned forms reuse ε for (u − μ) / σ, sum once, and add all constants at the end.
CONSTANT = -ACTION * (LOG_SQRT_2PI + 2 * LOG_2)


@squashed_log_prob.implement("numpy")
def _(np):
    rng = np.random.default_rng(1)

    def chain(mu, std):
        u = mu + std * rng.standard_normal(mu.shape, np.float32)
        log_prob = (-0.5 * ((u - mu) / std) ** 2 - np.log(std) - LOG_SQRT_2PI).sum(-1)
        return np.tanh(u), log_prob - (2 * (LOG_2 - u - np.logaddexp(-2 * u, 0))).sum(-1)

    return chain


@squashed_log_prob.implement("torch")
def _(torch):
    def chain(mu, std):
        normal = torch.distributions.Normal(mu, std)
        u = normal.rsample()
        correction = (2 * (LOG_2 - u - torch.nn.functional.softplus(-2 * u))).sum(-1)
        return torch.tanh(u), normal.log_prob(u).sum(-1) - correction

    return chain


@squashed_log_prob.implement("torch", variant="inplace", modes="eager")
def _(torch):
    def chain(mu, std):
        normal = torch.distributions.Normal(mu, std)
        u = normal.rsample()
        log_prob = normal.log_prob(u).sum(-1)
        log_prob -= (2 * (LOG_2 - u - torch.nn.functional.softplus(-2 * u))).sum(-1)
        return torch.tanh(u), log_prob

    return chain


@squashed_log_prob.implement("torch", variant="transform")
def _(torch):
    from torch.distributions import Normal, TanhTransform, TransformedDistribution

    def chain(mu, std):
        squashed = TransformedDistribution(Normal(mu, std), [TanhTransform(cache_size=1)])
        action = squashed.rsample()
        return action, squashed.log_prob(action).sum(-1)

    return chain


@squashed_log_prob.implement("torch", variant="tuned", modes=WITH_SCRIPT)
def _(torch):
    def chain(mu, std, constant: float = CONSTANT):  # TorchScript reads no global floats.
        noise = torch.randn_like(mu)
        u = torch.addcmul(mu, std, noise)
        # Minus the log-density of each action, in fused steps; logaddexp(u, −u) is u + softplus(−2u).
        terms = torch.addcmul(std.log(), noise, noise, value=0.5).sub(torch.logaddexp(u, -u), alpha=2)
        return torch.tanh(u), torch.rsub(terms.sum(-1), constant)

    return chain


@squashed_log_prob.implement("tensorflow", requires=TFP)
def _(tf):
    import tensorflow_probability as tfp

    def chain(mu, std):
        normal = tfp.distributions.Normal(mu, std)
        u = normal.sample()
        correction = tf.reduce_sum(2 * (LOG_2 - u - tf.nn.softplus(-2 * u)), -1)
        return tf.tanh(u), tf.reduce_sum(normal.log_prob(u), -1) - correction

    return chain


@squashed_log_prob.implement("tensorflow", variant="bijector", requires=TFP)
def _(tf):
    import tensorflow_probability as tfp

    def chain(mu, std):
        normal = tfp.distributions.Normal(mu, std)
        squashed = tfp.distributions.TransformedDistribution(normal, tfp.bijectors.Tanh())
        action = squashed.sample()
        return action, tf.reduce_sum(squashed.log_prob(action), -1)

    return chain


@squashed_log_prob.implement("tensorflow", variant="tuned")
def _(tf):
    def chain(mu, std):
        noise = tf.random.normal(mu.shape)
        u = mu + std * noise
        terms = 2 * (u + tf.nn.softplus(-2 * u)) - 0.5 * tf.square(noise) - tf.math.log(std)
        return tf.tanh(u), tf.reduce_sum(terms, -1) + CONSTANT

    return chain


@squashed_log_prob.implement("jax")
def _(jax, *, compile):
    def chain(key, mu, std):
        key, subkey = jax.random.split(key)
        u = mu + std * jax.random.normal(subkey, mu.shape)
        correction = (2 * (LOG_2 - u - jax.nn.softplus(-2 * u))).sum(-1)
        return key, (jax.numpy.tanh(u), jax.scipy.stats.norm.logpdf(u, mu, std).sum(-1) - correction)

    return with_key(jax, compile(chain))


@squashed_log_prob.cases
def test_squashed_log_prob(case):
    case.measure()
