"""Spends fresh process pairs on the benchmarks that have no verdict yet."""

import itertools
import random
import time
from collections.abc import Sequence

from opbench.errors import UsageError
from opbench.paired.ledger import Entry, open_entries, selection_digest, shard_of
from opbench.paired.pair import Clash, Effort, Pair, fresh_pair
from opbench.paired.progress import OnProgress
from opbench.paired.side import Fault, Inventory
from opbench.paired.suite import Suite
from opbench.results.records import Shard, SideName
from opbench.stats import Judge

# How long the slices of a noisy benchmark may go on, in one pair.
_LEAST_SECONDS, _MOST_SECONDS = 0.25, 5


class Schedule:
    """Holds its findings as it goes, so that an interrupted run keeps them."""

    def __init__(self, threshold: float, shard: Shard | None, only: frozenset[str] | None) -> None:
        self.entries: list[Entry] = []
        self.inventories: dict[SideName, Inventory] = {}
        self.judge = Judge(threshold, benchmarks=1)
        self.shard = shard
        self.unrefined: set[str] = set()
        """The controls on noise that this system does not allow."""
        self._only = only

    def run(self, suites: Sequence[Suite], on_progress: OnProgress) -> None:
        rng = random.Random()
        on_progress("collecting both sides", 0, 0)
        overhead = 0.0
        for number in itertools.count(1):
            started, last_overhead = time.monotonic(), overhead
            # The process that starts first may get better memory, so the sides take turns at it.
            with fresh_pair(suites[:: 1 if number % 2 else -1], rng) as pair:
                if number == 1:
                    self._select(pair)
                pending = self._pending()
                step = f"process pair {number} of at most {self.judge.looks[-1]}: {len(pending)} undecided"
                for done, entry in enumerate(pending):
                    on_progress(step, done, len(pending))
                    overhead = time.monotonic() - started - pair.timing_seconds
                    effort = self._effort(max(overhead, last_overhead) / len(pending))
                    upcoming = pending[done + 1].id if done + 1 < len(pending) else None
                    self._visit(pair, entry, upcoming, effort)
                on_progress(step, len(pending), len(pending))
                if pair.unpinnable:
                    self.unrefined.add("pinning to one core")
                if not pair.head.worker.has_fixed_addresses:
                    self.unrefined.add("fixed memory addresses")
            if not self._pending():
                return

    def _effort(self, overhead_each: float) -> Effort:
        """More slices save pairs, so they may take as long as starting and setting up a pair does."""
        seconds = min(max(overhead_each, _LEAST_SECONDS), _MOST_SECONDS)
        return Effort(standard_error=self.judge.threshold / 100 / 4, seconds=seconds)

    def _pending(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.needs_measuring(self.judge)]

    def _select(self, pair: Pair) -> None:
        base, head = pair.base.inventory(), pair.head.inventory()
        self.inventories = {"base": base, "head": head}
        for inventory in (head, base):
            # A broken head is a finding. A suite that starts on neither side, or an environment that
            # lacks pytest, is a mistake in the command.
            fault = inventory.uncollected.get("")
            if fault and (("" in base.uncollected and not head.benchmarks) or _lacks_tools(fault)):
                raise UsageError(f"On the {fault.side}, {fault.reason}. Check the environment and arguments.")
        if missing := [path for path in head.missing if path in base.missing or not head.benchmarks]:
            raise UsageError(f"{missing[0]} does not exist. Say where the benchmarks are: `-- PATH`.")
        entries = [
            entry for entry in open_entries(base, head) if self._only is None or entry.id in self._only
        ]
        if not entries or not (head.benchmarks or head.uncollected):
            raise UsageError(
                "No benchmarks were selected. Check the path and -k, and that the tests use `benchmark`."
            )
        self.judge = Judge(self.judge.threshold, len(entries))
        if shard := self.shard:
            self.shard = Shard(index=shard.index, count=shard.count, selection=selection_digest(entries))
            entries = [entry for entry in entries if shard_of(entry.id, shard.count) == shard.index]
        self.entries = entries

    def _visit(self, pair: Pair, entry: Entry, upcoming: str | None, effort: Effort) -> None:
        pair.head.facts = {}
        try:
            if entry.only_on:
                entry.lone_seconds = pair.on_one_side("head", entry.id)
                entry.fault = self.inventories["base"].fault_of(entry.id)
            elif entry.clash:
                entry.readings.append(pair.in_turns(entry.id))
            else:
                try:
                    entry.readings.append(pair.interleaved(entry.id, upcoming, effort))
                except Clash as clash:
                    entry.readings.append(pair.in_turns(entry.id))
                    entry.clash = str(clash)
        except Fault as fault:
            entry.fault = fault
        entry.facts = pair.head.facts or entry.facts


def _lacks_tools(fault: Fault) -> bool:
    return "No module named 'pytest'" in fault.reason or "pytest-benchmark is not installed" in fault.reason
