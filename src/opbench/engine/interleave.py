"""Times contenders in short alternating slices, so that the machine's drift hits them all alike."""

import os
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import replace

from opbench.analysis.intervals import log_ratios, standard_error
from opbench.engine.freezing import one_at_a_time
from opbench.engine.pace import Effort, Pace, calibrate
from opbench.engine.seat import Contender
from opbench.results.observations import Timing

_SMALLEST_TIME = 1e-12  # a coarse timer can read zero
# Contenders that are not in step are different code, and frameworks are slow to refill the caches.
_OWN_LEAD_IN_SECONDS, _OWN_SLICES = 0.004, 10


class Interleaver:
    def __init__(self) -> None:
        self.seconds = 0.0
        """Spent on timing so far."""
        self.unpinnable = False
        """The system refused to confine the workers to one core."""

    def time(self, contenders: Sequence[Contender], effort: Effort) -> Timing:
        started = time.monotonic()
        if effort.in_step:
            paces = [calibrate(contenders)] * len(contenders)
        else:
            paces = [calibrate([each], lead_in_seconds=_OWN_LEAD_IN_SECONDS) for each in contenders]
            paces = [replace(pace, slices=min(pace.slices, _OWN_SLICES)) for pace in paces]
        seconds = self.alternate(contenders, paces, self.any_core())
        # Stopping looks at the slices' spread and never at their ratio, which it would bias. Another
        # pass lines up with the first only where all have as many slices.
        can_go_on = all(each.rounds is None for each in contenders) and len(set(map(len, seconds))) == 1
        while (
            can_go_on
            and time.monotonic() - started < effort.seconds
            and any(
                standard_error(log_ratios(own, seconds[0])) > effort.standard_error for own in seconds[1:]
            )
        ):
            for own, more in zip(seconds, self.alternate(contenders, paces, self.any_core()), strict=True):
                own += more
        self.seconds += time.monotonic() - started
        return Timing({each.entrant: own for each, own in zip(contenders, seconds, strict=True)})

    def alternate(
        self, contenders: Sequence[Contender], paces: Sequence[Pace], core: int | None
    ) -> list[list[float]]:
        """One pass of each contender's slices, in a new random order every round."""
        concurrent = any(pace.concurrent for pace in paces)
        # Cores differ in speed from moment to moment, so contenders share one where they can.
        for each in {each.seat: each for each in contenders}.values():
            is_pinned = each.ask("pin", core=None if concurrent else core)["pinned"]
            self.unpinnable |= not (is_pinned or concurrent)
        seconds: list[list[float]] = [[] for _ in contenders]
        with one_at_a_time(contenders, suspend=concurrent) as time_slice:
            for index in range(max(pace.slices for pace in paces)):
                for turn in random.sample(range(len(contenders)), len(contenders)):
                    pace = paces[turn]
                    if index < pace.slices:
                        reply = time_slice(contenders[turn], pace.calls + index % pace.lengths, pace.lead_in)
                        seconds[turn].append(max(reply["seconds"], _SMALLEST_TIME))
        return seconds

    @staticmethod
    def any_core() -> int | None:
        return random.choice(sorted(os.sched_getaffinity(0))) if sys.platform == "linux" else None
