"""Starts a worker on the job that the controller sends first."""

from __future__ import annotations

import atexit
import faulthandler
import importlib.util
import mmap
import os
import random
import sys
from functools import partial
from pathlib import Path
from typing import Any, Callable

from .channel import Channel
from .imports import OwnCode
from .probes import measure_memory, profile_functions
from .server import Server
from .watching import Watcher


def serve_tests(server: Server, job: dict[str, Any]) -> None:
    os.environ["OPBENCH_COMPILE_CACHE"] = job["compile_cache"]
    own_code = None
    if job["checkout"] == job["repository"]:
        sys.path.append(str(Path.cwd()))  # last, since what each environment installed is being compared
    else:
        own_code = OwnCode(job["checkout"], job["repository"], job["extensions"])
        own_code.put_first()
        if job.get("guarded_files") and job["is_first"]:
            own_code.guard(job["guarded_files"], job["scratch"], str(Path(__file__).parents[1] / "children"))
    if not importlib.util.find_spec("pytest"):
        server.send(refusal="lacks pytest. Install it and pytest-benchmark in that environment.")
        return

    from .tests import Tests

    server.probes.update(memory=measure_memory, causes=partial(profile_functions, root=job["checkout"]))
    watcher = Watcher(job["checkout"], *job["watch"]) if "watch" in job else None
    Tests(server, job, own_code, watcher).collect(job["pytest_args"], job)


def main(serve: Callable[[Server, dict[str, Any]], None] = serve_tests) -> None:
    # Registered first, so it runs last. Unloading a framework takes longer than most benchmarks.
    atexit.register(os._exit, 0)
    faulthandler.enable()
    channel = Channel()
    job = channel.receive()
    ballast = shift_memory(job["seed"])
    sys.path[:] = filter(None, sys.path)
    serve(Server(channel), job)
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
