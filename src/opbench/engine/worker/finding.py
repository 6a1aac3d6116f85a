"""Which of a suite's tests are benchmarks."""

from __future__ import annotations

import importlib.util
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

_INTERNALS = {"BenchmarkFixture", "_benchmarksession"}
# Beside "benchmark", which alone may be anyone's, as in `cudnn.benchmark`.
_WAYS_TO_THE_FIXTURE = {"plugin", "pytest_benchmark", "unwrap", "__wrapped__"}
MARKER_ONLY = (
    "it has the benchmark marker but not the fixture; "
    "such tests are timed whole where pytest-codspeed is installed"
)


def may_time_itself(item: pytest.Item) -> bool:
    """Whether it, or a fixture, may get hold of pytest-benchmark's fixture, by whatever means."""
    if "benchmark" in getattr(item, "fixturenames", ()):
        return True
    codes = (getattr(function, "__code__", None) for function in functions_of(item))
    return any(code and "site-packages" not in code.co_filename and _mentions_it(code) for code in codes)


def is_marked(item: pytest.Item) -> bool:
    return bool(item.get_closest_marker("benchmark")) or "codspeed_benchmark" in getattr(
        item, "fixturenames", ()
    )


def shares_fixtures(item: pytest.Item) -> bool:
    """Whether a fixture that it uses lasts for a class, a module or a package."""
    return any(each.scope not in ("function", "session") for each in _fixtures_of(item))


def has_codspeed() -> bool:
    return importlib.util.find_spec("pytest_codspeed") is not None


def functions_of(item: pytest.Item) -> list[Any]:
    """The test's own, and its fixtures'."""
    return [getattr(item, "function", None), *(each.func for each in _fixtures_of(item))]


def _fixtures_of(item: pytest.Item) -> list[Any]:
    stacks = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values()
    return [definition for stack in stacks for definition in stack]


def _mentions_it(code: CodeType) -> bool:
    if "getfixturevalue" in code.co_names and {"benchmark", "measure"} & set(map(str, code.co_consts)):
        return True
    if "benchmark" in code.co_names and _WAYS_TO_THE_FIXTURE.intersection(code.co_names):
        return True
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return not _INTERNALS.isdisjoint(code.co_names) or any(map(_mentions_it, inner))
