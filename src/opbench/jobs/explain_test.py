"""Explains the calls that unchanged pytest-benchmark tests time."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from opbench.engine.examining import USUAL_SECONDS
from opbench.engine.heat import Heat, Probe, run_probe
from opbench.engine.launcher import Launcher
from opbench.engine.machine import describe_machine
from opbench.engine.replicate import Replicate
from opbench.errors import UsageError
from opbench.results.observations import Catalog, Entrant, Failure, Race
from opbench.results.profiles import Examination
from opbench.results.rankings import RankedCase, Ranking, explained_case, plain_case

_SIDE = "tests"
_WORKER = [sys.executable, "-P", "-m", "opbench.engine.explaining_worker"]


class ExplainTests:
    """Needs no heats: one worker runs each test, and examines its call from inside."""

    at_once = 1

    def __init__(self, target: str, timeout: float, budget: float | None) -> None:
        self._target, self._timeout, self._budget = target, timeout, budget
        self._cases: list[RankedCase] = []
        self._versions: dict[str, str] = {}
        self._skips: list[str] = []
        self._busy: str | None = None

    def launchers(self, scratch: Path) -> Sequence[Launcher]:
        job = dict.fromkeys(["checkout", "repository"], str(Path.cwd())) | {
            "extensions": [],
            "compile_cache": str(scratch / "compiled"),
            "pytest_args": [self._target],
            "list_packages": False,
        }
        return [Launcher(_SIDE, _WORKER, Path.cwd(), scratch, self._timeout, job, "This environment {}")]

    def begin(self, replicate: Replicate) -> None:
        tests = self._tests_in(replicate[_SIDE].catalog())
        for test in tests:
            self._explain(test, replicate, self._budget / len(tests) if self._budget else USUAL_SECONDS)
        if not self._cases:
            raise UsageError(f"nothing was explained. {self._skips[0]}")

    def heats(self) -> Sequence[Heat]:
        return []

    def probes(self, is_last: bool) -> Sequence[Probe]:
        return []

    def outlook(self, heats: Sequence[Heat], number: int) -> tuple[str, int]:
        return "explaining", 0

    def result(self, is_finished: bool) -> Ranking:
        return Ranking(
            cases=self._cases,
            complete=is_finished and not any(case.reason for case in self._cases),
            machine=describe_machine([]),
            versions=self._versions,
            busy=bool(self._busy),
            notes=[*self._skips, *filter(None, [self._busy])],
        )

    def _tests_in(self, catalog: Catalog) -> list[str]:
        if catalog.benchmarks:
            return list(catalog.benchmarks)
        if catalog.missing:
            raise UsageError(f"there is no file {catalog.missing[0]}.")
        for failure in catalog.uncollected.values():
            raise UsageError(f"cannot collect {self._target}: {failure.reason}")
        if catalog.deselected_by:
            raise UsageError(f"{self._target} is deselected by {catalog.deselected_by}.")
        raise UsageError(
            f"{self._target} is no test that uses `benchmark`. "
            f"See `pytest --collect-only -q {self._target.partition('::')[0]}`."
        )

    def _explain(self, test: str, replicate: Replicate, seconds: float) -> None:
        found, notes = _probe(test, replicate, "explain", seconds=seconds), []
        # A test may count its calls. If it passes without the extra ones, what they showed stands.
        if isinstance(found, Failure) and found.outcome == "failed" and found.source != "lost":
            notes = [f"the test passes, but not after this many calls ({found.reason})"]
            found = _probe(test, replicate, "recall") or found
        if not isinstance(found, Failure):
            examination = msgspec.convert(found["examination"], Examination)
            self._cases.append(explained_case(test, examination, found["first_call"], notes))
            self._versions |= found["versions"]
            self._busy = self._busy or examination.busy
        elif found.outcome == "skipped":
            self._skips.append(f"{test} was skipped: {found.reason}")
        else:
            self._cases.append(plain_case(test, test, reason=found.reason, output=found.output))


def _probe(test: str, replicate: Replicate, kind: str, **options: Any) -> Any:
    entrant = Entrant(_SIDE, test)
    race = Race(test, [entrant])
    run_probe(Probe(race, [entrant], kind, options), replicate)
    return race.probes[kind][0][entrant]
