"""Times N contenders against each other, and appends what it sees to their observations.

A *side* is a way to start a worker process, and an *entrant* is a benchmark of a side. The entrants of
a *race* are timed against each other. A *replicate* is one fresh worker for each side, in which each
race has a *heat*. There an entrant is a *contender*: a callable in a live process.
"""
