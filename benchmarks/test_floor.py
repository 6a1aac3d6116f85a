"""What each framework and mode costs before it does any work."""

from opbench import Op

from .common import WITH_SCRIPT

empty_call = Op(
    "empty_call", inputs=lambda rng, batch: (rng.standard_normal((batch, 8)),), reference=lambda x: x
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


@empty_call.cases
def test_empty_call(case):
    case.measure()
