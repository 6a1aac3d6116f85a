"""A comparison whose right verdicts are known, run by the real command on a plain pytest-benchmark suite."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from opbench.engine.process import tail
from opbench.engine.scratch import marked_environment
from opbench.results.files import read_result
from opbench.results.policy import matches
from opbench.results.records import Comparison, Row
from tools.accuracy.tools import commit

_PLANTED = "*::test_planted[*"
FRAMEWORKS = ("torch", "jax", "tensorflow", "numpy")
# Large enough that a product takes far longer than launching it.
_SIDE = {"gpu": 4096, "cpu": 192}
_FACTOR, _THRESHOLD = 2, 5
_GRACE_SECONDS = 20

# The plant multiplies the rows of one product. The launches stay the same, so only finished work shows it.
_WORK = "ROWS = {rows}\n"
_TESTS = """\
import numpy as np
import pytest
import work

DEVICE, SIDE = {device!r}, {side}
pytestmark = pytest.mark.parametrize("framework", {frameworks!r}, ids=lambda name: f"{{name}}-{{DEVICE}}")


def place(framework, *shape):
    module, array = pytest.importorskip(framework), np.random.default_rng(0).random(shape, np.float32)
    if framework == "torch":
        return module.from_numpy(array).to("cuda" if DEVICE == "gpu" else "cpu")
    if framework == "jax":
        return module.device_put(array, module.devices(DEVICE)[0])
    if framework == "tensorflow":
        with module.device(DEVICE):
            return module.identity(array)
    return array


def warmed(call):
    call()  # which starts cuBLAS or compiles
    return call


def test_planted(benchmark, framework):
    a, b = place(framework, work.ROWS, SIDE), place(framework, SIDE, SIDE)
    benchmark(warmed(lambda: a @ b))


def test_unchanged_product(benchmark, framework):
    a, b = place(framework, SIDE, SIDE), place(framework, SIDE, SIDE)
    benchmark(warmed(lambda: a @ b))


def test_unchanged_launch(benchmark, framework):
    x = place(framework, 256, 3)
    benchmark(warmed(lambda: x + x))
"""


def compare_with_plant(frameworks: Sequence[str], device: str, scratch: Path, seconds: float) -> Comparison:
    """A comparison that gave no result comes back as one failed row."""
    project, result, log = scratch / "planted", scratch / "planted.json", scratch / "planted.log"
    side = _SIDE[device]
    (project / "benchmarks").mkdir(parents=True)
    tests = _TESTS.format(device=device, side=side, frameworks=list(frameworks))
    (project / "benchmarks/test_planted.py").write_text(tests)
    (project / "work.py").write_text(_WORK.format(rows=side))
    commit(project)
    (project / "work.py").write_text(_WORK.format(rows=_FACTOR * side))
    command = [sys.executable, "-m", "opbench", "compare", "HEAD", f"--threshold={_THRESHOLD}"]
    command += [f"--accept={_PLANTED}", f"--json={result}"]
    # An unsure row would use up a --budget. So it is stopped at the limit instead, and saves what it has.
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, cwd=project, env=marked_environment(scratch), stdout=output, stderr=output
        ) as process,
    ):
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            _stop(process)
    if result.exists() and isinstance(found := read_result(result), Comparison):
        return found
    reason = f"the comparison wrote no result, and exited with {process.returncode}"
    row = Row(id="the planted comparison", verdict="failed", reason=reason, output=tail(log))
    return Comparison(paired=True, complete=False, benchmarks=[row])


def _stop(process: subprocess.Popen) -> None:
    process.terminate()
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def wrong_verdicts(comparison: Comparison) -> Iterator[str]:
    """An unchanged benchmark may end unsure. A plant may not."""
    plants = [row for row in comparison.benchmarks if matches(_PLANTED, row.id)]
    if not plants:
        yield "The planted comparison judged no plant."
    for row in comparison.benchmarks:
        if row in plants and row.verdict != "slower":
            remedy = " Its share of the time ran out, so allow more --minutes." * comparison.interrupted
            yield f"The planted slowdown was missed: {row.id} ended {row.verdict}.{remedy}"
        elif row not in plants and row.verdict not in ("same", "unsure"):
            yield f"Nothing changed in {row.id}, but it ended {row.verdict}."
