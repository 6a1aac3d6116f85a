"""The pytest plugin that collects a suite, then runs its tests one at a time as the controller asks."""

from __future__ import annotations

import gc
import hashlib
import os
import platform
import shlex
import sys
from collections import Counter
from functools import partial
from importlib import metadata
from typing import Any

import pytest

from .collecting import Collector, failure_of
from .finding import MARKER_ONLY, has_codspeed, is_marked, may_time_itself, shares_fixtures
from .fixture import serve_freely, take_over
from .imports import OwnCode, shadowed_packages
from .server import Server
from .timing import Subject
from .visit import Visit, split_id
from .watching import Watcher

_NEVER_CALLS = "the test never calls benchmark"


class Tests(Collector):
    def __init__(
        self, server: Server, job: dict[str, Any], own_code: OwnCode | None, watcher: Watcher | None
    ) -> None:
        super().__init__()
        self._server, self._job, self._own_code = server, job, own_code
        self._watcher = watcher
        self._start: dict[str, Any] = {}
        self._wanted: list[tuple[str, str]] = []
        self._missing: list[str] = []
        self._visit = Visit(server)
        self._reports: list[pytest.TestReport] = []
        self._saw_system_error = False
        self._places: dict[pytest.Item, str] = {}
        self._collected: Counter[str] = Counter()
        self._deselected = 0
        self._fixtures: list[Any] = []
        self._items: dict[str, pytest.Item] = {}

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

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        function = item.nodeid.partition("[")[0]
        self._collected[function] += 1
        self._places[item] = f"{function}[#{self._collected[function]}]"

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += sum(map(self._is_wanted, items))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """Only now are those known that the test asked for by name as it ran."""
        self._fixtures = list(getattr(getattr(item, "_request", None), "_fixture_defs", {}).values())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.value if call.excinfo else None
        while error is not None and not isinstance(error, OSError):
            error = error.__cause__ or error.__context__
        self._saw_system_error |= error is not None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not hasattr(session.config, "_benchmarksession"):
            instead = ", which pytest-codspeed does not replace here" if has_codspeed() else ""
            self._server.send(refusal=f"lacks pytest-benchmark{instead}. Install it in that environment.")
            return True
        from pytest_benchmark.fixture import BenchmarkFixture

        take_over(BenchmarkFixture, lambda: self._visit)
        items = {self._portable_id(item): item for item in session.items if self._is_wanted(item)}
        self._reply(pid=os.getpid(), catalog=self._catalog(items, session.config))
        if self._watcher:
            test_files = self._watcher.own_files(item.path for item in self._places)
            self._start = {**self._watcher.footprint(), "test_files": test_files}
        self._items = {**{self._places.get(item, ""): item for item in items.values()}, **items}
        while True:
            request = self._server.next_request()
            if request["verb"] == "watch" and request["benchmark"] is None:
                self._reply(found=self._start)
            elif request["verb"] in ("open", "watch"):
                self._open(request)
            elif request["verb"] == "release":
                session._setupstate.teardown_exact(None)
                self._reply()
            else:
                gc.freeze()  # pytest collects garbage as it ends, which is slow among frameworks
                return True

    def _catalog(self, items: dict[str, pytest.Item], config: pytest.Config) -> dict[str, Any]:
        digests = {path: _digest(path) for path in {item.path for item in items.values()}}
        return {
            "benchmarks": {name: digests[item.path] for name, item in items.items()},
            "places": {name: self._places.get(item, name) for name, item in items.items()},
            "shares_fixtures": any(map(shares_fixtures, items.values())),
            "deselected_by": _deselection(config) if self._deselected else None,
            "uncollected": self.uncollected,
            "missing": self._missing,
            "python": platform.python_version(),
            "packages": _packages() if self._job["list_packages"] else {},
            "shadowed": [] if self._own_code else shadowed_packages(config.rootpath),
        }

    def _find(self, benchmark: str | None) -> tuple[pytest.Item | None, str | None]:
        if benchmark in self._items:
            return self._items[benchmark], None
        test, timing = split_id(benchmark or "")
        return self._items.get(test), timing

    def _open(self, request: dict[str, Any]) -> None:
        item, timing = self._find(request["benchmark"])
        item = item or self._items.get(request["place"])  # its id varies from run to run
        if item is None:
            self._reply(failure={"outcome": "failed", "reason": "a new process did not collect it again"})
            return
        self._visit = visit = Visit(self._server, request["benchmark"], timing)
        visit.may_finish = "unfinished" not in request.get("options", {})
        visit.is_watched = request["verb"] == "watch"
        visit.waits_for_arrays = "_opbench_benchmark" not in getattr(item, "fixturenames", ())
        if not may_time_itself(item):
            if not has_codspeed():
                self._reply(failure={"outcome": "skipped", "reason": MARKER_ONLY})
                return
            whole = Subject(partial(type(item).runtest, item), facts={"whole": True})
            item.runtest = partial(serve_freely, whole, visit, item.name)  # type: ignore[method-assign]
        failure = self._run(item, self._find(request["upcoming"])[0])
        if failure:
            self._reply(failure=failure)
        elif self._watcher:
            self._reply(found=self._watcher.footprint_of(item, self._fixtures))
        else:
            assert visit.subject
            self._reply(facts={**visit.subject.facts, "timings": visit.timings})
        self._visit = Visit(self._server)

    def _run(self, item: pytest.Item, next_item: pytest.Item | None) -> dict[str, Any] | None:
        """Returns the failure."""
        self._reports, self._saw_system_error = [], False
        # The controller may have passed over the test that it announced last time.
        item.session._setupstate.teardown_exact(item)
        is_sibling = next_item is item  # another of its timings, which needs new fixtures
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None if is_sibling else next_item)
        self._server.subjects.clear()
        self._server.pin.move(None)
        faults = sorted((report for report in self._reports if not report.passed), key=lambda r: r.skipped)
        if not faults:
            return None if self._visit.subject else {"outcome": "skipped", "reason": _NEVER_CALLS}
        sys.stdout.flush()
        print(f"\n{faults[0].longreprtext}", file=sys.stderr, flush=True)
        source = "system" if self._saw_system_error else "code"
        return {
            **failure_of(faults[0]),
            "source": "finishing" if self._visit.has_finished_results else source,
        }

    def _reply(self, **reply: Any) -> None:
        foreign = self._own_code.audit() if self._own_code else None
        self._server.send(**({"refusal": foreign} if foreign else reply))

    def _is_wanted(self, item: pytest.Item) -> bool:
        if not may_time_itself(item) and not is_marked(item):
            return False
        name = item.nodeid.partition("::")[2]
        tests = [test for path, test in self._wanted if path in map(str, (item.path, *item.path.parents))]
        return not tests or any(
            test in ("", name) or name.startswith((f"{test}[", f"{test}::")) for test in tests
        )

    def _portable_id(self, item: pytest.Item) -> str:
        """Tests parametrized over files have the checkout's path in their ids."""
        return item.nodeid.replace(self._job["checkout"], self._job["repository"])


def _deselection(config: pytest.Config) -> str | None:
    for flag, value in [("-m", config.option.markexpr), ("-k", config.option.keyword)]:
        if value:
            is_typed = any(value in word for word in config.invocation_params.args)
            return shlex.join([flag, value]) + ("" if is_typed else " (from addopts or PYTEST_ADDOPTS)")
    return None


def _digest(path: Any) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _packages() -> dict[str, str]:
    # Reversed, so that the copy that an import would find wins.
    found = reversed(list(metadata.distributions()))
    return {str(package.metadata["Name"]).lower().replace("_", "-"): package.version for package in found}
