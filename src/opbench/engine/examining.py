"""Examines a live call: its time by the user's lines, its habits, and what their remedies gain."""

import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from opbench.analysis.intervals import Interval, interval, log_ratios
from opbench.engine.load import LoadMeter
from opbench.engine.local import LocalContender, time_here, warm
from opbench.engine.pace import Effort
from opbench.engine.seat import Fault
from opbench.engine.worker.timing import Subject
from opbench.profiling.clocks import CallClock, Ledger, LineClock, cost_of_a_line, shares_of, undisturbed
from opbench.profiling.evidence import Evidence
from opbench.profiling.hints import hints_from, suspicions_in
from opbench.profiling.operators import operators_by_line
from opbench.profiling.survey import Survey
from opbench.profiling.switches import Switch
from opbench.profiling.user_code import UserCode
from opbench.results.observations import Entrant
from opbench.results.profiles import Examination

USUAL_SECONDS = 7.0
# Shares of the time allowed. The rest goes on warming up, on the frameworks' profilers and on overruns.
_TRACING, _TRYING = 0.2, 0.4
_BATCH_SECONDS, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.002, 3, 40
_FEWEST_TRIAL_SLICES = 4


def examine(subject: Subject, function: Callable[..., Any], seconds: float = USUAL_SECONDS) -> Examination:
    """Takes about `seconds` at most, unless single calls are too slow for that. `function` is the user's."""
    user_code = UserCode(function)
    subject = replace(subject, timer=time.perf_counter, history=[])
    load_meter = LoadMeter(is_guest=True)
    warm(subject)

    def run(instrument: AbstractContextManager[Any], calls: int) -> float:
        return replace(subject, instrument=lambda: instrument).run(calls) * calls * subject.iterations

    calls, plain, by_line, by_call = _trace(run, user_code, seconds * _TRACING)
    load, threads = load_meter.read(), load_meter.threads_at_work()
    survey = Survey(user_code, subject.args)
    run(survey, min(calls, 2))
    call_shares = shares_of(by_call, plain)
    used = survey.frameworks | {call.package for call in call_shares if call}
    evidence = Evidence(
        seconds=plain / calls / subject.iterations,
        lines=shares_of(by_line, plain, cost_of_a_line(user_code)),
        calls={call: share for call, share in call_shares.items() if call},
        counts={
            call: count / calls / subject.iterations for call, count in by_call[0].visits.items() if call
        },
        operators=operators_by_line(run, min(calls, 4), subject.iterations, user_code, used),
        survey=survey,
        frameworks=used,
        free_cores=load.free,
    )
    suspicions = suspicions_in(evidence)
    switches = {each.switch for each in suspicions if each.switch}
    gains = _try(switches, subject, plain / calls, seconds * _TRYING)
    lines = evidence.source_lines(user_code.origin)
    return Examination(
        seconds=evidence.seconds,
        lines=lines,
        hints=hints_from(suspicions, gains),
        sources=evidence.listings(lines),
        busy=load.warning(threads),
    )


def _trace(
    run: Callable[[AbstractContextManager[Any], int], float],
    user_code: UserCode,
    seconds: float,
) -> tuple[int, float, list[Ledger[Any]], list[Ledger[Any]]]:
    """Plain and traced batches in turn. Gives a batch's calls, a plain one's seconds, and the ledgers."""
    deadline = time.perf_counter() + seconds
    run(first := LineClock(user_code), 1)
    traced = time.perf_counter() - deadline + seconds
    # Work that is done every second, third or fourth call should come equally often in every batch.
    fitting = (calls for calls in (12, 4, 2) if calls * traced < seconds / (20 if calls > 2 else 8))
    calls = 12 * int(_BATCH_SECONDS / 12 / traced) or next(fitting, 1)
    fewest = _FEWEST_ROUNDS if traced < seconds / 4 else 1
    plain: list[float] = []
    by_line, by_call = [], []
    while len(plain) < fewest or (len(plain) < _MOST_ROUNDS and time.perf_counter() < deadline):
        plain.append(run(nullcontext(), calls))
        line_clock = first
        if traced < seconds / 2:
            run(line_clock := LineClock(user_code), calls)
        run(call_clock := CallClock(user_code), calls)
        by_line.append(line_clock.ledger)
        by_call.append(call_clock.ledger)
    return calls, undisturbed(plain), by_line, by_call


def _try(
    switches: Collection[Switch], subject: Subject, rough: float, seconds: float
) -> dict[Switch, Interval]:
    """How many times faster each switch makes the call, unless it breaks it or takes too long to try."""
    if not switches or rough * _FEWEST_TRIAL_SLICES * (len(switches) + 1) > 3 * seconds:
        return {}
    if rough < seconds / 40 and subject.iterations == 1 and not (subject.setup or subject.teardown):
        subject = replace(subject, iterations=2)  # many agents update their policy on every other call
    plain = LocalContender(Entrant("here", "plain"), subject)
    tried = {each: LocalContender(Entrant("here", str(id(each))), subject, each) for each in switches}
    ratios: dict[Switch, list[float]] = {each: [] for each in switches}
    while tried and min(len(ratios[each]) for each in tried) < _FEWEST_TRIAL_SLICES:
        try:
            timing = time_here([plain, *tried.values()], Effort(0.004, seconds * 0.7, in_step=True))
        except Fault as fault:
            if fault.entrant == plain.entrant:
                raise fault.__cause__ or fault from None
            tried = {switch: each for switch, each in tried.items() if each.entrant != fault.entrant}
            continue
        for switch, each in tried.items():
            ratios[switch] += log_ratios(timing.seconds[plain.entrant], timing.seconds[each.entrant])
    return {switch: interval(ratios[switch]) for switch in tried}
