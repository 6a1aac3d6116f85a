"""Drawing actions from a Gaussian policy, without and with the reparameterization trick."""

from opbench import Op

from .common import axes
from .gaussian import TFP, check_draws, check_reparameterized, numpy_noise, policy_outputs, with_key

sample = Op("sample", axes=axes("batch", "act"), inputs=policy_outputs, check=check_draws)
rsample = Op(
    "rsample",
    axes=axes("batch", "act"),
    inputs=policy_outputs,
    check=check_reparameterized,
    differentiable=True,
)


@sample.implement("numpy")
@rsample.implement("numpy")
def _(np, *, dtype):
    noise = numpy_noise(dtype)
    return lambda mu, std: mu + std * noise(mu.shape)


@sample.implement("torch")
def _(torch):
    return lambda mu, std: torch.distributions.Normal(mu, std).sample()


@rsample.implement("torch")
def _(torch):
    return lambda mu, std: torch.distributions.Normal(mu, std).rsample()


@rsample.implement("torch", variant="formula", modes=("eager", "script"))
def _(torch):
    def rsample(mu, std):
        return mu + std * torch.randn_like(mu)

    return rsample


@sample.implement("tensorflow", requires=TFP)
def _(tf):
    import tensorflow_probability as tfp

    return lambda mu, std: tf.stop_gradient(tfp.distributions.Normal(mu, std).sample())


@rsample.implement("tensorflow", requires=TFP)
def _(tf):
    import tensorflow_probability as tfp

    return lambda mu, std: tfp.distributions.Normal(mu, std).sample()


@rsample.implement("tensorflow", variant="formula")
def _(tf, *, dtype):
    return lambda mu, std: mu + std * tf.random.normal(mu.shape, dtype=dtype)


@sample.implement("jax")
@rsample.implement("jax")
def _(jax, *, compile):
    def draw(key, mu, std):
        key, subkey = jax.random.split(key)
        return key, mu + std * jax.random.normal(subkey, mu.shape, mu.dtype)

    return with_key(jax, compile(draw))


test_sample = sample.test()
test_rsample = rsample.test()
