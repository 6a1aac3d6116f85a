"""The head of a SAC or LAC actor: draw u, and return tanh u with its log-density."""

from functools import partial

from opbench import Op

from .common import WITH_SCRIPT, axes
from .gaussian import (
    LOG_2,
    LOG_SQRT_2PI,
    TFP,
    check_draws,
    check_log_prob,
    log_density,
    numpy_noise,
    policy_outputs,
    recover_from_squashed,
    with_key,
)

LABELS = DRAW, LOG_PROB, TANH, CORRECTION = "draw", "+ log_prob", "+ tanh", "+ correction"
# The tuned forms reuse ε for (u − μ) / σ, sum once, and add this for each action at the end.
CONSTANT = -(LOG_SQRT_2PI + 2 * LOG_2)


def recover(last, output, mu, std, dtype):
    if last == DRAW:
        return output
    if last == LOG_PROB:
        u, log_prob = output
        check_log_prob(log_prob, log_density(u, mu, std), dtype)
        return u
    return recover_from_squashed(output, mu, std, dtype, corrected=last == CORRECTION)


def declare(name, last, **options):
    check = partial(check_draws, recover=partial(recover, last))
    return Op(name, axes=axes("batch", "act"), inputs=policy_outputs, check=check, **options)


STAGES = {last: declare(f"squashed_log_prob_to_{last.removeprefix('+ ')}", last) for last in LABELS}
squashed_log_prob = declare("squashed_log_prob", CORRECTION, stages=STAGES)


def implement_plain(framework, **options):
    """The op and its stages, for `opbench explain`, are one chain that returns after its `last` stage."""

    def register(factory):
        squashed_log_prob.implement(framework, **options)(factory)
        for last, stage in STAGES.items():
            stage.implement(framework, **options)(partial(factory, last=last))

    return register


@implement_plain("numpy")
def _(np, *, dtype, last=CORRECTION):
    noise = numpy_noise(dtype)

    def chain(mu, std):
        u = mu + std * noise(mu.shape)
        if last == DRAW:
            return u
        log_prob = (-0.5 * ((u - mu) / std) ** 2 - np.log(std) - LOG_SQRT_2PI).sum(-1)
        if last == CORRECTION:
            log_prob = log_prob - (2 * (LOG_2 - u - np.logaddexp(-2 * u, 0))).sum(-1)
        return u if last == LOG_PROB else np.tanh(u), log_prob

    return chain


@implement_plain("torch")
def _(torch, *, last=CORRECTION):
    def chain(mu, std):
        normal = torch.distributions.Normal(mu, std)
        u = normal.rsample()
        if last == DRAW:
            return u
        log_prob = normal.log_prob(u).sum(-1)
        if last == CORRECTION:
            log_prob = log_prob - (2 * (LOG_2 - u - torch.nn.functional.softplus(-2 * u))).sum(-1)
        return u if last == LOG_PROB else torch.tanh(u), log_prob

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
        # The compiler would replace `randn_like` with its own generator, which is slower on a CPU.
        noise = torch.empty_like(mu).normal_()
        u = torch.addcmul(mu, std, noise)
        # Minus the log-density of each action, in fused steps; logaddexp(u, −u) is u + softplus(−2u).
        terms = torch.addcmul(std.log(), noise, noise, value=0.5).sub(torch.logaddexp(u, -u), alpha=2)
        return torch.tanh(u), torch.rsub(terms.sum(-1), constant * mu.size(-1))

    return chain


@implement_plain("tensorflow", requires=TFP)
def _(tf, *, last=CORRECTION):
    import tensorflow_probability as tfp

    def chain(mu, std):
        normal = tfp.distributions.Normal(mu, std)
        u = normal.sample()
        if last == DRAW:
            return u
        log_prob = tf.reduce_sum(normal.log_prob(u), -1)
        if last == CORRECTION:
            log_prob = log_prob - tf.reduce_sum(2 * (LOG_2 - u - tf.nn.softplus(-2 * u)), -1)
        return u if last == LOG_PROB else tf.tanh(u), log_prob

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
        noise = tf.random.normal(mu.shape, dtype=mu.dtype)
        u = mu + std * noise
        terms = 2 * (u + tf.nn.softplus(-2 * u)) - 0.5 * tf.square(noise) - tf.math.log(std)
        return tf.tanh(u), tf.reduce_sum(terms, -1) + CONSTANT * mu.shape[-1]

    return chain


@implement_plain("jax")
def _(jax, *, compile, last=CORRECTION):
    def chain(key, mu, std):
        key, subkey = jax.random.split(key)
        u = mu + std * jax.random.normal(subkey, mu.shape, mu.dtype)
        if last == DRAW:
            return key, u
        log_prob = jax.scipy.stats.norm.logpdf(u, mu, std).sum(-1)
        if last == CORRECTION:
            log_prob = log_prob - (2 * (LOG_2 - u - jax.nn.softplus(-2 * u))).sum(-1)
        return key, (u if last == LOG_PROB else jax.numpy.tanh(u), log_prob)

    return with_key(jax, compile(chain))


test_squashed_log_prob = squashed_log_prob.test()
