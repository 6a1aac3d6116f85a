"""How TorchRL's worker processes start and end.

They come from a fork server: a fresh interpreter that imports TorchRL once, and never JAX or TensorFlow.
Spawning would repeat that import in every worker. Workers cannot import this suite, whose name depends
on who loaded it, so send them only `partial`s of installed classes.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import forkserver
from typing import Any

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"  # Elsewhere forking is not safe.
_PRELOADED = ["torchrl.collectors", "torchrl.envs", "dm_control.suite"]
_server_users = 0


def without_rendering() -> None:
    """dm_control reads this on import, and otherwise looks for a display."""
    os.environ.setdefault("MUJOCO_GL", "disable")


@contextmanager
def fork_server() -> Iterator[None]:
    """Stops the server after its last user: opbench pins no benchmark whose process has a child."""
    global _server_users
    without_rendering()
    multiprocessing.set_forkserver_preload(_PRELOADED)
    _server_users += 1
    try:
        yield
    finally:
        _server_users -= 1
        # The server outlives every process that it has started, whoever asked for them.
        if not _server_users and not multiprocessing.active_children():
            _stop_server()


def _stop_server() -> None:
    server = forkserver._forkserver  # The standard library has no public way to stop it.
    if server._forkserver_pid:
        os.kill(server._forkserver_pid, signal.SIGKILL)  # It holds nothing, and unloading torch is slow.
        server._stop()


@contextmanager
def running(start: Callable[..., Any], stop: Callable[[Any], None]) -> Iterator[Any]:
    """Gives `start(**thread_options)`, and ends its workers even when starting or stopping fails."""
    import torch

    threads = torch.get_num_threads()
    workers: set[multiprocessing.process.BaseProcess] = set()
    with fork_server():
        try:
            with _starting(workers):
                owner = start(num_threads=threads, num_sub_threads=threads)
            try:
                yield owner
            finally:
                stop(owner)
        finally:
            for worker in workers.intersection(multiprocessing.active_children()):
                worker.kill()
                worker.join()
            torch.set_num_threads(threads)  # TorchRL adds a thread for each worker that it shuts down.


@contextmanager
def _starting(workers: set) -> Iterator[None]:
    """Collects the processes started meanwhile. Collectors take their start method from no argument."""
    method, others = multiprocessing.get_start_method(allow_none=True), multiprocessing.active_children()
    multiprocessing.set_start_method(START_METHOD, force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(method, force=True)
        workers.update(set(multiprocessing.active_children()).difference(others))
