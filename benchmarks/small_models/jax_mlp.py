"""The MLP in JAX."""

from collections.abc import Sequence

import jax


def forward(parameters: Sequence[jax.Array], x: jax.Array) -> jax.Array:
    for w, b in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        x = jax.nn.relu(x @ w + b)
    return x @ parameters[-2] + parameters[-1]


def mse(parameters: Sequence[jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
    return ((forward(parameters, x) - y) ** 2).mean()
