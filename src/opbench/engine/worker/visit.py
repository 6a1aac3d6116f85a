"""One run of a test, in which one of its timings is handed to the controller."""

from __future__ import annotations

import re
from typing import Any

from .finishing import Finisher, Unfinishable
from .server import Server
from .timing import Subject
from .watching import exercise

FURTHER = " > "
"""Joins a test's id and the name of one of its timings. The bare id means its first."""


def split_id(benchmark: str) -> tuple[str, str | None]:
    """The test and the timing. Parameters may hold anything, as in `test_query[x > 5]`."""
    for found in re.finditer(FURTHER, benchmark):
        test = benchmark[: found.start()]
        if "::" in test and test.count("[") == test.count("]") and ("[" not in test or test.endswith("]")):
            return test, benchmark[found.end() :]
    return benchmark, None


class Visit:
    def __init__(self, server: Server, benchmark: str = "", timing: str | None = None) -> None:
        self.timings: list[str] = []
        self.subject: Subject | None = None
        self.is_watched = False
        self.may_finish = True
        self.waits_for_arrays = True
        self.has_finished_results = False
        self._server, self._benchmark, self._timing = server, benchmark, timing

    def claim(self, name: str, subject: Subject) -> bool:
        """Whether this timing is the one to serve."""
        name = f"{name} #{len(self.timings) + 1}" if name in self.timings else name
        self.timings.append(name)
        if self.subject or not self._benchmark or self._timing not in (None, name):
            return False
        self.subject = subject
        if self.may_finish:
            subject.on_result = self._look_over
        return True

    def serve(self, subject: Subject, rounds: int | None) -> None:
        if not self.is_watched:
            self._server.offer(self._benchmark, subject, rounds)
            self._server.next_request()
        elif rounds is None:
            exercise(subject)

    def check_iterators_are_new(self, subject: Subject) -> None:
        """One that draws on a shared source would be empty from the second call on."""
        if subject.finisher and subject.finisher.items:
            subject.finisher.finish_warily(subject.function(*subject.args, **subject.kwargs))
            if not subject.finisher.items:
                raise Unfinishable("an iterator that is empty after the first call")

    def _look_over(self, result: Any) -> float:
        """Returns the time that finishing it took."""
        subject = self.subject
        assert subject
        if any(result is argument for argument in subject.args):
            return 0
        try:
            finisher = Finisher(result, arrays=self.waits_for_arrays)
        except Unfinishable as why:
            subject.facts["unfinished"] = str(why)
            return 0
        if finisher:
            self.has_finished_results, subject.finisher = True, finisher
            subject.facts["finished"] = sorted(finisher.kinds)
            subject.result = finisher.finish_warily(result, subject.timer)
        return finisher.seconds
