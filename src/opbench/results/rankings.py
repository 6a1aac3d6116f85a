"""What a ranking holds. These classes are also the schema of its file."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from opbench.results.basics import Machine, Quantity
from opbench.results.profiles import Profile


class RankedCase(Struct, kw_only=True):
    """One case of a ranking. `ratio` is to the fastest case of its op, size and device."""

    op: str
    framework: str
    device: str
    mode: str
    variant: str
    size: int | str
    first_call: Quantity | None
    seconds: Quantity | None
    ratio: Quantity | None
    low: Quantity | None
    high: Quantity | None
    floor: Quantity | None = None
    """Seconds per empty call in the same framework, mode and device."""
    processes: list[Quantity | None] = []
    """Seconds per call in each process. Entries at one index were interleaved, across an op's cases."""
    unit: str | None = None
    """When present, `seconds`, `floor` and `processes` are for one of these, such as a frame, not a call."""
    units: Annotated[int, Meta(ge=1)] = 1
    """How many of them a call does."""
    phases: dict[str, Quantity] = {}
    """The share of the time that each phase took."""
    observed: dict[str, float | str] = {}
    """What the op's check recorded."""
    reason: str | None = None
    """Why a failed case has no numbers."""
    output: str | None = None
    notes: list[str] = []
    stages: dict[str, list[Quantity | None]] = {}
    """From `explain`: like `processes`, for each of the op's stages. Empty for one that failed."""
    profile: Profile | None = None


class Ranking(Struct, kw_only=True, tag_field="kind", tag="ranking"):
    format: Literal[1] = 1
    cases: list[RankedCase]
    complete: bool = True
    machine: Machine | None = None
    threads: int | None = None
    versions: dict[str, str] = {}
    notes: list[str] = []


def in_size_order(sizes: Iterable[int | str]) -> list[int | str]:
    """Each size once: numbers in rising order, labels in the order they were declared."""
    distinct = list(dict.fromkeys(sizes))
    return sorted(distinct) if all(isinstance(size, int) for size in distinct) else distinct
