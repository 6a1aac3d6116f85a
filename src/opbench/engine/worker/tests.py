"""The pytest plugin that collects a suite, then runs its tests one at a time as the controller asks."""

from __future__ import annotations

import hashlib
import os
import platform
import sys
from importlib import metadata
from typing import Any, Generator

import pytest

from .collecting import Collector, failure_of
from .fixture import take_over
from .imports import OwnCode, shadowed_packages
from .server import Server
from .timing import Subject


class Tests(Collector):
    def __init__(self, server: Server, job: dict[str, Any], own_code: OwnCode | None) -> None:
        super().__init__()
        self._server, self._job, self._own_code = server, job, own_code
        self._wanted: list[tuple[str, str]] = []
        self._missing: list[str] = []
        self._unserved: str | None = None
        self._reports: list[pytest.TestReport] = []
        self._saw_system_error = False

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

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is None and type(outcome.get_result()).__name__ == "BenchmarkFixture":
            take_over(outcome.get_result(), self._serve)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.value if call.excinfo else None
        while error is not None and not isinstance(error, OSError):
            error = error.__cause__ or error.__context__
        self._saw_system_error |= error is not None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not hasattr(session.config.option, "benchmark_only"):
            self._server.send(refusal="lacks pytest-benchmark. Install it in that environment.")
            return True
        items = {self._portable_id(item): item for item in session.items if self._is_wanted(item)}
        self._reply(pid=os.getpid(), catalog=self._catalog(items, session.config))
        while True:
            request = self._server.next_request()
            if request["verb"] == "open":
                self._run(request["benchmark"], items[request["benchmark"]], items.get(request["upcoming"]))
            elif request["verb"] == "release":
                session._setupstate.teardown_exact(None)
                self._reply()
            else:
                return True

    def _catalog(self, items: dict[str, pytest.Item], config: pytest.Config) -> dict[str, Any]:
        digests = {path: _digest(path) for path in {item.path for item in items.values()}}
        return {
            "benchmarks": {name: digests[item.path] for name, item in items.items()},
            "uncollected": self.uncollected,
            "missing": self._missing,
            "python": platform.python_version(),
            "packages": _packages() if self._job["list_packages"] else {},
            "shadowed": [] if self._own_code else shadowed_packages(config.rootpath),
        }

    def _run(self, benchmark: str, item: pytest.Item, next_item: pytest.Item | None) -> None:
        self._unserved, self._reports, self._saw_system_error = benchmark, [], False
        # The controller may have passed over the test that it announced last time.
        item.session._setupstate.teardown_exact(item)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=next_item)
        self._server.subjects.clear()
        self._server.pin.move(None)
        faults = sorted((report for report in self._reports if not report.passed), key=lambda r: r.skipped)
        if faults:
            sys.stdout.flush()
            print(f"\n{faults[0].longreprtext}", file=sys.stderr, flush=True)
            self._reply(
                failure={**failure_of(faults[0]), "source": ("code", "system")[self._saw_system_error]}
            )
        elif self._unserved:
            self._reply(failure={"outcome": "skipped", "reason": "the test never calls benchmark"})
        else:
            self._reply(facts={})

    def _serve(self, subject: Subject, rounds: int | None) -> None:
        # Only once: when a plugin runs the test again, the first run is the one reported.
        if self._unserved:
            benchmark, self._unserved = self._unserved, None
            self._server.offer(benchmark, subject, rounds)
            self._server.next_request()

    def _reply(self, **reply: Any) -> None:
        foreign = self._own_code.audit() if self._own_code else None
        self._server.send(**({"refusal": foreign} if foreign else reply))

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


def _digest(path: Any) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _packages() -> dict[str, str]:
    # Reversed, so that the copy that an import would find wins.
    found = reversed(list(metadata.distributions()))
    return {str(package.metadata["Name"]).lower().replace("_", "-"): package.version for package in found}
