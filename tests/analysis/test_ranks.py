import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opbench.analysis.ranks import ratio_between, ratios_to_fastest
from opbench.analysis.readings import without_drift

seconds = st.floats(1e-9, 10)


def test_a_drift_that_would_split_plain_medians_cancels():
    speeds = [1, 1, 1, 1, 1.5, 1.5, 1.5]
    slices = {name: [factor * speed for speed in speeds] for factor, name in enumerate("abc", 1)}
    slices["b"][0] *= 10  # one pause puts b's plain median among the slow rounds
    levels = without_drift(slices)
    assert levels["b"] / levels["a"] == pytest.approx(2)


def test_a_case_with_few_slices_is_judged_against_their_rounds():
    slices = {"quick": [2.0] * 2 + [1.0] * 9, "slow": [200.0] * 2}
    assert without_drift(slices) == pytest.approx({"quick": 1, "slow": 100}, rel=0.01)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(seconds, min_size=1, max_size=5), st.lists(st.floats(1, 3), min_size=4, max_size=8))
def test_ratios_are_the_true_ones_whatever_each_process_does_to_all(truths, speeds):
    _, ratios = ratios_to_fastest({n: [true * speed for speed in speeds] for n, true in enumerate(truths)})
    assert [ratios[n].ratio * min(truths) for n in range(len(truths))] == pytest.approx(truths)


def test_intervals_cover_the_truth_whatever_each_process_does_to_both():
    rng = random.Random(0)
    covered = 0
    for _ in range(400):
        speeds = [rng.uniform(1, 2) for _ in range(4)]
        slow, fast = ([scale * s * math.exp(rng.gauss(0, 0.03)) for s in speeds] for scale in [1.2, 1])
        found = ratio_between(slow, fast)
        covered += found.low <= 1.2 <= found.high
    assert 368 <= covered <= 392


def test_one_process_gives_no_interval():
    found = ratio_between([2.0, None], [1.0, 1.0])
    assert (found.ratio, found.low, found.high) == (2, None, None)
