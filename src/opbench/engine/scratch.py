"""A run's temporary folder, and the promise that neither it nor the run's processes outlive the run."""

import contextlib
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import psutil

# Every process of a run inherits this variable, which finds even those that detached themselves.
MARK = "OPBENCH_SCRATCH"
# For a process that is protected or ending, psutil lets the last three through on macOS and Windows.
UNREADABLE = (psutil.Error, OSError, SystemError, MemoryError)
# Ctrl-C is for the controller alone. Windows ignores the first of these, and the others the second.
OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    _tidy_abandoned()
    folder = Path(tempfile.mkdtemp(prefix="opbench-run-")).resolve()
    with contextlib.ExitStack() as stack:
        stack.callback(_remove, folder)
        stack.enter_context(filelock.FileLock(folder / "lock"))
        (folder / "claimed").touch()
        # A separate process tidies up when this pipe closes, which it also does on SIGKILL.
        reaper = subprocess.Popen(
            [sys.executable, "-P", __file__, str(folder)], stdin=subprocess.PIPE, **OWN_GROUP
        )
        stack.callback(reaper.communicate)
        stack.callback(reaper.kill)
        stack.callback(kill_marked, folder)
        yield folder


def kill_marked(folder: Path) -> None:
    """Kills the processes marked with this folder or one inside it, and their descendants."""
    marked = [process for process in psutil.process_iter() if _mark_of(process).is_relative_to(folder)]
    for process in list(marked):
        with contextlib.suppress(*UNREADABLE):
            marked += process.children(recursive=True)
    for process in marked:
        with contextlib.suppress(*UNREADABLE):
            process.kill()


def marked_environment(folder: Path) -> dict[str, str]:
    # A git hook sets these, and they would point a checkout's git commands at the user's repository.
    leaks = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
    return {**{name: value for name, value in os.environ.items() if name not in leaks}, MARK: str(folder)}


def _mark_of(process: psutil.Process) -> Path:
    with contextlib.suppress(*UNREADABLE):
        return Path(process.environ().get(MARK, ""))
    return Path()


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # Windows keeps read-only files, such as git's objects, and the others what is in a read-only folder.
    for parent, folders, files in os.walk(folder):
        for path in [Path(parent, name) for name in folders + (files if os.name == "nt" else [])]:
            with contextlib.suppress(OSError):
                if path.resolve() == path:  # not a link, which may lead to the user's files
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _tidy_abandoned() -> None:
    for claim in Path(tempfile.gettempdir()).resolve().glob("opbench-run-*/claimed"):
        # A live run holds its lock, and another user's cannot be opened.
        with contextlib.suppress(OSError):
            with filelock.FileLock(claim.with_name("lock"), timeout=0):
                kill_marked(claim.parent)
            _remove(claim.parent)


if __name__ == "__main__":
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.SIG_IGN)  # Ctrl-Break reaches every group of a console
    sys.stdin.read()
    kill_marked(Path(sys.argv[1]))
    _remove(Path(sys.argv[1]))
