"""Finds out where an op's time goes: times it and its stages first, and profiles it afterwards."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from opbench.analysis.ranks import times_of
from opbench.engine.heat import Probe
from opbench.engine.op_worker.messages import Key, Selection
from opbench.jobs.rank import DEFAULT_TIMEOUT, Rank, entrant_of
from opbench.reports.cases import case_name, in_setting
from opbench.results.observations import Failure, Race
from opbench.results.profiles import Examination, Profile
from opbench.results.rankings import RankedCase, Ranking
from opbench.results.storage import write_text

_PROFILED_SECONDS = 0.002
_MOST_PROFILED_CALLS = 10
_EXAMINED_SECONDS, _LONGEST_EXAMINED_CALL = 0.6, 0.5


class Explain(Rank):
    def __init__(
        self, selection: Selection, timeout: float = DEFAULT_TIMEOUT, budget: float | None = None
    ) -> None:
        # Half is for the timing. The profiles are the answer, so no deadline may leave them out.
        super().__init__(msgspec.structs.replace(selection, with_stages=True), timeout, budget and budget / 2)
        self.deadline, self._budget = None, budget

    def probes(self, is_last: bool) -> Sequence[Probe]:
        probes = list(super().probes(is_last))
        timed = [(race, *each) for race in self.races if is_last for each in self.cases_of(race).items()]
        seconds = self._budget / 2 / max(len(timed), 1) if self._budget else _EXAMINED_SECONDS
        for race, key, case in timed:
            if case.seconds:
                calls = int(_PROFILED_SECONDS / (case.seconds * case.units))
                options = {"calls": min(max(calls, 1), _MOST_PROFILED_CALLS)}
                probes.append(Probe(race, [entrant_of(key)], "profile", options))
                # A compiled function runs none of its lines, and following them takes ten calls or more.
                if key.mode == "eager" and case.seconds * case.units < _LONGEST_EXAMINED_CALL:
                    probes.append(
                        Probe(race, [entrant_of(key)], "lines", {"seconds": min(seconds, _EXAMINED_SECONDS)})
                    )
        return probes

    def cases_of(self, race: Race) -> dict[Key, RankedCase]:
        cases = super().cases_of(race)
        for key in self.races[race]:
            whole = msgspec.structs.replace(key, stage=None)
            if key.stage and whole in cases:
                # A stage is part of the whole's call, so it is divided by the same count.
                counter = entrant_of(whole) if cases[whole].unit else None
                cases[whole].stages[key.stage] = times_of(race, entrant_of(key), counter)
        for key, case in cases.items():
            if isinstance(found := _probed(race, key), dict):
                case.profile = msgspec.convert(found["profile"], Profile)
            if isinstance(found := _probed(race, key, "lines"), dict):
                case.explain_with(msgspec.convert(found, Examination))
        return cases

    def result(self, is_finished: bool) -> Ranking:
        ranking = super().result(is_finished)
        for race, keys in self.races.items():
            for key in keys:
                way = f"{key.framework} {key.mode} {key.variant}"
                probed = (_probed(race, key, kind) for kind in ["profile", "lines"])
                failure = next((each for each in probed if isinstance(each, Failure)), None)
                failure = race.failures.get(entrant_of(key)) if key.stage else failure
                if failure and failure.outcome == "failed":
                    what = f"Stage {key.stage} of" if key.stage else "Profiling"
                    ranking.notes.append(f"{what} {way} failed: {failure.reason}")
                    ranking.complete = False
        return ranking

    def write_trace(self, path: Path) -> bool:
        """In Chrome's format, with one process for each case. False when nothing was profiled."""
        events: list[dict[str, Any]] = []
        cases = [(race, *each) for race in self.races for each in self.cases_of(race).items()]
        for pid, (race, key, case) in enumerate(cases, 1):
            if case.profile:
                title = f"{case_name(case)}, size {case.size}, {case.device}{in_setting(case)}"
                events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}})
                # Perfetto takes a thread's id to be unique across processes.
                own = _probed(race, key)["trace"]
                events += [{**event, "pid": pid, "tid": pid * 1000 + event["tid"]} for event in own]
        if events:
            write_text(json.dumps({"traceEvents": events}), path)
        return bool(events)


def _probed(race: Race, key: Key, kind: str = "profile") -> Any:
    entrant = entrant_of(key)
    return next((found[entrant] for found in race.probes.get(kind, []) if entrant in found), None)
