"""Runs the paired comparison at the end of a pytest session, and prints it last."""

import contextlib
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from opbench.checkouts.git import Repository
from opbench.engine.progress import show_progress
from opbench.errors import UsageError
from opbench.jobs.compare import compare
from opbench.jobs.request import Request
from opbench.jobs.running import Audience
from opbench.reports import render_terminal
from opbench.results.files import check_writable
from opbench.results.keeping import Keeper
from opbench.results.records import Comparison
from opbench.signals import stops_held

# Workers must not get these: some releases of pytest-benchmark empty the file on parsing the option.
_OUTPUT_OPTIONS = ("--benchmark-json", "--opbench-json", "--opbench-base")


class BaseComparison:
    """Made at start-up, so that a missing repository, ref or folder is reported before the suite runs."""

    def __init__(self, config: pytest.Config, ref: str) -> None:
        self._config = config
        self._comparison: Comparison | None = None
        self._refusal: str | None = None
        folder = config.invocation_params.dir
        json_option = config.getoption("opbench_json")
        self._json_path = folder / Path(json_option).expanduser() if json_option else None
        with _as_pytest_error():
            if self._json_path:
                check_writable(self._json_path)
            repository = Repository.around(folder)
            head = repository.working_tree()
            self._request = Request(
                folder=folder,
                repository=repository,
                base=repository.merge_base(ref, head),
                head=head,
                pytest_args=_without_outputs([str(argument) for argument in config.invocation_params.args]),
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if not session.config.option.collectonly:
            self._compare(session)
        return result

    def _compare(self, session: pytest.Session) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        say = terminal.write_line if terminal else print
        say("")
        say(self._request.sameness or f"Measuring against {self._request.base.label}.")
        try:
            keeper = Keeper(self._json_path)
            with stops_held(), show_progress(log=say) as on_progress:
                self._comparison = compare(self._request, Audience(on_progress, keeper))
                keeper.save(self._comparison)
            self._refusal = keeper.problem
        except UsageError as error:
            self._refusal = str(error)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus != pytest.ExitCode.OK:
            return
        if self._refusal:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif self._comparison and self._comparison.interrupted:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        elif self._comparison and not self._comparison.complete:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    # The outermost wrapper, so that the verdicts follow the tables and warnings, even when
    # --benchmark-compare-fail raises.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: "pytest.TerminalReporter"
    ) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if self._refusal or self._comparison:
                terminalreporter.section(f"opbench: against {self._request.base.label}")
            if self._comparison:
                writer = self._config.get_terminal_writer()
                terminalreporter.write(render_terminal(self._comparison, writer.fullwidth, writer.hasmarkup))
            if self._refusal:
                terminalreporter.write_line(self._refusal, red=True)


def _without_outputs(arguments: list[str]) -> list[str]:
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _OUTPUT_OPTIONS:
            next(remaining)
        elif argument.partition("=")[0] not in (*_OUTPUT_OPTIONS, "--benchmark-compare"):
            kept.append(argument)
    return kept


@contextlib.contextmanager
def _as_pytest_error() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(f"opbench: {error}") from None
