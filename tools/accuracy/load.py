"""A process that competes for the CPU in bursts: busy and idle by turns, for 10 to 500 ms each."""

import contextlib
import multiprocessing
import random
import time
from collections.abc import Iterator


@contextlib.contextmanager
def bursty_load() -> Iterator[None]:
    process = multiprocessing.Process(target=_burst, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()


def _burst() -> None:
    rng = random.Random(0)
    parent = multiprocessing.parent_process()
    while parent and parent.is_alive():
        end = time.monotonic() + rng.uniform(0.01, 0.5)
        while time.monotonic() < end:
            bytes(bytearray(4_000_000))  # evicts the caches too
        time.sleep(rng.uniform(0.01, 0.5))
