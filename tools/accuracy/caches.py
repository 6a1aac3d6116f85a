"""Holds verdicts on cache-sensitive code against steady loops: look-ups in a table that grows eightfold."""

import statistics
import tempfile
import timeit
from pathlib import Path

from tools.accuracy import tools

KIBIBYTES = [64, 128, 256, 512]
_WORK = """\
import itertools
import numpy as np

def look_ups(kibibytes):
    rng = np.random.default_rng(0)
    table = rng.random((kibibytes * 16 * {growth}, 8))
    index_sets = itertools.cycle(list(rng.integers(len(table), size=(128, 512))))
    return lambda: table.take(next(index_sets), axis=0)
"""
_TEST = f"""\
import pytest, work

@pytest.mark.parametrize("kibibytes", {KIBIBYTES})
def test_look_ups(benchmark, kibibytes):
    benchmark(work.look_ups(kibibytes))
"""


def steady_ratio(kibibytes: int) -> float:
    """From alternating loops of about 30 ms in one process."""
    timers = []
    for growth in (1, 8):
        namespace: dict = {}
        exec(_WORK.format(growth=growth), namespace)
        timers.append(timeit.Timer(namespace["look_ups"](kibibytes)))
    calls = round(0.03 / (timers[0].timeit(1000) / 1000))
    return statistics.median(1 / timers[0].timeit(calls) * timers[1].timeit(calls) for _ in range(15))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "head")
        (project / "benchmarks").mkdir(parents=True)
        (project / "benchmarks/test_work.py").write_text(_TEST)
        (project / "work.py").write_text(_WORK.format(growth=1))
        tools.commit(project)
        (project / "work.py").write_text(_WORK.format(growth=8))
        for kibibytes, row in zip(KIBIBYTES, tools.compare(project), strict=True):
            found = f"{row['verdict']} {row['ratio']:.2f} ({row['low']:.2f} to {row['high']:.2f})"
            print(f"{kibibytes} KiB: steady {steady_ratio(kibibytes):.2f}, {found} {row['reason'] or ''}")
