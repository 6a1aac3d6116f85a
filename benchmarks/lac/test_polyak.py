"""Moving the 12 arrays of the target actor and critic towards the networks."""

import numpy as np

from opbench import Op

from ..common import HALVES, RESOLUTION
from .agents import TORCH
from .problem import NETWORK_AXES, TAU, draw_networks
from .reference import polyak


def targets_and_networks(rng, *, dtype, **dims):
    """In half precision, a step only shows in targets that are far smaller than the networks."""
    scale = TAU if dtype in HALVES else 1
    return [scale * target for target in draw_networks(rng, **dims)], draw_networks(rng, **dims)


def check_averages(trial):
    expected = trial.inputs[0]
    for step in range(1, 4):
        expected = polyak(expected, trial.inputs[1])
        # Each step rounds a few times. In float32 this is 1e-7, where a weight moves by about 5e-4.
        rounding = 2.3 * RESOLUTION[trial.case.dtype] * max(abs(target).max() for target in expected)
        for actual, right in zip(trial.call(), expected, strict=True):
            assert actual.shape == right.shape, f"a target has shape {actual.shape}, expected {right.shape}"
            np.testing.assert_allclose(
                actual, right, 0, rounding * step, err_msg=f"a target after step {step}"
            )
        trial.redraw()


polyak_update = Op(
    "polyak_update",
    axes=NETWORK_AXES,
    inputs=targets_and_networks,
    check=check_averages,
    sizes=("agent",),
)


@polyak_update.implement("numpy")
def _(np, targets):
    def update(networks):
        for target, online in zip(targets, networks, strict=True):
            target += TAU * (online - target)
        return targets

    return update


def in_torch(average, targets):
    def update(networks):
        average(targets, networks)
        return targets

    return update


@polyak_update.implement("torch")
def _(torch, targets):
    return in_torch(TORCH.load().polyak, targets)


@polyak_update.implement("torch", variant="tuned", modes="eager")
def _(torch, targets):
    return in_torch(TORCH.load().polyak_at_once, targets)


@polyak_update.implement("tensorflow")
def _(tf, targets, *, compile):
    variables = [tf.Variable(target) for target in targets]

    @compile
    def assign(networks):
        for target, online in zip(variables, networks, strict=True):
            target.assign((1 - TAU) * target + TAU * online)

    def update(networks):
        assign(networks)
        return variables

    return update


def jax_average(**options):
    def factory(jax, targets, *, compile):
        def average(targets, networks):
            return jax.tree.map(lambda target, online: (1 - TAU) * target + TAU * online, targets, networks)

        compiled = compile(average, **options)

        def update(networks):
            nonlocal targets
            targets = compiled(targets, networks)
            return targets

        return update

    return factory


polyak_update.implement("jax")(jax_average())
polyak_update.implement("jax", variant="tuned", modes="jit")(jax_average(donate_argnums=0))


test_polyak_update = polyak_update.test()
