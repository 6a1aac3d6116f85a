"""The most memory that one call holds at a time, beyond what was held before it."""

import ctypes
import platform
import re
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from opbench.profiling.tracers import Work, torch_events

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def allocated_peak(fresh_call: Callable[[], Work], framework: str, folder: Path) -> int | None:
    """Python objects, NumPy arrays and torch tensors. TensorFlow and JAX do not report theirs."""
    if framework in ("tensorflow", "jax"):
        return None
    work = fresh_call()
    tracemalloc.start()
    try:
        work()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    if framework == "torch":
        events = torch_events(fresh_call(), folder, profile_memory=True)
        changes = sorted(
            (each["ts"], each["args"]["Bytes"]) for each in events if each.get("name") == "[memory]"
        )
        peak += max(accumulate((change for _, change in changes), initial=0))
    return peak


def resident_peak(fresh_call: Callable[[], Work]) -> int | None:
    """The growth of the process's resident memory, which is coarse, and blind to pools."""
    if platform.libc_ver()[0] != "glibc":
        return None
    # The call would otherwise reuse pages that earlier calls left resident, and seem to need none.
    with _returning_freed_pages() as libc:
        fresh_call()()  # malloc_trim skips the end of another thread's heap, which only a free there returns
        work = fresh_call()
        libc.malloc_trim(0)
        try:
            Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        except OSError:
            return None
        before = _high_water_mark()
        output = work()
        peak = _high_water_mark()
        del output
    return max(peak - before, 0)


def tensorflow_pool_peak(fresh_call: Callable[[], Work]) -> int:
    """With oneDNN on, as on newer processors, tensors from 256 KiB come from a pool that stays resident."""
    from tensorflow import config

    work = fresh_call()
    try:
        config.experimental.reset_memory_stats("CPU:0")
    except ValueError:  # there is no pool
        return 0
    before = config.experimental.get_memory_info("CPU:0")["current"]
    work()
    return max(int(config.experimental.get_memory_info("CPU:0")["peak"] - before), 0)


@contextmanager
def _returning_freed_pages() -> Iterator[ctypes.CDLL]:
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 0)
    try:
        yield libc
    finally:
        # Setting a threshold stops glibc from raising both as needed, so they are left at its ceilings.
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
