"""Drawing actions from a Gaussian policy, without and with the reparameterization trick."""

from opbench import Op

from .common import BATCH_SWEEP
from .gaussian import TFP, check_draws, check_reparameterized, policy_outputs, with_key

sample = Op("sample", inputs=policy_outputs, check=check_draws, full_sizes=BATCH_SWEEP)
rsample = Op(
    "rsample", inputs=policy_outputs, check=check_reparameterized, differentiable=True, full_sizes=BATCH_SWEEP
)


@sample.implement("numpy")
@rsample.implement("numpy")
def _(np):
    rng = np.random.default_rng(1)
    return lambda mu, std: mu + std * rng.standard_normal(mu.shape, np.float32)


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
def _(tf):
    return lambda mu, std: mu + std * tf.random.normal(mu.shape)


@sample.implement("jax")
@rsample.implement("jax")
def _(jax, *, compile):
    def draw(key, mu, std):
        key, subkey = jax.random.split(key)
        return key, mu + std * jax.random.normal(subkey, mu.shape)

    return with_key(jax, compile(draw))


@sample.cases
def test_sample(case):
    case.measure()


@rsample.cases
def test_rsample(case):
    case.measure()
