"""Races plain functions in the calling process."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from opbench import frameworks
from opbench.analysis.ranks import rank, widen_for_one_process
from opbench.analysis.standings import time_of
from opbench.cases.agreeing import Output
from opbench.cases.snapshot import Snapshot
from opbench.engine.failures import failure_from
from opbench.engine.load import LoadMeter
from opbench.engine.local import LocalContender, call_first, keeping_random_state, time_here, warm
from opbench.engine.machine import describe_machine
from opbench.engine.pace import Effort
from opbench.engine.seat import Fault
from opbench.engine.worker.timing import Subject
from opbench.errors import UsageError
from opbench.jobs.naming import distinct_names
from opbench.reports.outcomes import RaceResult
from opbench.results.observations import Entrant, Race
from opbench.results.rankings import Ranking, plain_case

Function = Callable[..., Any]
# Many short heats, whose spread shows what a burst of load or a change of core does.
_ONE_PASS = Effort(standard_error=0, seconds=0, in_step=False)
_FEWEST_HEATS, _SECONDS_EACH = 4, 0.6
_IF_MEANT = "For random or stateful functions, pass check=False."


def race(
    *functions: Function | Mapping[str, Function], args: Sequence[Any] = (), check: bool = True
) -> RaceResult:
    """Times functions against each other on the same `args`. One dict may stand for them, and names them.

    Each must give the first one's output and leave `args` as they are, unless `check` is false.
    """
    named = _by_name(functions)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, such as args=(x,), not a {type(args).__name__}")
    with keeping_random_state():
        return RaceResult(_LocalRace(named, tuple(args), check).run())


def _by_name(functions: Sequence[Any]) -> dict[str, Function]:
    if len(functions) == 1 and isinstance(functions[0], Mapping):
        named = {str(name): function for name, function in functions[0].items()}
    else:
        named = dict(zip(distinct_names(functions), functions, strict=True))
    if not named:
        raise TypeError("race needs the functions to time, as in race(f, g, args=(x,))")
    for function in named.values():
        if not callable(function):
            raise TypeError(
                f"race got a {type(function).__name__} where it needs a function: "
                "pass the functions uncalled, and their arguments as args=(x,)"
            )
    return named


class _LocalRace:
    def __init__(self, functions: Mapping[str, Function], args: tuple[Any, ...], check: bool) -> None:
        self._functions = {Entrant("here", name): function for name, function in functions.items()}
        self._args, self._check = args, check
        self._race = Race("race", list(self._functions))
        self._subjects: dict[Entrant, Subject] = {}
        self._arguments = Snapshot(args if check else ())
        self._expected: tuple[str, Output] | None = None
        self._notes: list[str] = []

    def run(self) -> Ranking:
        for entrant in self._functions:
            with self._judging(entrant):
                self._admit(entrant)
        meter = LoadMeter(is_guest=True)
        self._time()
        while self._spoiled_the_timing():
            self._time()
        busy = meter.read().warning(meter.threads_at_work())
        cases = {entrant: plain_case("race", entrant.benchmark) for entrant in self._functions}
        rank(self._race, cases, {})
        return Ranking(
            cases=sorted(map(widen_for_one_process, cases.values()), key=time_of),
            complete=not self._race.failures,
            machine=describe_machine([]),
            versions=frameworks.versions(),
            busy=bool(busy),
            notes=[*self._notes, *filter(None, [busy])],
        )

    def _admit(self, entrant: Entrant) -> None:
        subject, first = call_first(self._functions[entrant], self._args)
        if self._check:
            output = Output(first)
            if not self._expected:
                self._expect(entrant, output)
            self._refuse_changed_arguments()
            if difference := Output(_output_of(subject)).difference(output):
                raise UsageError(f"its second call differs from its first: {difference}. {_IF_MEANT}")
            self._hold_to_expected(output, "it disagrees")
        warm(subject)
        self._subjects[entrant], self._race.facts[entrant] = subject, [subject.facts]

    def _expect(self, entrant: Entrant, output: Output) -> None:
        self._expected = entrant.benchmark, output
        if entrant != self._race.entrants[0]:
            self._notes.append(f"The first function failed, so outputs are held to {entrant.benchmark}'s.")
        if output.value is None:
            self._notes.append(f"{entrant.benchmark} returns nothing, so no work could be checked.")

    def _hold_to_expected(self, output: Output, complaint: str) -> None:
        assert self._expected
        name, expected = self._expected
        if difference := output.difference(expected):
            raise UsageError(f"{complaint} with {name}: {difference}. {_IF_MEANT}")

    def _refuse_changed_arguments(self) -> None:
        if self._arguments.undo_changes():
            raise UsageError(f"it changes its arguments, so later calls would time other work. {_IF_MEANT}")

    def _time(self) -> None:
        timings = self._race.timings = []
        deadline = time.monotonic() + _SECONDS_EACH * len(self._subjects)
        while self._subjects and (len(timings) < _FEWEST_HEATS or time.monotonic() < deadline):
            contenders = [LocalContender(*each) for each in self._subjects.items()]
            try:
                with _shifted_heap():
                    timings.append(time_here(contenders, _ONE_PASS))
            except Fault as fault:
                self._race.failures[fault.entrant] = fault.failure
                del self._subjects[fault.entrant]

    def _spoiled_the_timing(self) -> bool:
        """Checks each function again. One that has come to change the arguments did so for all."""
        were_changed, before = self._arguments.undo_changes(), len(self._subjects)
        for entrant, subject in list(self._subjects.items()) if self._check else ():
            with self._judging(entrant):
                output = Output(_output_of(subject))
                self._refuse_changed_arguments()
                self._hold_to_expected(output, "it was right at first, but after the timing it disagrees")
        if were_changed and len(self._subjects) == before:
            unknown = UsageError(f"one of the functions changed the arguments during the timing. {_IF_MEANT}")
            self._race.failures |= dict.fromkeys(self._subjects, failure_from(unknown))
            return False
        return were_changed

    @contextmanager
    def _judging(self, entrant: Entrant) -> Iterator[None]:
        try:
            yield
            self._refuse_changed_arguments()
        except Exception as error:
            self._arguments.undo_changes()
            self._race.failures[entrant] = failure_from(error)
            self._subjects.pop(entrant, None)


@contextmanager
def _shifted_heap() -> Iterator[None]:
    """Moves the arrays that calls allocate, whose alignment would otherwise be the same in every heat."""
    ballast = [bytearray(random.randrange(1 << bits, 2 << bits)) for bits in range(9, 19) for _ in range(4)]
    yield
    del ballast


def _output_of(subject: Subject) -> Any:
    result = subject.function(*subject.args)
    return subject.finisher.finish(result) if subject.finisher and subject.finisher.is_async else result
