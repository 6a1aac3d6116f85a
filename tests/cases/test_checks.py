import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opbench.cases import CheckFailed
from opbench.cases.checks import compare


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.tanh(x) * np.float32(1.001), "is wrong in"),
        (lambda x: np.tanh(x) * np.float32("nan"), "is wrong in 48 of 48"),
        (lambda x: np.tanh(x)[None], r"shape \(1, 16, 3\), expected \(16, 3\)"),
        (lambda x: np.tanh(x.astype(np.float64)), "dtype float64"),
        (lambda x: np.tanh(x).astype(np.float16), "dtype float16"),
        (lambda x: np.tanh(x).tolist(), "holds a float"),
        (lambda x: None, "returns nothing"),
    ],
)
def test_a_wrong_output_fails(prepared, function, message):
    with pytest.raises(CheckFailed, match=message):
        prepared(lambda np: function)


def test_integers_do_not_pass_for_floats(prepared):
    with pytest.raises(CheckFailed, match="differ in dtype"):
        prepared(lambda np: lambda x: np.sign(x).astype(int), reference=np.sign)


def test_work_done_in_another_framework_fails(prepared):
    with pytest.raises(CheckFailed, match="ndarray, not a torch array"):
        prepared(lambda torch: lambda x: np.tanh(x.numpy()), "torch")


def test_an_output_on_another_device_fails(prepared):
    with pytest.raises(CheckFailed, match="on device meta, expected cpu"):
        prepared(lambda torch: lambda x: x.tanh().to("meta"), "torch")


@settings(derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), exponent=st.integers(-20, 20), size=st.integers(1, 50))
def test_rounding_passes_and_one_wrong_value_fails_at_any_scale(seed, exponent, size):
    rng = np.random.default_rng(seed)
    expected = rng.uniform(1, 2, size) * 10.0**exponent
    actual = expected.astype(np.float32)
    compare(actual, expected, 1e-5)
    actual[rng.integers(size)] *= 1.001
    with pytest.raises(CheckFailed, match=f"wrong in 1 of {size}"):
        compare(actual, expected, 1e-5)


def test_an_outlier_does_not_hide_errors_in_small_values():
    with pytest.raises(CheckFailed):
        compare(np.array([1e9, 1, 1, 2]), np.array([1e9, 1, 1, 1]), 1e-5)


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        ({"a": 1}, {"b": 1}, "should have the keys"),
        ([1, 2], [1], "should have 1 items"),
        ({"a": ["x", "y"]}, {"a": ["x", "z"]}, r"output\['a'\]\[1\] is 'y'"),
        (np.array([10**9 + 1]), [10**9], "is wrong"),
        (None, 1.0, "is None"),
        (np.float32("inf"), 1e30, "is wrong"),
    ],
)
def test_a_difference_is_located(actual, expected, message):
    with pytest.raises(CheckFailed, match=message):
        compare(actual, expected, 1e-5)


@pytest.mark.parametrize(
    ("framework", "function", "dtype"),
    [
        ("numpy", lambda x: np.abs(x).sum(dtype=np.float64), np.float64),
        ("numpy", lambda x: float(np.abs(x).sum()), float),
        ("torch", lambda x: x.abs().sum().item(), (float, "float32")),
        ("torch", lambda x: x.abs().sum().bfloat16(), "bfloat16"),
    ],
)
def test_another_output_passes_only_when_declared_and_right(prepared, framework, function, dtype):
    with pytest.raises(CheckFailed, match="declare output_dtype="):
        prepared(lambda module: function, framework, reference=lambda x: abs(x).sum())
    prepared(lambda module: function, framework, reference=lambda x: abs(x).sum(), output_dtype=dtype)
    with pytest.raises(CheckFailed, match="is wrong"):
        prepared(lambda module: function, framework, reference=lambda x: x.sum(), output_dtype=dtype)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (lambda rng, shape: rng.standard_normal(shape), None),
        (lambda rng, shape: rng.standard_normal(shape) + 0.3, "wrong mean"),
        (lambda rng, shape: rng.standard_normal(shape) * 1.2, "wrong variance"),
        (lambda rng, shape: rng.choice([-1.0, 1.0], shape), "not normal"),
        (lambda rng, shape: np.random.default_rng(0).standard_normal(shape), "from call to call"),
        (lambda rng, shape: rng.standard_normal(shape[1]), "along axis 0"),
    ],
)
def test_random_draws_are_checked(prepared, noise, message):
    rng = np.random.default_rng(1)
    with pytest.raises(CheckFailed, match=message) if message else contextlib.nullcontext():
        prepared(
            lambda np: lambda mean, std: (mean + std * noise(rng, mean.shape)).astype(np.float32),
            inputs=lambda rng, size: (rng.random((size, 3)), 1 + rng.random((size, 3))),
            check=lambda trial: trial.check_normal(),
        )
