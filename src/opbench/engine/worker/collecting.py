"""Finds benchmarks of every kind through pytest, so that a project's conftest.py and settings hold."""

from __future__ import annotations

import sys
from typing import Any

import pytest

from .settings import Settings


class Collector:
    """The base of a pytest plugin that takes what it needs from a suite."""

    def __init__(self) -> None:
        self.uncollected: dict[str, dict[str, Any]] = {}

    def collect(self, arguments: list[str], job: dict[str, Any]) -> int:
        # Uncaptured, so that what a test printed before a crash is in the log.
        options = ["--capture=no", "--color=no", "--tb=short", "--no-summary", "-o", "faulthandler_timeout=0"]
        end = arguments.index("--") if "--" in arguments else len(arguments)
        sys.argv = ["pytest", *arguments[:end], *options, *arguments[end:]]
        return pytest.main(sys.argv[1:], plugins=[Settings(job["seed"], job["scratch"]), self])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.uncollected[report.nodeid] = {**failure_of(report), "output": report.longreprtext[-3000:]}


def failure_of(report: pytest.TestReport | pytest.CollectReport) -> dict[str, Any]:
    if hasattr(report, "wasxfail"):
        return {"outcome": "skipped", "reason": f"expected to fail: {report.wasxfail}"}
    if isinstance(report.longrepr, tuple):
        return {"outcome": "skipped", "reason": report.longrepr[2].replace("Skipped: ", "", 1)}
    crash = getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:] for line in report.longreprtext.splitlines() if line.startswith("E ")]
    message = crash.message if crash else errors[-1] if errors else report.longreprtext
    return {"outcome": "failed", "reason": message.strip().partition("\n")[0][:300]}
