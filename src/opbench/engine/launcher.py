"""How one side's workers are started."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbench.engine.process import Worker

_BOOT = "import sys; sys.path.append(sys.argv[1]); from opbench_worker.main import main; main()"
OP_WORKER = [sys.executable, "-P", "-m", "opbench.engine.op_worker"]


def standalone_worker(python: str, scratch: Path) -> list[str]:
    """The command for an interpreter that may have no opbench, or another one."""
    if not (scratch / "boot").exists():
        shutil.copytree(Path(__file__).with_name("worker"), scratch / "boot/opbench_worker")
    return [python, "-c", _BOOT, str(scratch / "boot")]


@dataclass(frozen=True)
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

    def start(self, seed: int) -> Worker:
        worker = Worker(self.command, self.cwd, self.scratch, seed, self.timeout)
        worker.send(seed=seed, scratch=str(worker.folder), **self.job)
        return worker
