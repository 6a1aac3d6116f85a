"""A live Rscript that trains on request, so that R's start-up is never timed. train.R is the other end."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from .mlp import Arrays, rate_for

_HERE = Path(__file__).parent


class RSession:
    """Skips the case when R, or the variant's package, cannot load."""

    def __init__(
        self, variant: str, widths: Sequence[int], steps: int, threads: int, cleanup: ExitStack
    ) -> None:
        if not shutil.which("Rscript"):
            pytest.skip("Rscript is not on the PATH: install R and its reticulate package")
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._problem, self._outcome, self._log = folder / "problem", folder / "outcome", folder / "log"
        files = [_HERE / "torch_mlp.py", self._problem, self._outcome]
        numbers = [threads, steps, ",".join(map(str, widths)), rate_for(widths[1])]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                ["Rscript", _HERE / "train.R", variant, *files, *map(str, numbers)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # TMPDIR, because a killed R leaves its own temporary folder behind.
                env=os.environ | {"RETICULATE_PYTHON": sys.executable, "TMPDIR": str(folder)},
                encoding="utf-8",
                errors="replace",
            )
        cleanup.callback(self._stop)
        status, *reason = self._reply()
        if status == "unavailable":
            pytest.skip(" ".join(reason))

    def reset(self, parameters: Arrays, x: np.ndarray, y: np.ndarray) -> None:
        np.concatenate([each.ravel() for each in [*parameters, x, y]]).tofile(self._problem)
        self._outcome.unlink(missing_ok=True)
        self._ask(f"reset {len(x)}")

    def train(self) -> tuple[np.ndarray, dict[str, float]]:
        """The last loss and the parameters in one flat array, and the seconds of each phase."""
        phases = [word.split("=") for word in self._ask("train")[1:]]
        return np.fromfile(self._outcome, np.float32), {name: float(seconds) for name, seconds in phases}

    def _ask(self, request: str) -> list[str]:
        with suppress(BrokenPipeError):  # `_reply` then tells why R ended.
            print(request, file=self._process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> list[str]:
        for line in self._process.stdout:
            if line.startswith("@"):
                return line[1:].split()
        log = self._log.read_text(errors="replace").strip()
        raise RuntimeError(f"R ended with status {self._process.wait()}: {log[-400:]}")

    def _stop(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()  # It holds nothing worth a clean exit, and may be mid-call.
