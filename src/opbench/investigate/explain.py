"""Finds out where an op's time goes: times it and its stages first, and profiles it afterwards."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from opbench.investigate.hosts import CaseFailed, HostedCase, Hosts, open_hosts
from opbench.investigate.measure import HOSTS_AT_ONCE, Measurement
from opbench.investigate.messages import Key, Plan, Profile, Selection
from opbench.investigate.rank import ranking_of
from opbench.paired.progress import OnProgress
from opbench.reports.ranking import case_name
from opbench.reports.ranking_findings import time_of
from opbench.results.records import RankedCase, Ranking
from opbench.results.storage import write_text

_PROFILED_SECONDS = 0.002
_MOST_PROFILED_CALLS = 10


@dataclass
class Explanation:
    ranking: Ranking
    stages: dict[Key, dict[str, list[float | None]]]
    """For a case, the seconds per call of each of its stages in each process."""
    profiles: dict[Key, Profile] = field(default_factory=dict)
    trace: Path | None = None


def key_of(case: RankedCase) -> Key:
    return Key(case.op, case.framework, case.device, case.mode, case.variant, case.size)


def explain(selection: Selection, trace: Path, on_progress: OnProgress) -> Explanation:
    with open_hosts(msgspec.structs.replace(selection, with_stages=True), HOSTS_AT_ONCE) as hosts:
        on_progress("finding the ops", 0, 1)
        measurement = Measurement(hosts, hosts.query("plan", Plan), on_progress)
        measurement.run()
        explanation = Explanation(ranking_of(measurement, selection.threads), stages={})
        _add_stages(explanation, measurement)
        events = [] if measurement.interrupted else _add_profiles(explanation, hosts, on_progress)
    if events:
        write_text(json.dumps({"traceEvents": events}), trace)
        explanation.trace = trace
    return explanation


def _add_stages(explanation: Explanation, measurement: Measurement) -> None:
    for race in measurement.races:
        for key in race.keys:
            if key.stage is None:
                continue
            if failure := measurement.failures.get(key):
                way = f"{key.framework} {key.mode} {key.variant}"
                _report_gap(explanation, f"Stage {key.stage} of {way} failed: {failure.reason}")
            stages = explanation.stages.setdefault(msgspec.structs.replace(key, stage=None), {})
            stages[key.stage] = [] if failure else race.times(key)


def _add_profiles(explanation: Explanation, hosts: Hosts, on_progress: OnProgress) -> list[dict[str, Any]]:
    """Returns the trace's events, with one process for each case."""
    cases = [case for case in explanation.ranking.cases if case.seconds]
    events: list[dict[str, Any]] = []
    try:
        for pid, case in enumerate(cases, 1):
            on_progress("profiling", pid - 1, len(cases))
            part = hosts.scratch / f"trace-{pid}.json"
            try:
                explanation.profiles[key_of(case)] = _profile(case, hosts, part)
            except CaseFailed as failed:
                _report_gap(explanation, f"Profiling {case_name(case)} failed: {failed.failure.reason}")
                continue
            title = f"{case_name(case)}, size {case.size}, {case.device}"
            events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}})
            # Perfetto takes a thread's id to be unique across processes.
            events += [
                {**event, "pid": pid, "tid": pid * 1000 + event["tid"]}
                for event in json.loads(part.read_bytes())
            ]
    except KeyboardInterrupt:
        _report_gap(explanation, "Interrupted while profiling.")
    return events


def _profile(case: RankedCase, hosts: Hosts, trace: Path) -> Profile:
    hosted = HostedCase(hosts.running()[0], key_of(case))
    hosted.ask(verb="prepare")
    calls = min(max(int(_PROFILED_SECONDS / (time_of(case) * case.units)), 1), _MOST_PROFILED_CALLS)
    return msgspec.convert(hosted.ask(verb="profile", calls=calls, trace=str(trace)), Profile)


def _report_gap(explanation: Explanation, note: str) -> None:
    explanation.ranking.notes.append(note)
    explanation.ranking.complete = False
