"""Error rates by seeded simulation of whole comparisons, stopping early as the schedule does."""

import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from opbench.stats import Judge, interval, standard_error, typical

# How far one process is from its code's true speed, in log units.
NOISES = {
    "normal": lambda rng, shape: rng.normal(0, 0.01, shape),
    "heavy tails": lambda rng, shape: 0.008 * rng.standard_t(2, shape),
    "a whole process off": lambda rng, shape: rng.normal(0, 0.01, shape) + 0.3 * (rng.random(shape) < 0.03),
    "two speeds": lambda rng, shape: rng.normal(0, 0.003, shape) + 0.15 * (rng.random(shape) < 0.5),
    "overloaded": lambda rng, shape: 0.1 * rng.standard_t(3, shape),
}
log_ratios = st.lists(st.floats(-3, 3), min_size=3, max_size=24)


def simulate(noise, ratio, judge, count):
    base, head = NOISES[noise](np.random.default_rng(0), (2, count, judge.looks[-1]))
    judgements = []
    for pairs in (math.log(ratio) + head - base).tolist():
        for look in judge.looks:
            judgement = judge(pairs[:look])
            if judgement.verdict != "unsure" or judge.is_spent(look, judgement.interval.ratio):
                break
        judgements.append(judgement)
    return judgements


def share(judgements, *verdicts):
    return np.mean([judgement.verdict in verdicts for judgement in judgements])


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("threshold", "benchmarks"), [(5, 1), (5, 30), (1, 30), (5, 300)])
def test_at_most_one_comparison_in_twenty_raises_any_false_alarm(noise, threshold, benchmarks):
    judgements = simulate(noise, 1, Judge(threshold, benchmarks), count=max(6000, 100 * benchmarks))
    assert share(judgements, "slower", "faster") * benchmarks <= 0.05


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("ratio", [1, 1.05, 1.2])
def test_intervals_contain_the_truth(noise, ratio):
    intervals = [judgement.interval for judgement in simulate(noise, ratio, Judge(5, 30), 1000)]
    assert np.mean([each.low <= ratio <= each.high for each in intervals]) >= 0.95


@pytest.mark.parametrize("noise", ["normal", "heavy tails", "a whole process off"])
def test_it_reaches_verdicts(noise):
    assert share(simulate(noise, 1, Judge(5, 30), 500), "same") >= 0.9
    assert share(simulate(noise, 1.1, Judge(5, 30), 500), "slower") >= 0.95
    assert share(simulate(noise, 1.03, Judge(1, 30), 500), "slower") >= 0.8


def test_the_looks_together_miss_the_truth_at_most_once_in_twenty():
    rates = Judge(5, 30).error_rates

    def missed(sample):
        intervals = (interval(sample[:pairs], rate) for pairs, rate in rates.items())
        return any(not each.low <= 1 <= each.high for each in intervals)

    samples = np.random.default_rng(0).normal(0, 0.5, (50_000, max(rates))).tolist()
    assert np.mean([missed(sample) for sample in samples]) <= 0.05


def test_load_makes_it_unsure_and_not_wrong():
    judgements = simulate("overloaded", 1.1, Judge(5, 30), 1000)
    assert share(judgements, "unsure") > 0.9
    assert share(judgements, "same", "faster") < 0.002


@pytest.mark.parametrize(("ratio", "pairs"), [(1, 8), (1.04, 8), (1.06, 12), (0.9, 12)])
def test_only_a_seeming_change_gets_the_last_look(ratio, pairs):
    judge = Judge(5, 30)
    assert next(count for count in range(30) if judge.is_spent(count, ratio)) == pairs


def test_the_typical_slice_ignores_a_burst_but_not_a_frequent_cost():
    assert typical([0.1] * 18 + [3.0] * 2) == pytest.approx(0.1)
    assert typical([0.0] * 12 + [0.4] * 8) == pytest.approx(0.2)


def test_the_standard_error_is_about_the_spread_of_the_typical_slice():
    samples = np.random.default_rng(0).standard_t(3, (300, 40)).tolist()
    claimed = np.median([standard_error(sample) for sample in samples])
    assert claimed == pytest.approx(np.std([typical(sample) for sample in samples]), rel=0.15)


def test_few_pairs_get_students_interval():
    sample = [0.10, 0.14, 0.07, 0.12]
    expected = np.exp(scipy.stats.ttest_1samp(sample, 0).confidence_interval())
    found = interval(sample)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


@settings(derandomize=True, deadline=None)
@given(log_ratios)
def test_swapping_the_sides_mirrors_the_verdict(sample):
    judge = Judge(5, 30)
    mirror = {"slower": "faster", "faster": "slower", "same": "same", "unsure": "unsure"}
    assert judge([-value for value in sample]).verdict == mirror[judge(sample).verdict]


@settings(derandomize=True, deadline=None)
@given(log_ratios, st.floats(-0.2, 0.2))
def test_a_verdict_can_be_read_off_its_interval(sample, shift):
    judgement = Judge(5, 30)([shift + value / 100 for value in sample])
    found = judgement.interval
    assert found.low < found.ratio < found.high
    assert (judgement.verdict == "same") == (found.low >= 1 / 1.05 and found.high <= 1.05)
    if judgement.verdict == "slower":
        assert found.low > 1
        assert found.ratio > 1.05
