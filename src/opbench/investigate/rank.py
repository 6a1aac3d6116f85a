"""Turns a measurement into a ranking."""

import statistics
from collections import Counter
from collections.abc import Iterator

from opbench.investigate.estimate import ratio_between, ratios_to_fastest
from opbench.investigate.hosts import open_hosts
from opbench.investigate.measure import HOSTS_AT_ONCE, Measurement, Race
from opbench.investigate.messages import Key, Plan, Selection
from opbench.paired.machine import describe_machine
from opbench.paired.progress import OnProgress
from opbench.reports.ranking_findings import time_of
from opbench.results.records import RankedCase, Ranking


def rank(selection: Selection, on_progress: OnProgress) -> Ranking:
    with open_hosts(selection, HOSTS_AT_ONCE) as hosts:
        on_progress("finding the ops", 0, 1)
        measurement = Measurement(hosts, hosts.query("plan", Plan), on_progress)
        measurement.run()
    return ranking_of(measurement, selection.threads)


def ranking_of(measurement: Measurement, threads: int) -> Ranking:
    cases = [
        case
        for race in measurement.races
        for device in dict.fromkeys(key.device for key in race.keys)
        for case in sorted(_ranked(measurement, race, device), key=time_of)
    ]
    facts = [each[0] for each in measurement.facts.values()]
    has_failed = any(case.reason for case in cases)
    return Ranking(
        cases=cases,
        complete=measurement.plan.complete and not measurement.interrupted and not has_failed,
        machine=describe_machine(next((each["hardware"] for each in facts if each["device"] == "gpu"), None)),
        threads=threads,
        versions={each["framework"]: each["version"] for each in facts},
        notes=list(_notes(measurement, len(cases))),
    )


def _ranked(measurement: Measurement, race: Race, device: str) -> Iterator[RankedCase]:
    keys = [key for key in race.keys if key.device == device and key.stage is None]
    # A case that failed in any process loses the times it had from the others.
    times = {key: race.times(key) for key in keys if key not in measurement.failures and any(race.times(key))}
    fastest, ratios = ratios_to_fastest(times) if times else (0.0, {})
    for key in keys:
        case = _without_numbers(key)
        if failure := measurement.failures.get(key):
            case.reason, case.output = failure.reason, failure.output
            yield case
        elif ratio := ratios.get(key):
            facts = measurement.facts[key]
            case.ratio, case.low, case.high = ratio.ratio, ratio.low, ratio.high
            case.seconds = fastest * ratio.ratio
            case.processes = times[key]
            # The low median belongs to a process that found the compile caches on disk filled.
            case.first_call = statistics.median_low(each["first_call"] for each in facts)
            case.unit, case.units = facts[0].get("unit"), facts[0]["units"]
            if share := ratio_between(race.times(key.floor), times[key]):
                case.floor = case.seconds * share.ratio / case.units
            case.observed = facts[0].get("observed", {})
            shares = measurement.phases[key]
            case.phases = {name: statistics.fmean(each.get(name, 0) for each in shares) for name in shares[0]}
            if facts[0].get("transfer") == "view":
                case.notes = ["returns a view, not a copy"]
            yield case


def _without_numbers(key: Key) -> RankedCase:
    return RankedCase(
        op=str(key.op),
        framework=key.framework,
        device=key.device,
        mode=key.mode,
        variant=key.variant,
        size=key.size,
        first_call=None,
        seconds=None,
        ratio=None,
        low=None,
        high=None,
    )


def _notes(measurement: Measurement, listed: int) -> Iterator[str]:
    yield from measurement.plan.notes
    keys = [key for race in measurement.races for key in race.keys if key.stage is None]
    late_skips = Counter(measurement.skips[key] for key in keys if key in measurement.skips)
    for reason, count in (Counter(measurement.plan.skipped) + late_skips).items():
        yield f"{count} case{'s' * (count != 1)} skipped: {reason}"
    if measurement.interrupted:
        missing = len(keys) - late_skips.total() - listed
        yield f"Interrupted: {missing} of {len(keys)} cases were not measured, and the rest less precisely."
    if measurement.unpinnable:
        yield "The system refused to keep the cases on one core, so the intervals may be wider."
