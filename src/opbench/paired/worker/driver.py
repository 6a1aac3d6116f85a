"""The pytest plugin that collects a suite, then runs its tests one at a time as the controller asks."""

from __future__ import annotations

import hashlib
import os
import platform
import sys
from importlib import metadata
from typing import Any, Generator

import pytest

from .channel import Channel
from .fixture import Visit, take_over
from .imports import OwnCode, shadowed_packages


class Driver:
    def __init__(self, channel: Channel, job: dict[str, Any], own_code: OwnCode | None) -> None:
        self._channel = channel
        self._job = job
        self._own_code = own_code
        self._visit = Visit(channel)
        self._reports: list[pytest.TestReport] = []
        self._uncollected: dict[str, dict[str, str]] = {}
        self._wanted: list[tuple[str, str]] = []
        self._missing: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Lets a file or test that only the other side has select nothing, where pytest would stop."""
        config = session.config
        if config.option.pyargs:
            return
        for argument in config.args:
            path, _, test = argument.partition("::")
            if (config.invocation_params.dir / path).exists():
                self._wanted.append((str((config.invocation_params.dir / path).resolve()), test))
            else:
                self._missing.append(path)
        config.args = list(dict.fromkeys(path for path, _ in self._wanted))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected[report.nodeid] = {**_outcome(report), "output": report.longreprtext}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is None and type(outcome.get_result()).__name__ == "BenchmarkFixture":
            take_over(outcome.get_result(), self._visit)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not hasattr(session.config.option, "benchmark_only"):
            pytest.exit("pytest-benchmark is not installed in this environment")
        items = {self._portable_id(item): item for item in session.items if self._is_wanted(item)}
        digests = {path: _digest(path) for path in {item.path for item in items.values()}}
        self._channel.send(
            pid=os.getpid(),
            benchmarks={name: digests[item.path] for name, item in items.items()},
            uncollected=self._uncollected,
            missing=self._missing,
            python=platform.python_version(),
            packages=_packages() if self._job["list_packages"] else {},
            shadowed=[] if self._own_code else shadowed_packages(session.config.rootpath),
            foreign=self._audit(),
        )
        while True:
            request = self._channel.receive()
            if request["verb"] == "open":
                self._run(items[request["id"]], items.get(request["next"]))
            elif request["verb"] == "release":
                session._setupstate.teardown_exact(None)
                self._channel.send(released=True)
            else:
                return True

    def _run(self, item: pytest.Item, next_item: pytest.Item | None) -> None:
        self._visit = Visit(self._channel)
        self._reports = []
        # The controller may have passed over the test that it announced last time.
        item.session._setupstate.teardown_exact(item)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=next_item)
        self._visit.close()
        faults = sorted((report for report in self._reports if not report.passed), key=lambda r: r.skipped)
        if faults:
            outcome = _outcome(faults[0])
            sys.stdout.flush()
            print(f"\n{faults[0].longreprtext}", file=sys.stderr, flush=True)
        elif self._visit.served:
            outcome = {"outcome": "passed"}
        else:
            outcome = {"outcome": "skipped", "reason": "the test never calls benchmark"}
        self._channel.send(**outcome, foreign=self._audit())

    def _is_wanted(self, item: pytest.Item) -> bool:
        if "benchmark" not in getattr(item, "fixturenames", ()):
            return False
        name = item.nodeid.partition("::")[2]
        tests = [test for path, test in self._wanted if path in map(str, (item.path, *item.path.parents))]
        return not tests or any(
            test in ("", name) or name.startswith((f"{test}[", f"{test}::")) for test in tests
        )

    def _portable_id(self, item: pytest.Item) -> str:
        """Tests parametrized over files have the checkout's path in their ids."""
        return item.nodeid.replace(self._job["checkout"], self._job["repository"])

    def _audit(self) -> str | None:
        return self._own_code.audit() if self._own_code else None


def _outcome(report: pytest.TestReport | pytest.CollectReport) -> dict[str, str]:
    if hasattr(report, "wasxfail"):
        return {"outcome": "skipped", "reason": f"expected to fail: {report.wasxfail}"}
    if isinstance(report.longrepr, tuple):
        return {"outcome": "skipped", "reason": report.longrepr[2].replace("Skipped: ", "", 1)}
    crash = getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:] for line in report.longreprtext.splitlines() if line.startswith("E ")]
    message = crash.message if crash else errors[-1] if errors else report.longreprtext
    return {"outcome": "failed", "reason": message.strip().partition("\n")[0][:300]}


def _digest(path: Any) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _packages() -> dict[str, str]:
    # Reversed, so that the copy that an import would find wins.
    found = reversed(list(metadata.distributions()))
    return {str(package.metadata["Name"]).lower().replace("_", "-"): package.version for package in found}
