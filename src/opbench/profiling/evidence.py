"""All that the tracers saw of a call, and the lines to report from it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from opbench.profiling.clocks import LibraryCall
from opbench.profiling.operators import Operators
from opbench.profiling.sources import Source
from opbench.profiling.survey import Survey
from opbench.profiling.user_code import Place
from opbench.results.profiles import Cost, SourceLine

_LEAST_SHARE, _LEAST_ORIGIN_SHARE = 0.0005, 0.05
_MOST_LINES, _MOST_OPERATORS = 200, 5


@dataclass(frozen=True)
class Evidence:
    seconds: float
    """Of one plain, undisturbed call."""
    lines: Mapping[Place, float]
    """Shares of that, in the order in which the lines first ran."""
    calls: Mapping[LibraryCall, float]
    counts: Mapping[LibraryCall, float]
    operators: Mapping[Place, Operators]
    survey: Survey
    frameworks: Collection[str]
    free_cores: float

    def source(self, place: Place) -> Source:
        return self.survey.sources[place[0]]

    def operator_share(self, place: Place, seconds: float) -> float:
        """A framework's profiler inflates small operators, so a line's are scaled to fit into it."""
        profiled = sum(self.operators[place].seconds.values())
        return seconds / max(profiled / self.lines[place], self.seconds) if self.lines.get(place) else 0

    def source_lines(self, origin: Place) -> list[SourceLine]:
        """Dearest first. The origin is mostly a `def`, which would show only the cost of calling it."""
        text = self.source(origin).text(origin[1]).lstrip()
        least = {origin: _LEAST_ORIGIN_SHARE} if not text or text.startswith(("def ", "async ", "@")) else {}
        places = [place for place, share in self.lines.items() if share >= least.get(place, _LEAST_SHARE)]
        return [
            SourceLine(
                *place, self.lines[place], self.source(place).text(place[1]).strip(), self._under(place)
            )
            for place in sorted(places, key=lambda place: -self.lines[place])[:_MOST_LINES]
        ]

    def listings(self, lines: Sequence[SourceLine]) -> dict[str, list[tuple[int, str]]]:
        """The text of the functions that hold the lines."""
        found: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for line in lines:
            source = self.survey.sources[line.file]
            if source.text(line.line) and line.line not in found[line.file]:
                found[line.file] |= {
                    number: source.text(number) for number in source.function_around(line.line)
                }
        return {file: sorted(texts.items()) for file, texts in found.items()}

    def _under(self, place: Place) -> list[Cost]:
        """Its operators, or where it has none, the library functions that it calls."""
        if (own := self.operators.get(place)) and own.seconds:
            costs = [
                Cost(name, self.operator_share(place, seconds) * self.seconds, own.counts[name])
                for name, seconds in own.seconds.items()
            ]
        else:
            shares: defaultdict[str, float] = defaultdict(float)
            counts: defaultdict[str, float] = defaultdict(float)
            for call, share in self.calls.items():
                if call.place == place:
                    name = call.name if call.package == "builtins" else f"{call.package}.{call.name}"
                    shares[name] += share
                    counts[name] = counts[name] or self.counts.get(call, 0)
            scale = self.seconds * min(self.lines[place] / (sum(shares.values()) or 1), 1)
            costs = [Cost(name, share * scale, counts[name]) for name, share in shares.items() if share]
        return sorted(costs, key=lambda cost: -cost.seconds)[:_MOST_OPERATORS]
