"""The pacing, on a model of a machine whose caches are cold after every switch."""

import math
import random
import statistics
from types import SimpleNamespace

import pytest

from opbench.analysis.readings import typical_slice
from opbench.engine.interleave import Interleaver
from opbench.engine.pace import Effort

COLD_EXTRA = [2.3, 0.5, 0.1, 0.03]
"""What the first calls after a switch add, in calls. Measured on a tf.function."""


class ModelSide:
    rounds = None
    single_threaded = True

    def __init__(self, name, seconds, every_fifth=0.0, noise=0.0):
        self.entrant, self.calls, self.seat = name, 0, self
        self.worker = SimpleNamespace(family=lambda: [None])
        self._seconds, self._every_fifth, self._noise = seconds, every_fifth, noise
        self._rng = random.Random(name)

    def ask(self, verb, **request):
        return self._answer(verb, **request.get("options", {}))

    def _answer(self, verb, calls=0, lead_in=0):
        if verb == "pin":
            return {"pinned": True}
        costs = [
            1 + sum(COLD_EXTRA[index : index + 1]) + self._every_fifth * ((self.calls + index) % 5 == 0)
            for index in range(lead_in, lead_in + calls)
        ]
        self.calls += lead_in + calls
        return {"seconds": self._seconds * statistics.fmean(costs) * self._rng.lognormvariate(0, self._noise)}


def read(base, head):
    reading = typical_slice(Interleaver().time([base, head], Effort(0.01, seconds=60, in_step=True)))
    return math.log(reading["head"] / reading["base"])


@pytest.mark.parametrize("seconds", [2e-5, 1e-4, 1.2e-4, 1.5e-4, 1.7e-4, 4e-4, 8e-4])
def test_cold_calls_do_not_dilute_a_cost_paid_every_few_calls(seconds):
    """Over pairs that each start elsewhere in the cycle, so that what is left is bias."""
    log_ratios = []
    for calls_so_far in range(5):
        base, head = ModelSide("base", seconds), ModelSide("head", seconds, every_fifth=1)
        base.calls = head.calls = calls_so_far
        log_ratios.append(read(base, head))
    assert statistics.median(log_ratios) == pytest.approx(0.182, abs=0.01)


def test_only_a_noisy_benchmark_gets_more_slices():
    quiet, noisy = ([ModelSide(name, 1e-4, noise=noise) for name in ("base", "head")] for noise in (0, 0.1))
    read(*quiet)
    assert abs(read(*noisy)) < 0.03
    assert noisy[0].calls == noisy[1].calls > 5 * quiet[0].calls
