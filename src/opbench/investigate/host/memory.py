"""The most memory that one call holds at a time, beyond what was held before it."""

import ctypes
import platform
import re
import tracemalloc
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from opbench.investigate.host.tracers import Work, torch_events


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


def resident_peak(work: Work) -> int | None:
    """The growth of the process's resident memory, which is coarse but sees every allocator."""
    if platform.libc_ver()[0] != "glibc":
        return None
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse pages that earlier calls left resident
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except OSError:
        return None
    before = _high_water_mark()
    output = work()
    peak = _high_water_mark()
    del output
    return max(peak - before, 0)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
