"""Comparing an output with what was expected."""

from typing import Any

import numpy as np

from opbench import frameworks
from opbench.frameworks.base import Array
from opbench.frameworks.trees import fields


class CheckFailed(AssertionError):
    """The work is wrong or was not done, so its time would mean nothing."""


def compare(actual: Any, expected: Any, tolerance: float, where: str = "output") -> None:
    """Raises CheckFailed unless structure, shapes and values agree. Takes any framework's arrays."""
    __tracebackhide__ = True
    if _is_array(actual) or _is_array(expected) or isinstance(expected, float):
        _compare_arrays(_to_host(actual), _to_host(expected), tolerance, where)
    elif (expected_fields := fields(expected)) is not None:
        actual_fields = fields(actual)
        if actual_fields is None or set(actual_fields) != set(expected_fields):
            raise CheckFailed(f"{where} should have the keys {list(expected_fields)}, but is {actual!r:.200}")
        for key, part in expected_fields.items():
            compare(actual_fields[key], part, tolerance, f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            raise CheckFailed(f"{where} should have {len(expected)} items, but is {actual!r:.200}")
        for index, part in enumerate(expected):
            compare(actual[index], part, tolerance, f"{where}[{index}]")
    elif actual != expected:
        raise CheckFailed(f"{where} is {actual!r:.200}, expected {expected!r:.200}")


def _is_array(value: Any) -> bool:
    return any(framework.owns(value) for framework in frameworks.imported())


def _to_host(value: Any) -> Array:
    owner = next((framework for framework in frameworks.imported() if framework.owns(value)), None)
    array = owner.fetch(value) if owner else np.asarray(value)
    return array.astype(np.float16) if array.dtype.name == "bfloat16" else array


def _compare_arrays(actual: Array, expected: Array, tolerance: float, where: str) -> None:
    __tracebackhide__ = True
    if actual.shape != expected.shape:
        raise CheckFailed(f"{where} has shape {actual.shape}, expected {expected.shape}")
    kinds = {actual.dtype.kind, expected.dtype.kind}
    if kinds <= set("biufc") and kinds & set("fc"):
        if actual.dtype == np.float16:
            tolerance = max(tolerance, 1e-2)  # Half precision holds two or three digits.
        # Cancellation leaves values near zero with the rounding error of a typical one.
        magnitudes = np.abs(expected[np.isfinite(expected) & (expected != 0)].astype(np.complex128))
        typical = float(np.median(magnitudes)) if magnitudes.size else 1.0
        right = np.isclose(actual, expected, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
    else:
        right = actual == expected
    wrong = np.argwhere(~np.asarray(right))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise CheckFailed(
            f"{where} is wrong in {len(wrong)} of {actual.size} values; "
            f"the first, at {list(first)}, is {actual[first]!s}, expected {expected[first]!s}"
        )
