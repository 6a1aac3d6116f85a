"""Which benchmark of the base goes with which of the head."""

from opbench.results.observations import Catalog, Entrant, Race


def match(base: Catalog, head: Catalog) -> list[Race]:
    """A race for everything that either side collected or failed to, in the head's order."""
    races = []
    for name in {**head.benchmarks, **base.benchmarks}:
        race = Race(name, [])
        for side, catalog in [("base", base), ("head", head)]:
            if name in catalog.benchmarks or catalog.failure_of(name):
                race.entrants = [*race.entrants, Entrant(side, name)]
        races.append(race)
    explained = {id(head.failure_of(race.name)) for race in races if race.name not in head.benchmarks}
    for name, failure in head.uncollected.items():
        if id(failure) not in explained:
            entrant = Entrant("head", name)
            races.append(Race(name or ".", [entrant], failures={entrant: failure}))
    return races
