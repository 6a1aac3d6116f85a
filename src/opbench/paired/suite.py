"""One side's copy of the suite: where it lies, how it is built, and how to start a worker on it."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from opbench.errors import UsageError
from opbench.paired.process import Worker, last_error, tail
from opbench.paired.scratch import marked_environment
from opbench.results.records import SideName

_BOOT = "import sys; sys.path.append(sys.argv[1]); from opbench_worker.main import main; main()"


def find_python(executable: str | None) -> str:
    """An absolute path that keeps its symlinks, since a virtual environment's python is one."""
    if executable is None:
        return sys.executable
    found = shutil.which(Path(executable).expanduser() if executable.startswith("~") else executable)
    if found is None:
        raise UsageError(
            f"Cannot run {executable!r}. Give the path of an interpreter, like .venv/bin/python."
        )
    return str(Path(found).absolute())


def install_worker(scratch: Path) -> None:
    shutil.copytree(Path(__file__).with_name("worker"), scratch / "boot/opbench_worker")


@dataclass(frozen=True)
class Suite:
    name: SideName
    python: str
    repository: Path
    """The user's tree."""
    checkout: Path
    """This side's copy of it, or the tree itself when only the environments differ."""
    folder: Path
    """Where in the user's tree the command was run."""
    pytest_args: list[str]
    scratch: Path
    timeout: float
    list_packages: bool = False
    extensions: list[Path] = field(default_factory=list)

    @property
    def cwd(self) -> Path:
        cwd = self.checkout / self.folder.relative_to(self.repository)
        cwd.mkdir(parents=True, exist_ok=True)  # the base may predate it
        return cwd

    def build(self, command: str) -> None:
        environment = marked_environment(self.scratch)
        environment["PATH"] = os.pathsep.join([str(Path(self.python).parent), *os.get_exec_path()])
        log = self.scratch / f"{self.name}-build.log"
        with log.open("wb") as output:
            code = subprocess.call(
                command,
                shell=True,
                cwd=self.cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if code:
            cause = last_error(tail(log))
            raise UsageError(
                f"The build failed on the {self.name} with code {code} ({cause}). Check --build."
            )

    def start(self, seed: int) -> Worker:
        command = [self.python, "-c", _BOOT, str(self.scratch / "boot")]
        worker = Worker(command, self.cwd, self.scratch, seed, self.timeout)
        worker.send(
            seed=seed,
            checkout=str(self.checkout),
            repository=str(self.repository),
            extensions=[str(path) for path in self.extensions],
            scratch=str(worker.folder),
            compile_cache=str(self.scratch / f"{self.name}-compiled"),
            pytest_args=[self._in_checkout(argument) for argument in self.pytest_args],
            list_packages=self.list_packages,
        )
        return worker

    def _in_checkout(self, argument: str) -> str:
        """Points an absolute path into the user's tree, alone or after `--option=`, at this side's copy."""
        option, equals, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
        path, colons, test = value.partition("::")
        if not Path(path).is_absolute() or not (real := Path(path).resolve()).is_relative_to(self.repository):
            return argument
        return f"{option}{equals}{self.checkout / real.relative_to(self.repository)}{colons}{test}"
