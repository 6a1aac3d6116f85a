"""Starts a worker on the job that the controller sends first."""

from __future__ import annotations

import atexit
import mmap
import os
import random
import sys
from pathlib import Path

from .channel import Channel
from .imports import OwnCode


def main() -> None:
    # Registered first, so it runs last. Unloading a framework takes longer than most benchmarks.
    atexit.register(os._exit, 0)
    channel = Channel()
    job = channel.receive()
    ballast = shift_memory(job["seed"])
    os.environ["OPBENCH_COMPILE_CACHE"] = job["compile_cache"]
    sys.path[:] = filter(None, sys.path)
    own_code = None
    if job["checkout"] == job["repository"]:
        sys.path.append(str(Path.cwd()))  # last, since what each environment installed is being compared
    else:
        own_code = OwnCode(job["checkout"], job["repository"], job["extensions"])
        own_code.put_first()

    import pytest

    from .driver import Driver
    from .settings import Settings

    scratch, arguments = job["scratch"], job["pytest_args"]
    # Uncaptured, so that what a test printed before a crash is in the log.
    options = ["--capture=no", "--color=no", "--tb=short"]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    sys.argv = ["pytest", *arguments[:end], *options, *arguments[end:]]
    pytest.main(sys.argv[1:], plugins=[Settings(job["seed"], scratch), Driver(channel, job, own_code)])
    sys.stdout.flush()
    del ballast


def shift_memory(seed: int) -> list[object]:
    """Gives each pair its own memory layout, alike on both sides.

    In one frozen layout a harmless edit can move data to a worse address in every pair, which would
    pass for a real change.
    """
    rng = random.Random(seed)
    blocks = [bytearray(rng.randrange(1, 1 << rng.randrange(4, 15))) for _ in range(2000)]
    return [mmap.mmap(-1, mmap.PAGESIZE * rng.randrange(1, 1024)), rng.sample(blocks, 1000)]
