"""Runs the user's build command in a copy."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from opbench.errors import UsageError
from opbench.results.text import last_error


def build(
    command: str, side: str, folder: Path, python: str, environment: Mapping[str, str], log: Path
) -> None:
    path = os.pathsep.join([str(Path(python).parent), *os.get_exec_path()])
    with log.open("wb") as output:
        code = subprocess.call(
            command,
            shell=True,
            cwd=folder,
            env={**environment, "PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    if code:
        cause = last_error(log.read_bytes()[-8000:].decode(errors="replace").strip())
        raise UsageError(f"The build failed on the {side} with code {code} ({cause}). Check --build.")
