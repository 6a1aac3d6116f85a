"""What each framework and mode costs before it does any work."""

from opbench import Op

from .common import WITH_SCRIPT, axes

empty_call = Op(
    "empty_call",
    axes=axes("batch", "obs"),
    sizes=[256],
    inputs=lambda rng, batch, obs: (rng.standard_normal((batch, obs)),),
    reference=lambda x: x,
)


@empty_call.implement("autograd")
@empty_call.implement("jax")
@empty_call.implement("tensorflow")
@empty_call.implement("torch", modes=WITH_SCRIPT)
@empty_call.implement("numpy")
def _(framework):
    def identity(x):
        return x

    return identity


test_empty_call = empty_call.test()
