"""A dense layer, xW + b: forward, and forward plus backward."""

import numpy as np

from opbench import Op

from .common import HALVES, WITH_SCRIPT, axes

# A number is a batch through a hidden layer. A label is another layer of the default agent.
OTHER_LAYERS = {"8to64": {"fan_in": 8, "hidden": 64}, "128to128": {"hidden": 128}}
SHAPES = {"axes": axes("batch", "hidden"), "labels": OTHER_LAYERS, "full_sizes": OTHER_LAYERS}


def layer_and_batch(rng, batch, hidden, fan_in=None):
    fan_in = fan_in or hidden
    bound = fan_in**-0.5
    w, b = rng.uniform(-bound, bound, (fan_in, hidden)), rng.uniform(-bound, bound, hidden)
    return w, b, rng.standard_normal((batch, fan_in))


def with_upstream_gradient(rng, *, dtype, **dims):
    """TensorFlow and NumPy sum half precision in half precision, which only a few whole numbers survive."""
    w, b, x = layer_and_batch(rng, **dims)
    upstream = rng.standard_normal((len(x), len(b)))
    if dtype in HALVES:
        upstream = np.sign(upstream) * (rng.random(upstream.shape) < 256 / len(x))
    return w, b, x, upstream


def forward(w, b, x):
    return x @ w + b


def forward_and_backward(w, b, x, upstream):
    return x @ w + b, x.T @ upstream, upstream.sum(0)


def torch_layer(torch, w, b):
    layer = torch.nn.Linear(*w.shape, device=w.device, dtype=w.dtype)
    layer.load_state_dict({"weight": w.T, "bias": b})
    return layer


def keras_layer(tf, w, b):
    layer = tf.keras.layers.Dense(w.shape[1], dtype=w.dtype.name)
    layer.build((None, w.shape[0]))
    layer.set_weights([w.numpy(), b.numpy()])
    return layer


linear = Op("linear", inputs=layer_and_batch, reference=forward, **SHAPES)


@linear.implement("numpy")
@linear.implement("jax")
def _(module):
    return lambda w, b, x: x @ w + b


@linear.implement("torch", modes=WITH_SCRIPT)
def _(torch, w, b):
    return torch_layer(torch, w, b)


@linear.implement("tensorflow")
def _(tf, w, b):
    return keras_layer(tf, w, b)


test_linear = linear.test()


linear_backward = Op(
    "linear_backward",
    inputs=with_upstream_gradient,
    reference=forward_and_backward,
    tolerance=1e-4,  # The gradients are float32 sums over a batch of up to 65536.
    **SHAPES,
)


@linear_backward.implement("numpy")
def _(np):
    return lambda w, b, x, upstream: (x @ w + b, x.T @ upstream, upstream.sum(0))


@linear_backward.implement("torch", modes=WITH_SCRIPT)
def _(torch, w, b, *, compile):
    layer = torch_layer(torch, w, b)
    compiled = compile(layer)

    def step(x, upstream):
        layer.zero_grad()
        y = compiled(x)
        y.backward(upstream)
        return y, layer.weight.grad.T, layer.bias.grad

    return step


@linear_backward.implement("tensorflow")
def _(tf, w, b):
    layer = keras_layer(tf, w, b)

    def step(x, upstream):
        with tf.GradientTape() as tape:
            y = layer(x)
        return y, *tape.gradient(y, layer.trainable_variables, upstream)

    return step


@linear_backward.implement("jax")
def _(jax):
    def step(w, b, x, upstream):
        y, backward = jax.vjp(lambda w, b: x @ w + b, w, b)
        return y, *backward(upstream)

    return step


test_linear_backward = linear_backward.test()
