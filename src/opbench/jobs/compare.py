"""Compares two revisions or two environments on a pytest-benchmark suite."""

import time
from collections.abc import Sequence
from pathlib import Path

from opbench.analysis.matching import match
from opbench.analysis.rows import needs_measuring, row_of
from opbench.analysis.verdicts import Judge
from opbench.checkouts.git import Revision
from opbench.engine.heat import Heat, Probe
from opbench.engine.launcher import Launcher
from opbench.engine.machine import describe_machine
from opbench.engine.pace import Effort
from opbench.engine.progress import OnProgress
from opbench.engine.replicate import Replicate
from opbench.errors import UsageError
from opbench.jobs.request import Request
from opbench.jobs.running import Audience, run_job
from opbench.jobs.sides import prepare_sides
from opbench.results.observations import Catalog, Race
from opbench.results.records import Comparison, Row, Shard, Source
from opbench.results.shards import selection_digest, shard_of

_MOST_SECONDS = 5
"""How long the slices of a noisy benchmark may go on, in one pair."""


def compare(request: Request, audience: Audience) -> Comparison:
    """Measures until every benchmark has a verdict. An interrupted run returns what it has."""
    return run_job(Compare(request, audience.on_progress), audience)


class Compare:
    """A race of base and head for each benchmark, with a fresh process pair while any is undecided."""

    at_once = 1

    def __init__(self, request: Request, on_progress: OnProgress) -> None:
        self.races: list[Race] = []
        self._request, self._on_progress = request, on_progress
        self._base = self._head = Catalog()
        self._shard = request.shard
        self._elsewhere = 0
        self._notes = [request.sameness] if request.sameness else []
        self._started = time.monotonic()

    @property
    def judge(self) -> Judge:
        """Only what can get a verdict can raise a false alarm. Other shards' benchmarks all might."""
        here = sum(len(race.entrants) == 2 and not race.failures for race in self.races)
        return Judge(self._request.threshold, max(here + self._elsewhere, 1))

    def launchers(self, scratch: Path) -> Sequence[Launcher]:
        return prepare_sides(self._request, scratch, self._notes, self._on_progress)

    def begin(self, replicate: Replicate) -> None:
        self._base, self._head = base, head = replicate["base"].catalog(), replicate["head"].catalog()
        # A broken head is a finding. A suite that starts on neither side is a mistake in the command.
        if "" in base.uncollected and not head.benchmarks:
            side, failure = (
                ("head", head.uncollected[""]) if "" in head.uncollected else ("base", base.uncollected[""])
            )
            raise UsageError(f"On the {side}, {failure.reason}. Check the environment and arguments.")
        if missing := [path for path in head.missing if path in base.missing or not head.benchmarks]:
            raise UsageError(f"{missing[0]} does not exist. Say where the benchmarks are: `-- PATH`.")
        only = self._request.only
        self.races = races = [race for race in match(base, head) if only is None or race.name in only]
        if not races or not (head.benchmarks or head.uncollected):
            raise UsageError(
                "No benchmarks were selected. Check the path and -k, and that the tests use `benchmark`."
            )
        if shard := self._shard:
            digest = selection_digest(race.name for race in races)
            self._shard = Shard(index=shard.index, count=shard.count, selection=digest)
            self.races = [race for race in races if shard_of(race.name, shard.count) == shard.index]
            self._elsewhere = len(races) - len(self.races)

    def heats(self) -> Sequence[Heat]:
        judge = self.judge
        effort = Effort(standard_error=judge.threshold / 100 / 4, seconds=_MOST_SECONDS, in_step=True)
        return [Heat(race, race.entrants, effort) for race in self.races if needs_measuring(race, judge)]

    def probes(self, is_last: bool) -> Sequence[Probe]:
        return []

    def outlook(self, heats: Sequence[Heat], number: int) -> tuple[str, int]:
        looks = self.judge.looks
        name = f"process pair {number} of at most {looks[-1]}: {len(heats)} undecided"
        return name, min((look - number for look in looks if look >= number), default=0)

    def result(self, is_finished: bool) -> Comparison:
        request, base, head, judge = self._request, self._base, self._head, self.judge
        rows = [self._row(race, judge) for race in self.races]
        notes = list(self._notes)
        if shadowed := sorted({*base.shadowed, *head.shadowed}):
            notes.append(
                f"{', '.join(shadowed)} came from the working tree, not from the environment. "
                "To compare the installed copies, run from a folder that holds only the benchmarks."
            )
        return Comparison(
            paired=True,
            complete=is_finished and not any(row.fails_head for row in rows),
            benchmarks=rows,
            interrupted=not is_finished,
            threshold=request.threshold,
            base=_source(request.base, base, request.base_python),
            head=_source(request.head, head, request.head_python),
            machine=describe_machine(self.races),
            shard=self._shard,
            differences=_differences(base, head),
            pytest_args=request.pytest_args,
            build=request.build,
            notes=notes,
            seconds=round(time.monotonic() - self._started, 1),
        )

    def _row(self, race: Race, judge: Judge) -> Row:
        row = row_of(race, judge)
        old, new = (side.benchmarks.get(race.name) for side in (self._base, self._head))
        row.notes[:0] = ["its own file changed"] if old and new and old != new else []
        return row


def _source(revision: Revision, catalog: Catalog, python: str | None) -> Source:
    return Source(
        label=revision.label,
        commit=revision.commit,
        dirty=revision.dirty,
        python=catalog.python,
        executable=python,
    )


def _differences(base: Catalog, head: Catalog) -> dict[str, tuple[str | None, str | None]]:
    if not base.python or not head.python:
        return {}
    old, new = ({"Python": side.python, **side.packages} for side in (base, head))
    names = sorted({*old, *new}, key=lambda name: (name not in old or name not in new, name))
    return {name: (old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)}
