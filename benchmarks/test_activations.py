"""Elementwise ops: ReLU on a hidden layer, tanh and softplus on actions."""

import numpy as np

from opbench import Op

from .common import ACTION, BATCH_SWEEP, HIDDEN, WITH_SCRIPT


def hidden_layer(rng, batch):
    return (rng.standard_normal((batch, HIDDEN)),)


def actions(rng, batch):
    return (2 * rng.standard_normal((batch, ACTION)),)


relu = Op("relu", inputs=hidden_layer, reference=lambda x: np.where(x > 0, x, 0), full_sizes=BATCH_SWEEP)


@relu.implement("numpy")
def _(np):
    return lambda x: np.maximum(x, 0)


@relu.implement("torch", modes=WITH_SCRIPT)
def _(torch):
    def relu(x):
        return torch.relu(x)

    return relu


@relu.implement("tensorflow")
def _(tf):
    return lambda x: tf.nn.relu(x)


@relu.implement("jax")
def _(jax):
    return lambda x: jax.nn.relu(x)


@relu.cases
def test_relu(case):
    case.measure()


tanh = Op("tanh", inputs=actions, reference=np.tanh, full_sizes=BATCH_SWEEP)


@tanh.implement("numpy")
def _(np):
    return lambda x: np.tanh(x)


@tanh.implement("torch", modes=WITH_SCRIPT)
def _(torch):
    def tanh(x):
        return torch.tanh(x)

    return tanh


@tanh.implement("tensorflow")
def _(tf):
    return lambda x: tf.tanh(x)


@tanh.implement("jax")
def _(jax):
    return lambda x: jax.numpy.tanh(x)


@tanh.cases
def test_tanh(case):
    case.measure()


softplus = Op("softplus", inputs=actions, reference=lambda x: np.log1p(np.exp(x)), full_sizes=BATCH_SWEEP)


@softplus.implement("numpy")
def _(np):
    return lambda x: np.logaddexp(x, 0)


@softplus.implement("torch", modes=WITH_SCRIPT)
def _(torch):
    def softplus(x):
        return torch.nn.functional.softplus(x)

    return softplus


@softplus.implement("tensorflow")
def _(tf):
    return lambda x: tf.nn.softplus(x)


@softplus.implement("jax")
def _(jax):
    return lambda x: jax.nn.softplus(x)


@softplus.cases
def test_softplus(case):
    case.measure()
