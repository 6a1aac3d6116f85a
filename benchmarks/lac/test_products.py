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
    return ([[rng.standard_normal((n, k)), rng.standard_normal((k, m))] for n, k, m in product_shapes(size)],)


def products(factors):
    return [left @ right for left, right in factors]


lac_products = Op(
    "lac_products", inputs=draw_factors, reference=products, tolerance=1e-4, sizes=(), full_sizes=(BATCH,)
)


@lac_products.implement("numpy")
@lac_products.implement("torch", modes="eager")
@lac_products.implement("tensorflow", modes="graph")
@lac_products.implement("jax", modes="jit")
def _(module):
    return products


@lac_products.cases
def test_lac_products(case):
    case.measure()
