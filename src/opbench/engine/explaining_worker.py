"""A worker of tests that answers two more probes: `explain`, and `recall` of what that last found."""

from dataclasses import replace
from typing import Any

import msgspec

from opbench import frameworks
from opbench.engine.worker.main import main, serve_tests
from opbench.engine.worker.server import Server
from opbench.engine.worker.timing import Subject


def _serve(server: Server, job: dict[str, Any]) -> None:
    latest: dict[str, Any] = {}

    def explain(subject: Subject, seconds: float) -> dict[str, Any]:
        # Late, since it imports NumPy, whose threads the test's own conftest.py may want to limit first.
        from opbench.engine.examining import examine

        latest.clear()
        first_call = subject.run(1) if subject.on_result else subject.facts.get("first_call")
        examination = msgspec.to_builtins(examine(replace(subject), subject.function, seconds))
        latest.update(examination=examination, first_call=first_call, versions=frameworks.versions())
        return latest

    server.probes.update(explain=explain, recall=lambda subject: latest)
    serve_tests(server, job)


if __name__ == "__main__":
    main(_serve)
