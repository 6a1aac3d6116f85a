"""A run's temporary folder, and the promise that neither it nor the run's processes outlive the run."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import psutil

# Every process of a run inherits this variable, which finds even those that detached themselves.
MARK = "OPBENCH_SCRATCH"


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
            [sys.executable, "-P", __file__, str(folder)], stdin=subprocess.PIPE, start_new_session=True
        )
        stack.callback(reaper.communicate)
        stack.callback(reaper.kill)
        stack.callback(kill_marked, folder)
        yield folder


def kill_marked(folder: Path) -> None:
    """Kills the processes marked with this folder or one inside it, and their descendants."""
    marked = [
        process
        for process in psutil.process_iter(["environ"])
        if Path((process.info["environ"] or {}).get(MARK, "")).is_relative_to(folder)
    ]
    for process in list(marked):
        with contextlib.suppress(psutil.Error):
            marked += process.children(recursive=True)
    for process in marked:
        with contextlib.suppress(psutil.Error):
            process.kill()


def marked_environment(folder: Path) -> dict[str, str]:
    # A git hook sets these, and they would point a checkout's git commands at the user's repository.
    leaks = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {**{name: value for name, value in os.environ.items() if name not in leaks}, MARK: str(folder)}


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _tidy_abandoned() -> None:
    for claim in Path(tempfile.gettempdir()).resolve().glob("opbench-run-*/claimed"):
        # A live run holds its lock, and another user's cannot be opened.
        with contextlib.suppress(OSError):
            with filelock.FileLock(claim.with_name("lock"), timeout=0):
                kill_marked(claim.parent)
            _remove(claim.parent)


if __name__ == "__main__":
    sys.stdin.read()
    kill_marked(Path(sys.argv[1]))
    _remove(Path(sys.argv[1]))
