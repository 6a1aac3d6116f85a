"""Private copies of a revision. `git worktree` would leave records in the user's repository."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opbench.checkouts.git import Repository, Revision, git, git_paths

MOST_LOCAL_DATA_BYTES = 256 * 2**20
_EXTENSION_SUFFIXES = {".so", ".pyd"}
_SOURCE_SUFFIXES = {".py", ".c", ".cpp", ".h"}
_BUILT_SUFFIXES = {".pyc", ".o", ".a", ".so", ".dll", ".dylib", ".exe", ".wasm", ".jar", ".class"}
_CODE_SUFFIXES = _SOURCE_SUFFIXES | _BUILT_SUFFIXES
_GENERATED_FOLDERS = {"__pycache__", "build", "_build", "dist", "target", "node_modules", "htmlcov"}
# Written at install time by setuptools-scm and its like, and needed to import the package.
_VERSION_FILES = {"_version.py", "version.py", "__version__.py"}


@dataclass(frozen=True)
class IgnoredFiles:
    """What git ignores in the user's tree but a suite may need, as paths relative to its root."""

    data: list[Path]
    """Given to both sides. Code is not: it would be the head's."""
    extensions: list[Path]
    too_large: list[Path]

    @classmethod
    def of(cls, repository: Repository) -> "IgnoredFiles":
        root = repository.root
        entries = git_paths(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        files = sorted({file for entry in entries for file in _walk(root / entry)}, key=_size)
        found = cls([], [], [])
        size = 0
        for file in files:
            if file.suffix in _EXTENSION_SUFFIXES:
                found.extensions.append(file.relative_to(root))
            elif not _is_code(file) or file.name in _VERSION_FILES:
                size += _size(file)
                kind = found.data if size <= MOST_LOCAL_DATA_BYTES else found.too_large
                kind.append(file.relative_to(root))
        return found


def check_out(repository: Repository, revision: Revision, ignored: IgnoredFiles, target: Path) -> None:
    target.mkdir()
    if revision.is_working_tree:
        _copy_working_tree(repository.root, target)
    else:
        _export(repository.root, str(revision.commit), target)
    for path in ignored.data:
        if not os.path.lexists(target / path):
            _copy(repository.root, path, target)
            if not (target / path).is_symlink():
                os.utime(target / path, (0, 0))  # so that a build remakes it if it knows how
    _mend_links(repository.root, target)
    if revision.commit:
        _borrow_history(repository.root, revision.commit, target)


def _walk(path: Path) -> Iterator[Path]:
    if not os.access(path, os.R_OK):
        return
    if path.is_file():
        yield path
    elif path.is_dir() and os.access(path, os.X_OK) and not _is_generated(path):
        if path.is_symlink():
            yield path
        else:
            for child in path.iterdir():
                yield from _walk(child)


def _size(path: Path) -> int:
    return path.lstat().st_size


def _is_code(file: Path) -> bool:
    if file.is_dir():
        return False
    is_program = not file.suffix and os.name == "posix" and os.access(file, os.X_OK)
    return is_program or not _CODE_SUFFIXES.isdisjoint(file.suffixes)


def _is_generated(folder: Path) -> bool:
    hidden = folder.name.startswith(".") or folder.suffix == ".egg-info"
    return hidden or folder.name in _GENERATED_FOLDERS or _is_environment(folder)


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _copy(root: Path, path: Path | str, target: Path) -> None:
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(root / path, target / path, follow_symlinks=False)


def _mend_links(root: Path, target: Path) -> None:
    """Relative links that leave the repository would dangle in the copy."""
    for link in [path for path in target.rglob("*") if path.is_symlink()]:
        destination = Path(os.path.normpath(root / link.parent.relative_to(target) / link.readlink()))
        if not destination.is_relative_to(root):
            link.unlink()
            link.symlink_to(destination)


def _copy_working_tree(root: Path, target: Path) -> None:
    untracked = git_paths(root, "ls-files", "--others", "--exclude-standard", "--directory")
    environments = [f":(exclude,literal){path}" for path in untracked if _is_environment(root / path)]
    paths = git_paths(root, "ls-files", "--cached", "--others", "--exclude-standard", "--", *environments)
    for path in dict.fromkeys(paths):
        source = root / path
        if source.is_symlink() or source.is_file():
            _copy(root, path, target)
        elif (source / ".git").exists():
            _copy_working_tree(source, target / path)


def _export(root: Path, commit: str, target: Path) -> None:
    index = target.parent / f"{target.name}.index"
    git(root, "-c", "core.splitIndex=false", "read-tree", commit, GIT_INDEX_FILE=str(index))
    git(root, "checkout-index", "--all", f"--prefix={target}/", GIT_INDEX_FILE=str(index))
    index.unlink()
    for entry in git_paths(root, "ls-tree", "-r", commit):
        details, _, path = entry.partition("\t")
        _, kind, submodule_commit = details.split()
        if kind == "commit" and (root / path / ".git").exists():
            _export(root / path, submodule_commit, target / path)


def _borrow_history(root: Path, commit: str, target: Path) -> None:
    """Makes the copy a repository that reads the user's objects, for builds that ask git for a version."""
    own = {"GIT_DIR": str(target / ".git"), "GIT_INDEX_FILE": str(target / ".git/index")}
    shared = root / git(root, "rev-parse", "--git-common-dir")
    object_format = git(root, "rev-parse", "--show-object-format")
    git(target, "init", "--quiet", f"--object-format={object_format}", **own)
    (target / ".git/objects/info/alternates").write_bytes(os.fsencode(shared / "objects") + b"\n")
    if (shared / "shallow").exists():
        shutil.copy(shared / "shallow", target / ".git")
    tags = git(root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (target / ".git/packed-refs").write_bytes(os.fsencode(tags + "\n" if tags else ""))
    (target / ".git/HEAD").write_bytes(f"{commit}\n".encode())
    git(target, "read-tree", commit, **own)
