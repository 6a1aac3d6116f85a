"""What is known so far about each benchmark of a comparison, and the row that this amounts to."""

import hashlib
import math
import statistics
from dataclasses import dataclass, field, replace

from opbench import stats
from opbench.paired.pair import Reading
from opbench.paired.side import Fault, Inventory
from opbench.results.records import Row, SideName


@dataclass
class Entry:
    id: str
    only_on: SideName | None = None
    fault: Fault | None = None
    readings: list[Reading] = field(default_factory=list)
    lone_seconds: float | None = None
    clash: str | None = None
    """Why the sides have to run in turns."""
    file_changed: bool = False
    facts: dict[str, str] = field(default_factory=dict)

    def needs_measuring(self, judge: stats.Judge) -> bool:
        if self.only_on == "base" or self.lone_seconds is not None or self.fault:
            return False
        row = self._judged(judge)
        return row.verdict == "unsure" and not self._is_spent(judge, row)

    def row(self, judge: stats.Judge) -> Row:
        if self.fault:
            fault = self.fault
            output = fault.output if fault.verdict == "failed" else None
            row = Row(id=self.id, verdict=fault.verdict, reason=fault.reason, side=fault.side, output=output)
        elif self.only_on == "base":
            row = Row(id=self.id, verdict="removed", reason="only the base has it")
        elif self.only_on == "head":
            row = Row(id=self.id, verdict="added", reason="only the head has it", head=self.lone_seconds)
        else:
            row = self._judged(judge)
        row.device = self.facts.get("device")
        row.notes = ["its own file changed"] * self.file_changed
        if self.clash:
            row.notes.append(f"ran in turns, which is less precise, because {self.clash}")
        return row

    def _judged(self, judge: stats.Judge) -> Row:
        log_ratios = [reading.log_ratio for reading in self.readings]
        judgement = judge(log_ratios)
        totals = [reading.total_log_ratio for reading in self.readings]
        hidden = judgement.verdict == "same" and _nearly_all_changed(totals, judge)
        if hidden:
            # A second test of the same benchmark, so it gets a tenth of the error rate.
            judgement = replace(judge, benchmarks=10 * judge.benchmarks)(totals)
        row = Row(id=self.id, verdict=judgement.verdict)
        if self.readings:
            row.base = statistics.median(reading.base_seconds for reading in self.readings)
            row.ratio = math.exp(statistics.median(log_ratios))
            if interval := judgement.interval:
                row.ratio, row.low, row.high = interval.ratio, interval.low, interval.high
            row.head = row.base * row.ratio
            row.pairs = [(r.base_seconds, r.base_seconds * math.exp(r.log_ratio)) for r in self.readings]
        if hidden:
            row.reason = "rare slow calls change the total time, though the typical call is the same"
        elif row.verdict == "unsure":
            cause = "too noisy or too near the threshold" if self._is_spent(judge, row) else "interrupted"
            row.reason = f"{cause} after {len(self.readings)} process pairs"
        return row

    def _is_spent(self, judge: stats.Judge, row: Row) -> bool:
        return judge.is_spent(len(self.readings), row.ratio or 1)


def _nearly_all_changed(log_ratios: list[float], judge: stats.Judge) -> bool:
    typical = statistics.median(log_ratios)
    changed = sum(each * typical > 0 and judge.is_past_threshold(math.exp(each)) for each in log_ratios)
    return changed > 0.8 * len(log_ratios)


def open_entries(base: Inventory, head: Inventory) -> list[Entry]:
    """An entry for everything that either side collected or failed to, in the head's order."""
    entries = []
    for name in {**head.benchmarks, **base.benchmarks}:
        if name not in head.benchmarks:
            entries.append(Entry(name, only_on="base", fault=head.fault_of(name)))
        elif name not in base.benchmarks:
            entries.append(Entry(name, only_on="head"))
        else:
            entries.append(Entry(name, file_changed=base.benchmarks[name] != head.benchmarks[name]))
    explained = {id(entry.fault) for entry in entries}
    entries += [
        Entry(name or ".", fault=fault)
        for name, fault in head.uncollected.items()
        if id(fault) not in explained
    ]
    return entries


def shard_of(benchmark: str, count: int) -> int:
    """From 1 to `count`, by id alone, so that adding a benchmark moves no other."""
    return int(_digest(benchmark), 16) % count + 1


def selection_digest(entries: list[Entry]) -> str:
    return _digest("\n".join(sorted(entry.id for entry in entries)))


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
