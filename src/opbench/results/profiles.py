"""Where a call's time and memory go."""

from msgspec import Struct


class Cost(Struct, frozen=True):
    """The work of one operator or function in one call of an op, without that of those it calls."""

    name: str
    seconds: float
    count: float


class Profile(Struct, kw_only=True):
    operators: list[Cost] | None
    """The costliest first. None for a framework without a profiler."""
    functions: list[Cost]
    allocated_bytes: int | None
    resident_bytes: int | None
