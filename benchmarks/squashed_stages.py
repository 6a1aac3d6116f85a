"""The plain `squashed_log_prob`, cut short after each stage, for `opbench explain`."""

from functools import partial

from opbench import Op

from .gaussian import (
    LOG_2,
    LOG_SQRT_2PI,
    TFP,
    check_draws,
    check_log_prob,
    log_density,
    policy_outputs,
    recover_from_squashed,
    with_key,
)

DRAW, LOG_PROB, TANH, CORRECTION = range(4)


def _recover(last, output, mu, std):
    if last == DRAW:
        return output
    if last == LOG_PROB:
        u, log_prob = output
        check_log_prob(log_prob, log_density(u, mu, std))
        return u
    return recover_from_squashed(output, mu, std, corrected=last == CORRECTION)


def _stage(name, last):
    check = partial(check_draws, recover=partial(_recover, last))
    stage = Op(f"squashed_log_prob_to_{name}", inputs=policy_outputs, check=check)

    def finish(u, log_prob, tanh, correction):
        """The stages after the draw. Each is a function, so that one left out costs nothing."""
        if last == DRAW:
            return u
        if last == LOG_PROB:
            return u, log_prob()
        return tanh(u), log_prob() if last == TANH else log_prob() - correction()

    @stage.implement("numpy")
    def _(np):
        rng = np.random.default_rng(1)

        def chain(mu, std):
            u = mu + std * rng.standard_normal(mu.shape, np.float32)
            return finish(
                u,
                lambda: (-0.5 * ((u - mu) / std) ** 2 - np.log(std) - LOG_SQRT_2PI).sum(-1),
                np.tanh,
                lambda: (2 * (LOG_2 - u - np.logaddexp(-2 * u, 0))).sum(-1),
            )

        return chain

    @stage.implement("torch")
    def _(torch):
        def chain(mu, std):
            normal = torch.distributions.Normal(mu, std)
            u = normal.rsample()
            return finish(
                u,
                lambda: normal.log_prob(u).sum(-1),
                torch.tanh,
                lambda: (2 * (LOG_2 - u - torch.nn.functional.softplus(-2 * u))).sum(-1),
            )

        return chain

    @stage.implement("tensorflow", requires=TFP)
    def _(tf):
        import tensorflow_probability as tfp

        def chain(mu, std):
            normal = tfp.distributions.Normal(mu, std)
            u = normal.sample()
            return finish(
                u,
                lambda: tf.reduce_sum(normal.log_prob(u), -1),
                tf.tanh,
                lambda: tf.reduce_sum(2 * (LOG_2 - u - tf.nn.softplus(-2 * u)), -1),
            )

        return chain

    @stage.implement("jax")
    def _(jax, *, compile):
        def chain(key, mu, std):
            key, subkey = jax.random.split(key)
            u = mu + std * jax.random.normal(subkey, mu.shape)
            return key, finish(
                u,
                lambda: jax.scipy.stats.norm.logpdf(u, mu, std).sum(-1),
                jax.numpy.tanh,
                lambda: (2 * (LOG_2 - u - jax.nn.softplus(-2 * u))).sum(-1),
            )

        return with_key(jax, compile(chain))

    return stage


STAGES = {
    "draw": _stage("draw", DRAW),
    "+ log_prob": _stage("log_prob", LOG_PROB),
    "+ tanh": _stage("tanh", TANH),
    "+ correction": _stage("correction", CORRECTION),
}
