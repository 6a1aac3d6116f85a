"""Overrides the parts of a project's pytest configuration that would spoil a paired run."""

from __future__ import annotations

from typing import Any, Generator

import pytest

# Applied only where the option is that plugin's: a project may have one of the same name.
_PLUGIN_OVERRIDES: dict[str, dict[str, Any]] = {
    "xdist": {"numprocesses": 0, "dist": "no", "tx": []},
    "pytest_forked": {"forked": False},
    "rerunfailures": {"reruns": 0},
}
# Applied only where the option exists, so that no plugin is required.
_OVERRIDES: dict[str, Any] = {
    # Early exits
    "maxfail": 0,
    "usepdb": False,
    # Ways of not benchmarking, or of benchmarking a second time
    "benchmark_disable": False,
    "benchmark_skip": False,
    "benchmark_compare": [],
    "benchmark_compare_fail": None,
    "codspeed": False,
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
        for plugin, overrides in _PLUGIN_OVERRIDES.items():
            self._overrides.update(overrides if config.pluginmanager.has_plugin(plugin) else {})
        for name, value in self._overrides.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        yield

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """A test is held open for as long as the other side takes. The controller has its own timeout."""
        return True
