"""Thread counts for the libraries that have yet to start. Adapters limit those that have."""

import os
import sys

_BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def set_thread_environment(threads: int) -> None:
    """Leaves alone a variable that may have been read, so that it still tells the pool's size."""
    os.environ.update(dict.fromkeys(_BLAS_VARIABLES, str(threads)))
    if not sys.modules.get("tensorflow"):
        os.environ.update(TF_NUM_INTRAOP_THREADS=str(threads), TF_NUM_INTEROP_THREADS="1")
    if not has_jax_started():
        # The popular XLA_FLAGS recipe leaves JAX's pool at its full size.
        os.environ["PJRT_NPROC"] = str(threads)


def has_jax_started() -> bool:
    backends = sys.modules.get("jax._src.xla_bridge")
    return bool(backends and backends.backends_are_initialized())


def threads_from(variable: str) -> int:
    return int(os.environ.get(variable) or os.cpu_count() or 1)
