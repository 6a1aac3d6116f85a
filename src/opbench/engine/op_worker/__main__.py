"""Starts the worker on a selection of ops."""

import sys
from pathlib import Path
from typing import Any

from opbench.engine.worker.main import main
from opbench.engine.worker.server import Server
from opbench.frameworks.threads import set_thread_environment


def _serve(server: Server, job: dict[str, Any]) -> None:
    set_thread_environment(job["selection"]["threads"])
    sys.path.append(str(Path.cwd()))  # for the user's own modules, which must not shadow ours

    from opbench.engine.op_worker.serving import serve_ops  # imports NumPy, whose BLAS reads the environment

    serve_ops(server, job)


if __name__ == "__main__":
    main(_serve)
