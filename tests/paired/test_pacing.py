"""The pacing, on a model of a machine whose caches are cold after every switch."""

import random
import statistics
from types import SimpleNamespace

import pytest

from opbench.paired.pair import Effort, Pair

COLD_EXTRA = [2.3, 0.5, 0.1, 0.03]
"""What the first calls after a switch add, in calls. Measured on a tf.function."""


class ModelSide:
    rounds = None
    single_threaded = True

    def __init__(self, name, seconds, every_fifth=0.0, noise=0.0):
        self.name, self.calls = name, 0
        self.worker = SimpleNamespace(family=lambda: [None])
        self._seconds, self._every_fifth, self._noise = seconds, every_fifth, noise
        self._rng = random.Random(name)

    def ask(self, verb, calls=0, lead_in=0, core=None):
        if verb == "pin":
            return {"pinned": True}
        costs = [
            1 + sum(COLD_EXTRA[index : index + 1]) + self._every_fifth * ((self.calls + index) % 5 == 0)
            for index in range(lead_in, lead_in + calls)
        ]
        self.calls += lead_in + calls
        return {"seconds": self._seconds * statistics.fmean(costs) * self._rng.lognormvariate(0, self._noise)}


def read(base, head):
    return Pair([base, head], random.Random(0))._read(Effort(standard_error=0.01, seconds=60))


@pytest.mark.parametrize("seconds", [2e-5, 1e-4, 1.2e-4, 1.5e-4, 1.7e-4, 4e-4, 8e-4])
def test_cold_calls_do_not_dilute_a_cost_paid_every_few_calls(seconds):
    """Over pairs that each start elsewhere in the cycle, so that what is left is bias."""
    log_ratios = []
    for calls_so_far in range(5):
        base, head = ModelSide("base", seconds), ModelSide("head", seconds, every_fifth=1)
        base.calls = head.calls = calls_so_far
        log_ratios.append(read(base, head).log_ratio)
    assert statistics.median(log_ratios) == pytest.approx(0.182, abs=0.01)


def test_only_a_noisy_benchmark_gets_more_slices():
    quiet, noisy = ([ModelSide(name, 1e-4, noise=noise) for name in ("base", "head")] for noise in (0, 0.1))
    read(*quiet)
    assert abs(read(*noisy).log_ratio) < 0.03
    assert noisy[0].calls == noisy[1].calls > 5 * quiet[0].calls
