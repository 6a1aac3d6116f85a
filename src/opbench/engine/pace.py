"""How many calls make a slice, and how many slices a pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from opbench.engine.freezing import one_at_a_time
from opbench.engine.process import Reply
from opbench.engine.seat import Contender

_SLICE_SECONDS = 0.001
# Threads and processes need longer to get up to speed after a pause.
_CONCURRENT_SLICE_SECONDS = 0.01
# A benchmark gets this many slices, or as many as fit in this time.
_USUAL_SLICES, _USUAL_SECONDS = 20, 0.06
# The other contenders empty the processor's caches and predictors, so the first call after a switch
# takes 2 to 17 times as long, and the fifth 1.05. Timing those would make 20% more work read as 10%.
# Refilling takes a fixed time, so longer calls need fewer, and a slow one hardly shows it.
_LEAD_IN_CALLS, _LEAD_IN_SECONDS, _SLOW_CALL_SECONDS = 5, 0.0015, 0.005
# So that a cost paid every few calls shows in every slice. Slices of one length would mostly hold
# it equally often, such as twice in nine calls for once in five, so they take turns at a few lengths.
_FEWEST_SHORT_CALLS, _SHORT_CALL_LENGTHS = 5, 4
_IDLE_HELPER_SECONDS = 0.0003  # a thread that only wakes now and then


@dataclass(frozen=True)
class Effort:
    """A heat gets more slices until its ratios are this precise, or it has taken this long."""

    standard_error: float
    seconds: float
    in_step: bool
    """All make the same calls, as stateful code needs, and none goes on when another has failed."""


@dataclass(frozen=True)
class Pace:
    calls: int
    slices: int
    concurrent: bool
    """Other threads or processes take part. They get every core, and are suspended while they wait."""
    lead_in: int = 0
    """Untimed calls before each slice."""
    lengths: int = 1
    """How many lengths the slices take in turn, from `calls` up."""


def calibrate(contenders: Sequence[Contender], *, lead_in_seconds: float = 0) -> Pace:
    """Warms the contenders up, and finds one pace for all: stateful code needs equal call counts."""
    limit = min((each.rounds for each in contenders if each.rounds is not None), default=None)
    if limit is not None and limit < 4:
        return Pace(calls=1, slices=limit, concurrent=True)  # no call can be spared to find out
    has_children = any(len(each.seat.worker.family()) > 1 for each in contenders)
    with one_at_a_time(contenders, suspend=has_children) as time_slice:
        first = last = [time_slice(each, 1) for each in contenders]
        seconds = _slowest(first)
        if limit is not None:
            last = [time_slice(each, 1) for each in contenders]
        elif seconds < 0.5:
            # A cold call or a stall only ever adds time, so the quickest try counts.
            for _ in range(3 if seconds < _SLOW_CALL_SECONDS * 2 else 1):
                calls = max(1, round(_SLICE_SECONDS / seconds))
                last = [time_slice(each, calls, _lead_in(seconds)) for each in contenders]
                seconds = min(seconds, _slowest(last))
    concurrent = has_children or any(
        not each.single_threaded and _had_help(start, end)
        for each, start, end in zip(contenders, first, last, strict=True)
    )
    if limit is not None:
        slices = min(limit - 2, 100)
        return Pace((limit - 2) // slices, slices, concurrent)
    calls = max(1, round((_CONCURRENT_SLICE_SECONDS if concurrent else _SLICE_SECONDS) / seconds))
    lead_in = max(_lead_in(seconds), calls // 8, int(lead_in_seconds / seconds))
    lengths = 1
    if seconds < _SLICE_SECONDS:
        calls, lengths = max(calls, _FEWEST_SHORT_CALLS), _SHORT_CALL_LENGTHS
    usual = min(_USUAL_SLICES, round(_USUAL_SECONDS / ((lead_in + calls + lengths // 2) * seconds)))
    fewest = min(8, max(1, round(0.5 / seconds)))
    return Pace(calls, max(usual, fewest), concurrent, lead_in, lengths)


def _lead_in(seconds_per_call: float) -> int:
    if seconds_per_call > _SLOW_CALL_SECONDS:
        return 0
    return min(_LEAD_IN_CALLS, math.ceil(_LEAD_IN_SECONDS / seconds_per_call))


def _slowest(replies: Sequence[Reply]) -> float:
    return max(1e-8, *(float(reply["seconds"]) for reply in replies))  # no Python call is faster


def _had_help(start: Reply, end: Reply) -> bool:
    if start is end:
        return True  # too slow to try twice, so assume it
    # Against CPU time, since a stall would make any helper look idle on the wall clock.
    helping, working = (end[key] - start[key] for key in ("helper_seconds", "cpu_seconds"))
    return bool(helping > max(0.1 * working, _IDLE_HELPER_SECONDS))
