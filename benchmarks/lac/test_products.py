"""The BLAS floor of `lac_learn`: the matrix products that the step cannot do without, and nothing else."""

from opbench import Op

from ..common import ACTION, HIDDEN, OBSERVATION
from .problem import BATCH, FEATURES


def product_shapes(n):
    """(rows, inner, columns), with the heads merged and the passes through one network batched."""
    actor = [(OBSERVATION, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, 2 * ACTION)]
    critic = [(OBSERVATION + ACTION, FEATURES), (FEATURES, FEATURES)]
    forward = [(rows, *layer) for rows in (n, 2 * n) for layer in actor + critic]
    by_inputs = [(2 * n, FEATURES, FEATURES), (n, FEATURES, ACTION), *((2 * n, j, i) for i, j in actor[1:])]
    by_weights = [*((i, 2 * n, j) for i, j in actor), *((i, n, j) for i, j in critic)]
    return forward + by_inputs + by_weights


def draw_factors(rng, size):
    """One array of each shape. The step, too, reads most of its arrays several times, from the cache."""
    shapes = {shape for n, k, m in product_shapes(size) for shape in [(n, k), (k, m)]}
    return size, {shape: rng.standard_normal(shape) for shape in sorted(shapes)}


def products(size, factors):
    return [factors[n, k] @ factors[k, m] for n, k, m in product_shapes(size)]


lac_products = Op(
    "lac_products", inputs=draw_factors, reference=products, tolerance=1e-4, sizes=(), full_sizes=(BATCH,)
)


# Only where BLAS is called directly, into arrays that exist. A compiler would merge products of equal shapes.
@lac_products.implement("numpy")
@lac_products.implement("torch", modes="eager")
def _(module, size, *, device):
    placement = {} if module.__name__ == "numpy" else {"device": device}
    work = [
        ((n, k), (k, m), module.empty((n, m), dtype=module.float32, **placement))
        for n, k, m in product_shapes(size)
    ]
    return lambda factors: [
        module.matmul(factors[left], factors[right], out=out) for left, right, out in work
    ]


@lac_products.cases
def test_lac_products(case):
    case.measure()
