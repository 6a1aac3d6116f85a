"""Explains any callable, in the calling process."""

from collections.abc import Callable
from typing import Any

from opbench import frameworks
from opbench.engine.examining import examine
from opbench.engine.local import call_first, keeping_random_state
from opbench.engine.machine import describe_machine
from opbench.jobs.naming import name_of
from opbench.reports.outcomes import Explanation
from opbench.results.rankings import Ranking, explained_case


def explain(function: Callable[..., Any], /, *args: Any) -> Explanation:
    """Where the time of `function(*args)` goes, by your own source lines, and which habits cost it.

    The function is called many times, so any state that it changes moves on.
    """
    if not callable(function):
        raise TypeError(
            f"explain got a {type(function).__name__} where it needs a function: "
            "write explain(f, x), not explain(f(x))"
        )
    with keeping_random_state():
        subject, _ = call_first(function, args)
        found = examine(subject, function)
    case = explained_case(name_of(function), found, subject.facts["first_call"])
    notes = [found.busy] if found.busy else []
    machine, versions = describe_machine([]), frameworks.versions()
    return Explanation(
        Ranking(cases=[case], machine=machine, versions=versions, busy=bool(notes), notes=notes)
    )
