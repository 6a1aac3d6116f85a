"""Overrides the parts of a project's pytest configuration that would spoil a paired run."""

from __future__ import annotations

from typing import Any, Generator

import pytest

# Applied only where the option exists, so that no plugin is required.
_OVERRIDES: dict[str, Any] = {
    # Parallel runs, early exits and watchdogs
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "forked": False,
    "maxfail": 0,
    "reruns": 0,
    "timeout": 0,
    "usepdb": False,
    # Ways of not benchmarking, or of benchmarking a second time
    "benchmark_disable": False,
    "benchmark_skip": False,
    "benchmark_compare": [],
    "benchmark_compare_fail": None,
    "opbench_json": None,
    # Reports
    "benchmark_save": None,
    "benchmark_autosave": None,
    "benchmark_json": None,
    "benchmark_histogram": [],
    "benchmark_quiet": True,
    "xmlpath": None,
    "htmlpath": None,
}


class Settings:
    def __init__(self, seed: int, scratch: str) -> None:
        self._overrides = {**_OVERRIDES, "randomly_seed": seed, "basetemp": f"{scratch}/tmp"}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        # pytest-cov starts tracing in this hook if it has a source.
        early_config.known_args_namespace.cov_source = []
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        for name, value in self._overrides.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        yield
