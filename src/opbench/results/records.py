"""What a comparison and a ranking hold. These classes are also the schema of result files."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from opbench.results.profiles import Profile

Verdict = Literal["slower", "faster", "same", "unsure", "added", "removed", "skipped", "failed"]
DEFAULT_THRESHOLD = 5.0
SideName = Literal["base", "head"]
# The upper bound also keeps out NaN and infinity.
Quantity = Annotated[float, Meta(ge=0, le=1e100)]


class Row(Struct, kw_only=True):
    """One benchmark of a comparison. Times are seconds per call; `ratio` is head over base."""

    id: str
    verdict: Verdict
    base: Quantity | None = None
    head: Quantity | None = None
    ratio: Quantity | None = None
    low: Quantity | None = None
    high: Quantity | None = None
    device: str | None = None
    reason: str | None = None
    side: SideName | None = None
    """Where a `failed` or `skipped` benchmark did so. The head, when both did."""
    output: str | None = None
    """The end of what a failed benchmark printed."""
    notes: list[str] = []
    pairs: list[tuple[Quantity, Quantity]] = []
    """The median seconds per call that the base and the head each read, in each process pair."""
    ratios: list[Quantity] = []
    """What each pair gave for the ratio, from neighbouring slices. The verdict follows from these."""

    @property
    def fails_head(self) -> bool:
        return self.verdict == "failed" and self.side != "base"


class Source(Struct, kw_only=True):
    """The code and the environment of one side."""

    label: str
    """A ref, "working tree" or the name of a saved run."""
    commit: str | None = None
    dirty: bool = False
    python: str | None = None
    """The interpreter's version."""
    executable: str | None = None
    """The interpreter's path, when the user chose it."""


class Machine(Struct, kw_only=True):
    cpu: str | None = None
    cores: int | None = None
    system: str | None = None
    gpu: str | None = None


class Shard(Struct, kw_only=True):
    index: Annotated[int, Meta(ge=1, le=1000)]
    count: Annotated[int, Meta(ge=1, le=1000)]
    selection: str | None = None
    """A digest of the ids of all shards' benchmarks, equal in shards that belong together."""


class Comparison(Struct, kw_only=True, tag_field="kind", tag="comparison"):
    format: Literal[1] = 1
    paired: bool
    complete: bool
    """False after an interruption, or when a benchmark failed on the head."""
    benchmarks: list[Row]
    interrupted: bool = False
    threshold: Quantity | None = None
    """In percent."""
    base: Source | None = None
    head: Source | None = None
    machine: Machine | None = None
    other_machines: list[Machine] = []
    """Where other shards ran, after merging."""
    shard: Shard | None = None
    differences: dict[str, tuple[str | None, str | None]] = {}
    """What differs between the environments, as name: (base's, head's)."""
    pytest_args: list[str] = []
    build: str | None = None
    notes: list[str] = []
    seconds: Quantity | None = None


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


Result = Comparison | Ranking


def in_size_order(sizes: Iterable[int | str]) -> list[int | str]:
    """Each size once: numbers in rising order, labels in the order they were declared."""
    distinct = list(dict.fromkeys(sizes))
    return sorted(distinct) if all(isinstance(size, int) for size in distinct) else distinct
