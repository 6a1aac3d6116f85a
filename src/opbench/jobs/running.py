"""Runs a plan so that every ending keeps what was measured."""

import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec.structs import replace

from opbench.engine.launcher import Launcher
from opbench.engine.progress import OnProgress
from opbench.engine.schedule import Plan, Schedule
from opbench.engine.scratch import scratch_folder
from opbench.errors import UsageError
from opbench.results.keeping import Keeper
from opbench.results.records import Result
from opbench.signals import interruptible, stops_held

Kind = TypeVar("Kind", bound=Result, covariant=True)


class Job(Plan, Protocol[Kind]):
    at_once: int

    def launchers(self, scratch: Path) -> Sequence[Launcher]: ...

    def result(self, is_finished: bool) -> Kind:
        """What the observations so far amount to."""


@dataclass(frozen=True)
class Audience:
    """Who follows a run."""

    on_progress: OnProgress
    keeper: Keeper


def run_job(job: Job[Kind], audience: Audience) -> Kind:
    """An interruption, or a fault in opbench itself, gives an incomplete result."""

    latest: list[Kind] = []

    def result(ending: str | None) -> Kind:
        try:
            latest[:] = [job.result(is_finished=not ending)]
        except Exception as error:
            if not latest:
                raise
            traceback.print_exc(file=sys.stderr)
            ending = f"opbench itself failed ({type(error).__name__}: {error})."  # the last draft stands
        found = replace(latest[0], notes=list(latest[0].notes))
        if controls := " or ".join(sorted(schedule.unrefined)):
            found.notes.append(f"This system does not allow {controls}, which adds noise.")
        found.notes += [f"{ending} These are the results so far."] if ending else []
        return found

    def save_draft() -> None:
        audience.keeper.draft(result("The run had not finished."))

    schedule = Schedule(job, audience.on_progress, save_draft)
    with stops_held(), scratch_folder() as scratch:
        try:
            ending = _ending_of(lambda: schedule.run(job.launchers(scratch), job.at_once))
        except UsageError:
            audience.keeper.retract()
            raise
        found = result(ending)
        audience.keeper.draft(found)
    return found


def _ending_of(work: Callable[[], None]) -> str | None:
    try:
        with interruptible():
            work()
    except KeyboardInterrupt:
        return "The run was interrupted."
    except UsageError:
        raise
    except Exception as error:
        traceback.print_exc(file=sys.stderr)
        return f"opbench itself failed ({type(error).__name__}: {error})."
    return None
