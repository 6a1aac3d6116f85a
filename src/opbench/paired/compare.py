"""Compares two revisions or two environments on a pytest-benchmark suite."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from opbench.errors import UsageError
from opbench.paired.checkouts import MOST_LOCAL_DATA_BYTES, IgnoredFiles, check_out
from opbench.paired.git import Repository, Revision
from opbench.paired.machine import describe_machine
from opbench.paired.progress import OnProgress
from opbench.paired.schedule import Schedule
from opbench.paired.scratch import scratch_folder
from opbench.paired.side import Inventory
from opbench.paired.suite import Suite, find_python, install_worker
from opbench.results.records import DEFAULT_THRESHOLD, Comparison, Row, Shard, SideName, Source

DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True, kw_only=True)
class Request:
    folder: Path
    """Where the command was run."""
    repository: Repository | None
    """None runs both sides in `folder` itself, to compare environments."""
    base: Revision
    head: Revision
    base_python: str | None = None
    head_python: str | None = None
    pytest_args: list[str] = field(default_factory=list)
    threshold: float = DEFAULT_THRESHOLD
    timeout: float = DEFAULT_TIMEOUT
    build: str | None = None
    shard: Shard | None = None
    only: frozenset[str] | None = None
    """Narrows what `pytest_args` select to these ids."""

    @property
    def compares_environments(self) -> bool:
        return find_python(self.base_python) != find_python(self.head_python)

    @property
    def sameness(self) -> str | None:
        """Says so when there is nothing to tell the sides apart."""
        if self.base.commit != self.head.commit or self.head.dirty or self.compares_environments:
            return None
        return f"There are no changes: comparing {self.base.label} with itself."


def compare(request: Request, on_progress: OnProgress) -> Comparison:
    """Measures until every benchmark has a verdict. An interrupted run returns what it has."""
    started = time.monotonic()
    schedule = Schedule(request.threshold, request.shard, request.only)
    notes = [request.sameness] if request.sameness else []
    interrupted = False
    try:
        with scratch_folder() as scratch:
            schedule.run(_prepare(request, scratch, notes, on_progress), on_progress)
    except KeyboardInterrupt:
        interrupted = True
        notes.append("The run was interrupted. These are the results so far.")
    rows = [entry.row(schedule.judge) for entry in schedule.entries]
    if not request.shard:
        _refuse_if_all_skipped(rows)
    if schedule.unrefined:
        notes.append(
            f"This system does not allow {' or '.join(sorted(schedule.unrefined))}, which adds noise."
        )
    base, head = (schedule.inventories.get(side, Inventory()) for side in ("base", "head"))
    if shadowed := sorted({*base.shadowed, *head.shadowed}):
        notes.append(
            f"{', '.join(shadowed)} came from the working tree, not from the environment. "
            "To compare the installed copies, run from a folder that holds only the benchmarks."
        )
    gpus = (entry.facts.get("hardware") for entry in schedule.entries if entry.facts.get("device") == "gpu")
    return Comparison(
        paired=True,
        complete=not interrupted and not any(row.fails_head for row in rows),
        benchmarks=rows,
        interrupted=interrupted,
        threshold=request.threshold,
        base=_source(request.base, base, request.base_python),
        head=_source(request.head, head, request.head_python),
        machine=describe_machine(next(gpus, None)),
        shard=schedule.shard,
        differences=_differences(base, head),
        pytest_args=request.pytest_args,
        build=request.build,
        notes=notes,
        seconds=round(time.monotonic() - started, 1),
    )


def _prepare(request: Request, scratch: Path, notes: list[str], on_progress: OnProgress) -> list[Suite]:
    repository, folder = request.repository, request.folder.resolve()
    ignored = IgnoredFiles.of(repository) if repository else IgnoredFiles([], [], [])
    if ignored.too_large:
        notes.append(
            f"The checkouts hold {MOST_LOCAL_DATA_BYTES >> 20} MiB of git-ignored data at most, "
            f"and lack {len(ignored.too_large)} larger files such as {ignored.too_large[0]}."
        )
    install_worker(scratch)
    # The names have one length, because the length of a path shifts memory.
    sides: dict[SideName, tuple[Revision, str | None]] = {
        "base": (request.base, request.base_python),
        "head": (request.head, request.head_python),
    }
    suites = []
    for name, (revision, python) in sides.items():
        suite = Suite(
            name=name,
            python=find_python(python),
            repository=repository.root if repository else folder,
            checkout=scratch / name if repository else folder,
            folder=folder,
            pytest_args=request.pytest_args,
            scratch=scratch,
            timeout=request.timeout,
            list_packages=request.compares_environments,
            extensions=ignored.extensions,
        )
        if repository:
            check_out(repository, revision, ignored, suite.checkout)
        if request.build:
            on_progress(f"building the {name}", 0, 0)
            suite.build(request.build)
        suites.append(suite)
    return suites


def _refuse_if_all_skipped(rows: list[Row]) -> None:
    if rows and all(row.verdict == "skipped" and row.side == "head" for row in rows):
        raise UsageError(f"Every selected benchmark was skipped, the first because: {rows[0].reason}")


def _source(revision: Revision, inventory: Inventory, python: str | None) -> Source:
    return Source(
        label=revision.label,
        commit=revision.commit,
        dirty=revision.dirty,
        python=inventory.python,
        executable=python,
    )


def _differences(base: Inventory, head: Inventory) -> dict[str, tuple[str | None, str | None]]:
    if not base.python or not head.python:
        return {}
    old, new = ({"Python": side.python, **side.packages} for side in (base, head))
    names = sorted({*old, *new}, key=lambda name: (name not in old or name not in new, name))
    return {name: (old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)}
