"""What measuring has seen. The engine only ever adds to it, and every figure is a function of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Facts = dict[str, Any]
SMALLEST_TIME = 1e-12
"""Stands for the zero that a coarse timer can read."""


class Entrant(NamedTuple):
    side: str
    benchmark: str


@dataclass(frozen=True)
class Failure:
    """Why a benchmark has no timing on one side."""

    outcome: Literal["failed", "skipped"]
    reason: str
    output: str | None = None
    source: Literal["code", "system", "lost", "finishing"] = "code"
    """`system` is an OSError, such as a port in use. `lost` is a hang, or death by a signal.
    `finishing` is any failure after opbench had finished a lazy result, which may be the cause."""


@dataclass(frozen=True)
class Catalog:
    """What a worker collected."""

    benchmarks: dict[str, str] = field(default_factory=dict)
    """Each id, with a digest of its file."""
    places: dict[str, str] = field(default_factory=dict)
    """For each id, another that has its number among its test's parameters in their stead."""
    shares_fixtures: bool = False
    """Whether running the benchmarks out of order would set fixtures up again."""
    deselected_by: str | None = None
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


@dataclass(frozen=True)
class Footprint:
    """What a watched benchmark used. Paths start at the repository's root."""

    ran: list[tuple[str, int]] = field(default_factory=list)
    """The file and first line of each of the project's functions."""
    opened: list[tuple[str, list[tuple[str, int]]]] = field(default_factory=list)
    """Each changed file that was read or listed, with the project's lines that led there."""
    modules: dict[str, str] = field(default_factory=dict)
    """The file of each of the project's modules that was imported meanwhile."""
    test_files: list[str] = field(default_factory=list)
    names: list[tuple[str, str]] = field(default_factory=list)
    """The top-level names that make up the test, such as its class, each with its file."""
    fixtures: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    """Its parameters that are strings, and the methods that pytest calls."""
    doubt: str | None = None
    """Why it may have used more."""


@dataclass(frozen=True, eq=False)
class Timing:
    """One heat."""

    seconds: Mapping[Entrant, Sequence[float]]
    """Per call, in each slice. Slices at one index ran next to each other."""
    fastest: Mapping[Entrant, Sequence[float]] | None = None
    """The same for each slice's fastest batch of calls."""
    is_brief: bool = False
    """Whether longer slices could have been had, and might read otherwise."""
    long: "Timing | None" = None
    """Those longer slices."""
    is_concurrent: bool = False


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
    options: Mapping[str, Any] = field(default_factory=dict)
    """For opening the entrants."""

    def fact(self, entrant: Entrant, name: str) -> Any:
        return self.facts.get(entrant, [{}])[0].get(name)
