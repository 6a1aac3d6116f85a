"""Gives each side of a comparison its own built copy of the project, and a way to start workers there."""

from pathlib import Path

from opbench.checkouts.building import build
from opbench.checkouts.copies import MOST_LOCAL_DATA_BYTES, IgnoredFiles, check_out
from opbench.engine.launcher import Launcher, standalone_worker
from opbench.engine.progress import OnProgress, Step
from opbench.engine.scratch import marked_environment
from opbench.jobs.request import Request, find_python


def prepare_sides(
    request: Request, scratch: Path, notes: list[str], on_progress: OnProgress
) -> list[Launcher]:
    repository, folder = request.repository, request.folder.resolve()
    root = repository.root if repository else folder
    ignored = IgnoredFiles.of(repository) if repository else IgnoredFiles([], [], [])
    if ignored.too_large:
        notes.append(
            f"The checkouts hold {MOST_LOCAL_DATA_BYTES >> 20} MiB of git-ignored data at most, "
            f"and lack {len(ignored.too_large)} larger files such as {ignored.too_large[0]}."
        )
    # The names have one length, because the length of a path shifts memory.
    sides = [("base", request.base, request.base_python), ("head", request.head, request.head_python)]
    launchers = []
    for side, revision, executable in sides:
        python, checkout = find_python(executable), scratch / side if repository else root
        if repository:
            check_out(repository, revision, ignored, checkout)
        cwd = checkout / folder.relative_to(root)
        cwd.mkdir(parents=True, exist_ok=True)  # the base may predate it
        if request.build:
            on_progress(Step(f"building the {side}"))
            build(request.build, side, cwd, python, marked_environment(scratch), scratch / f"{side}.log")
        job = {
            "checkout": str(checkout),
            "repository": str(root),
            "extensions": [str(path) for path in ignored.extensions],
            "compile_cache": str(scratch / f"{side}-compiled"),
            "pytest_args": [_in_checkout(argument, root, checkout) for argument in request.pytest_args],
            "list_packages": request.compares_environments,
        }
        command, refusal = standalone_worker(python, scratch), f"No verdicts: the {side} {{}}"
        launchers.append(Launcher(side, command, cwd, scratch, request.timeout, job, refusal))
    return launchers


def _in_checkout(argument: str, root: Path, checkout: Path) -> str:
    """Points an absolute path into the user's tree, alone or after `--option=`, at a side's copy."""
    option, equals, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
    path, colons, test = value.partition("::")
    if not Path(path).is_absolute() or not (real := Path(path).resolve()).is_relative_to(root):
        return argument
    return f"{option}{equals}{checkout / real.relative_to(root)}{colons}{test}"
