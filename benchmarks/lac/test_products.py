"""The BLAS floor of `lac_learn`: the matrix products that the step cannot do without, and nothing else."""

from opbench import Op

from ..common import HIDDEN
from .problem import AXES, BATCH, FEATURES, critic_layers


def product_shapes(batch, obs, act, hidden=None):
    """(rows, inner, columns), with the heads merged and the passes through one network batched.

    The step is free to compute any of them transposed, and BLAS is fastest with the narrow side as the rows.
    """
    n, width, features = batch, hidden or HIDDEN, hidden or FEATURES
    actor, critic = [(obs, width), (width, width), (width, 2 * act)], critic_layers(obs, act, features)
    forward = [(rows, *layer) for rows in (n, 2 * n) for layer in actor + critic]
    by_inputs = [(2 * n, features, features), (n, features, act), *((2 * n, j, i) for i, j in actor[1:])]
    by_weights = [*((i, 2 * n, j) for i, j in actor), *((i, n, j) for i, j in critic)]
    return [(min(i, j), k, max(i, j)) for i, k, j in forward + by_inputs + by_weights]


def draw_factors(rng, **dims):
    """One array of each shape. The step, too, reads most of its arrays several times, from the cache."""
    shapes = {shape for n, k, m in product_shapes(**dims) for shape in [(n, k), (k, m)]}
    return dims, {shape: rng.standard_normal(shape) for shape in sorted(shapes)}


def products(dims, factors):
    return [factors[n, k] @ factors[k, m] for n, k, m in product_shapes(**dims)]


lac_products = Op(
    "lac_products",
    axes=AXES,
    inputs=draw_factors,
    reference=products,
    tolerance=1e-4,
    sizes=(),
    full_sizes=(BATCH,),
)


# Only where BLAS is called directly, into arrays that exist. A compiler would merge products of equal shapes.
@lac_products.implement("numpy")
@lac_products.implement("torch", modes="eager")
def _(module, dims, *, device, dtype):
    placement = {} if module.__name__ == "numpy" else {"device": device}
    shapes = product_shapes(**dims)
    # Equal products share their array, as the step's do once it has finished with one.
    outs = {(n, k, m): module.empty((n, m), dtype=dtype, **placement) for n, k, m in shapes}
    work = [((n, k), (k, m), outs[n, k, m]) for n, k, m in shapes]
    return lambda factors: [
        module.matmul(factors[left], factors[right], out=out) for left, right, out in work
    ]


test_lac_products = lac_products.test()
