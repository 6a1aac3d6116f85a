"""Times contenders in short alternating slices, so that the machine's drift hits them all alike."""

import os
import random
import sys
import time
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from opbench.analysis.intervals import log_ratios, standard_error
from opbench.engine.freezing import one_at_a_time
from opbench.engine.pace import Effort, Pace, calibrate
from opbench.engine.seat import Contender
from opbench.results.observations import SMALLEST_TIME, Timing

# Contenders that are not in step are different code, and frameworks are slow to refill the caches.
_OWN_LEAD_IN_SECONDS, _OWN_SLICES = 0.004, 10
_SHIFTED_SHARE = 0.3


class Slice(NamedTuple):
    seconds: float
    fastest: float


class Interleaver:
    def __init__(self) -> None:
        self.seconds = 0.0
        """Spent on timing so far."""
        self.unpinnable = False
        """The system refused to confine the workers to one core."""

    def time(self, contenders: Sequence[Contender], effort: Effort) -> Timing:
        started = time.monotonic()
        if effort.in_step:
            paces = [calibrate(contenders, split=effort.long_passes > 0)] * len(contenders)
        else:
            paces = [calibrate([each], lead_in_seconds=_OWN_LEAD_IN_SECONDS) for each in contenders]
            paces = [_in_one_batch(pace, effort.fewest_slices) for pace in paces]
        is_limited = any(each.rounds is not None for each in contenders)
        slices = self.alternate(contenders, paces, self.any_core())
        # Stopping looks at the slices' spread and never at their ratio, which it would bias. Another
        # pass lines up with the first only where all have as many slices.
        while not is_limited and len(set(map(len, slices))) == 1 and not _is_precise(slices, effort):
            if time.monotonic() - started > effort.seconds:
                break
            for own, more in zip(slices, self.alternate(contenders, paces, self.any_core()), strict=True):
                own += more
        long = None
        if (pace := paces[0].long) and effort.long_passes:
            pace = replace(pace, slices=pace.slices * (1 if is_limited else effort.long_passes))
            long = _timing(contenders, self.alternate(contenders, [pace] * len(contenders), self.any_core()))
        self.seconds += time.monotonic() - started
        is_brief, is_concurrent = bool(paces[0].long), any(pace.concurrent for pace in paces)
        return replace(_timing(contenders, slices), is_brief=is_brief, long=long, is_concurrent=is_concurrent)

    def alternate(
        self, contenders: Sequence[Contender], paces: Sequence[Pace], core: int | None
    ) -> list[list[Slice]]:
        """One pass of each contender's slices, in a new random order every round."""
        concurrent = any(pace.concurrent for pace in paces)
        self.unpinnable |= not self.pin(contenders, None if concurrent else core) and not concurrent
        slices: list[list[Slice]] = [[] for _ in contenders]
        with one_at_a_time(contenders, suspend=concurrent) as time_slice:
            for index in range(max(pace.slices for pace in paces)):
                # Or a cost that every other call pays could always fall on the lead-in.
                shift = random.random() < _SHIFTED_SHARE
                for turn in random.sample(range(len(contenders)), len(contenders)):
                    pace = paces[turn]
                    if index < pace.slices:
                        batches = pace.batches + index % pace.lengths
                        lead_in = pace.lead_in + (shift and pace.lead_in > 0 and batches * pace.calls == 1)
                        reply = time_slice(contenders[turn], pace.calls, lead_in, batches)
                        slices[turn].append(Slice(*(max(reply[key], SMALLEST_TIME) for key in Slice._fields)))
        return slices

    @staticmethod
    def pin(contenders: Sequence[Contender], core: int | None) -> bool:
        """Cores differ in speed from moment to moment, so contenders share one where they can."""
        one_of_each_seat = {each.seat: each for each in contenders}.values()
        replies = [each.ask("pin", core=core) for each in one_of_each_seat]
        return all(reply["pinned"] for reply in replies)

    @staticmethod
    def any_core() -> int | None:
        return random.choice(sorted(os.sched_getaffinity(0))) if sys.platform == "linux" else None


def _in_one_batch(pace: Pace, fewest_slices: int) -> Pace:
    """A ranking gives the mean time of a steady loop."""
    calls = pace.calls * (pace.batches + pace.lengths // 2)
    slices = min(max(pace.slices, fewest_slices), _OWN_SLICES)
    return Pace(calls, slices, pace.concurrent, lead_in=pace.lead_in)


def _is_precise(slices: Sequence[Sequence[Slice]], effort: Effort) -> bool:
    first, *others = ([each.fastest for each in own] for own in slices)
    return all(standard_error(log_ratios(own, first)) <= effort.standard_error for own in others)


def _timing(contenders: Sequence[Contender], slices: Sequence[Sequence[Slice]]) -> Timing:
    own = dict(zip((each.entrant for each in contenders), slices, strict=True))
    return Timing(
        seconds={entrant: array("d", (each.seconds for each in own[entrant])) for entrant in own},
        fastest={entrant: array("d", (each.fastest for each in own[entrant])) for entrant in own},
    )
