"""How one side's workers are started."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opbench.engine.process import Worker

_BOOT = "import sys; sys.path.append(sys.argv[1]); from opbench_worker.main import main; main()"
OP_WORKER = [sys.executable, "-P", "-m", "opbench.engine.op_worker"]


def standalone_worker(python: str, scratch: Path) -> list[str]:
    """The command for an interpreter that may have no opbench, or another one."""
    if not (scratch / "boot").exists():
        shutil.copytree(Path(__file__).with_name("worker"), scratch / "boot/opbench_worker")
        (scratch / "boot/children").mkdir()
        shutil.copy(scratch / "boot/opbench_worker/guard.py", scratch / "boot/children/sitecustomize.py")
    return [python, "-c", _BOOT, str(scratch / "boot")]


@dataclass
class Launcher:
    side: str
    command: list[str]
    cwd: Path
    scratch: Path
    timeout: float
    """For one request."""
    job: Mapping[str, Any]
    refusal: str = "{}"
    """What a worker's refusal is worded into."""
    variables: Mapping[str, str] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict, init=False)
    """Where each id stood among its test's parameters, when it was first collected."""
    _first_seed: int | None = field(default=None, init=False)

    def start(self, seed: int) -> Worker:
        worker = Worker(self.command, self.cwd, self.scratch, seed, self.timeout, self.variables)
        self._first_seed = self._first_seed or seed
        worker.send(seed=seed, is_first=seed == self._first_seed, scratch=str(worker.folder), **self.job)
        return worker
