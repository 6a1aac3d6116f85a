"""Matrix products, from those that are all overhead to those that are all BLAS."""

import numpy as np

from opbench import Op, Trial

ROWS = (1, 32, 512, 4096, 8192)
COLUMNS = (64, 256, 1024, 4096, 8192)
TOLERANCE = 1e-4  # The entries are float32 sums of up to 8192 terms.
PROBES = 8
# A number is a square, so any square can be asked for. 8192 has to be: `opbench run` holds a matrix for
# each case, and would take 5 GB.
SHAPES = (*(f"{rows}x{columns}" for rows in ROWS for columns in COLUMNS if rows != columns), 4096)


def uniform(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Drawn as float32 and centred in place, since a matrix can take hundreds of MB."""
    values = rng.random(shape, np.float32)
    values -= 0.5
    return values


def matrix_and_column(rng, size):
    rows, columns = (size, size) if isinstance(size, int) else map(int, size.split("x"))
    return uniform(rng, rows, columns), uniform(rng, columns, 1)


def check_by_probes(trial: Trial) -> None:
    """Freivalds' test, (AB)v = A(Bv) for random v. A whole float64 product would cost more than the op."""
    rng = np.random.default_rng(1)
    for inputs in ("the first inputs", "new input values (was it cached or folded?)"):
        product, (a, b) = trial.call(), trial.inputs
        assert product.shape == a.shape, f"the product has shape {product.shape}, expected {a.shape}"
        probes = rng.standard_normal((len(b), PROBES))
        expected = a @ (b @ probes)
        error = np.abs(product @ probes - expected).max() / expected.std()
        assert error <= TOLERANCE, f"the product is off by {error:.1e} of a typical value for {inputs}"
        trial.redraw()


matvec = Op(
    "matvec",
    inputs=matrix_and_column,
    reference=lambda matrix, column: matrix @ column,
    tolerance=TOLERANCE,
    sizes=("32x64",),
    full_sizes=SHAPES,
    dtypes="float32",
)
matmul = Op(
    "matmul",
    inputs=lambda rng, side: (uniform(rng, side, side), uniform(rng, side, side)),
    check=check_by_probes,
    sizes=(64,),
    full_sizes=(256, 1024, 4096),
    dtypes="float32",  # At 8192, a call on one thread takes many seconds.
)


@matvec.implement("numpy")
@matvec.implement("torch")
@matvec.implement("tensorflow")
@matmul.implement("numpy")
@matmul.implement("torch")
@matmul.implement("tensorflow")
def _(module):
    return lambda a, b: module.matmul(a, b)


@matvec.implement("jax")
@matvec.implement("autograd")
@matmul.implement("jax")
@matmul.implement("autograd")
def _(module):
    # Not `a @ b`, which would bypass Autograd: its arrays are NumPy's.
    return lambda a, b: module.numpy.matmul(a, b)


test_matvec = matvec.test()
test_matmul = matmul.test()
