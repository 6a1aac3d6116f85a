"""Which cases run: the options, one test for each case, and a summary of the skipped ones."""

import argparse
from collections import Counter
from typing import TYPE_CHECKING

import pytest

from opbench import frameworks
from opbench.errors import UsageError
from opbench.frameworks.threads import set_thread_environment

if TYPE_CHECKING:
    from opbench.cases import Case

CASE = pytest.StashKey["Case"]()
_CASES = pytest.StashKey[dict[tuple[object, str], "Case"]]()
_LEFT_OUT = pytest.StashKey[int]()
_AXES = {"framework": tuple(frameworks.MODES), "device": frameworks.DEVICES, "mode": frameworks.ALL_MODES}


def _thread_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of threads, such as 1 or 4")
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opbench")
    for axis, names in _AXES.items():
        group.addoption(
            f"--opbench-{axis}",
            action="append",
            choices=names,
            help=f"Run only the cases of this {axis}. Repeatable.",
        )
    group.addoption(
        "--opbench-threads", type=_thread_count, metavar="N", help="Threads in every framework. Default: 1."
    )
    group.addoption("--opbench-full", action="store_true", help="Add size sweeps and long workloads.")


def thread_count(config: pytest.Config) -> int:
    return config.getoption("opbench_threads") or 1


def _asked(config: pytest.Config) -> dict[str, list[str]]:
    return {axis: config.getoption(f"opbench_{axis}") or [] for axis in _AXES}


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_CASES] = {}
    config.stash[_LEFT_OUT] = 0
    asked = _asked(config)
    if config.getoption("opbench_threads") or asked["device"]:  # Looking for a GPU starts frameworks.
        set_thread_environment(thread_count(config))
    try:
        frameworks.require(asked["framework"], asked["device"], asked["mode"])
    except UsageError as error:
        raise pytest.UsageError(f"opbench: {error}") from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if op := getattr(metafunc.function, "opbench_op", None):
        cases = op.list_cases(full=metafunc.config.getoption("opbench_full"))
        metafunc.config.stash[_CASES].update({(op, case.id): case for case in cases})
        # Ids, not objects: pytest-benchmark saves parameters, and an object's repr holds its address.
        metafunc.parametrize("case", [case.id for case in cases], indirect=True)


@pytest.hookimpl(trylast=True)  # After -k, so that only ops that were wanted count as left out.
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    asked = _asked(config)
    kept: list[pytest.Item] = []
    dropped: list[pytest.Item] = []
    for item in items:
        is_wanted = True
        if isinstance(item, pytest.Function) and (op := getattr(item.function, "opbench_op", None)):
            if case := config.stash[_CASES].get((op, str(item.callspec.params["case"]))):
                item.stash[CASE] = case
                is_wanted = all(not names or getattr(case, axis) in names for axis, names in asked.items())
            elif op.list_cases(full=True):  # pytest's placeholder for a test without parameters
                config.stash[_LEFT_OUT] += 1
                is_wanted = False
        (kept if is_wanted else dropped).append(item)
    if dropped:
        config.hook.pytest_deselected(items=dropped)
        items[:] = kept


def pytest_collection_finish(session: pytest.Session) -> None:
    # Before any test can start a thread pool, and only in a run that uses opbench.
    if any("_opbench_benchmark" in getattr(item, "fixturenames", ()) for item in session.items):
        set_thread_environment(thread_count(session.config))


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    reasons = Counter(
        report.longrepr[2].removeprefix("Skipped: ")
        for report in terminalreporter.stats.get("skipped", [])
        if "opbench_op" in report.keywords and isinstance(report.longrepr, tuple)
    )
    for reason, count in reasons.items():
        terminalreporter.line(f"opbench skipped {count} case{'s' * (count != 1)}: {reason}", yellow=True)
    if count := terminalreporter.config.stash[_LEFT_OUT]:
        terminalreporter.line(f"opbench left out {count} op{'s' * (count != 1)}: add --opbench-full")
