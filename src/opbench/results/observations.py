"""What measuring has seen. The engine only ever adds to it, and every figure is a function of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Facts = dict[str, Any]


class Entrant(NamedTuple):
    side: str
    benchmark: str


@dataclass(frozen=True)
class Failure:
    """Why a benchmark has no timing on one side."""

    outcome: Literal["failed", "skipped"]
    reason: str
    output: str | None = None
    source: Literal["code", "system", "lost"] = "code"
    """`system` is an OSError, such as a port in use. `lost` is a hang, or death by a signal."""


@dataclass(frozen=True)
class Catalog:
    """What a worker collected."""

    benchmarks: dict[str, str] = field(default_factory=dict)
    """Each id, with a digest of its file."""
    uncollected: dict[str, Failure] = field(default_factory=dict)
    """By the id of the file or folder. The empty id is the whole suite."""
    missing: list[str] = field(default_factory=list)
    python: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    shadowed: list[str] = field(default_factory=list)
    """Installed packages that the working tree's copies took the place of."""

    def failure_of(self, benchmark: str) -> Failure | None:
        for prefix, failure in self.uncollected.items():
            if prefix in ("", ".", benchmark) or benchmark.startswith((f"{prefix}::", f"{prefix}/")):
                return failure
        return None


@dataclass(frozen=True, eq=False)
class Timing:
    """One heat."""

    seconds: Mapping[Entrant, Sequence[float]]
    """Per call, in each slice. Slices at one index ran next to each other."""


@dataclass(eq=False)
class Race:
    name: str
    entrants: Sequence[Entrant]
    timings: list[Timing] = field(default_factory=list)
    """One for each replicate."""
    facts: dict[Entrant, list[Facts]] = field(default_factory=dict)
    """What each contender said of itself."""
    failures: dict[Entrant, Failure] = field(default_factory=dict)
    clashes: list[str] = field(default_factory=list)
    """Why the sides have to run in turns."""
    probes: dict[str, list[Mapping[Entrant, Any]]] = field(default_factory=dict)
    """What each kind of untimed probe answered, round by round."""

    def fact(self, entrant: Entrant, name: str) -> Any:
        return self.facts.get(entrant, [{}])[0].get(name)
