"""Elementwise ops: ReLU on a hidden layer, tanh and softplus on actions."""

import numpy as np

from opbench import Op

from .common import WITH_SCRIPT, axes


def hidden_layer(rng, batch, hidden):
    return (rng.standard_normal((batch, hidden)),)


def actions(rng, batch, act):
    return (2 * rng.standard_normal((batch, act)),)


relu = Op(
    "relu", axes=axes("batch", "hidden"), inputs=hidden_layer, reference=lambda x: np.where(x > 0, x, 0)
)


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


test_relu = relu.test()


tanh = Op("tanh", axes=axes("batch", "act"), inputs=actions, reference=np.tanh)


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


test_tanh = tanh.test()


softplus = Op("softplus", axes=axes("batch", "act"), inputs=actions, reference=lambda x: np.log1p(np.exp(x)))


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


test_softplus = softplus.test()
