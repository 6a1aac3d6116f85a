import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opbench.investigate.estimate import ratio_between, ratios_to_fastest, without_drift

seconds = st.floats(1e-9, 10)


def test_a_drift_that_would_split_plain_medians_cancels():
    rounds = [{"a": speed, "b": 2 * speed, "c": 3 * speed} for speed in [1, 1, 1, 1, 1.5, 1.5, 1.5]]
    rounds[0]["b"] *= 10  # one pause puts b's plain median among the slow rounds
    levels = without_drift(rounds)
    assert levels["b"] / levels["a"] == pytest.approx(2)


def test_a_case_with_few_slices_is_judged_against_their_rounds():
    rounds = [{"quick": 2.0, "slow": 200.0}] * 2 + [{"quick": 1.0}] * 9
    assert without_drift(rounds) == pytest.approx({"quick": 1, "slow": 100}, rel=0.01)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.lists(seconds, min_size=8, max_size=8), min_size=1, max_size=5))
def test_ratios_start_at_one_and_lie_in_their_intervals(times):
    _, ratios = ratios_to_fastest(dict(enumerate(times)))
    assert min(each.ratio for each in ratios.values()) == 1
    assert all(each.low <= each.ratio <= each.high for each in ratios.values())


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
