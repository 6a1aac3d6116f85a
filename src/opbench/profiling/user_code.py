"""Tells the user's own source files from those of libraries."""

import inspect
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

Place = tuple[str, int]
"""A file and a line."""
_PACKAGE = Path(__file__).parents[1]
_FRAMEWORKS = ("numpy", "scipy", "torch", "jax", "jaxlib", "optax", "flax", "tensorflow", "keras", "autograd")
_GENERATED = ("torchinductor", "__autograph_generated", "<frozen ", "<eval_with_key>", "<string>", "<attrs ")


def is_opbench(file: str) -> bool:
    return file.startswith(str(_PACKAGE)) and not file.startswith(str(_PACKAGE / "suite"))


class UserCode(dict[str, bool]):
    """By file name. A dict, because tracers ask at every call.

    Installed code is a library, except for the package of the function being explained.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        modules = filter(None, (getattr(sys.modules.get(name), "__file__", None) for name in _FRAMEWORKS))
        self._frameworks = [Path(file).parent for file in modules]
        self._standard = Path(sysconfig.get_path("stdlib"))
        self._home: Path | None = None
        code = _code_of(function)
        if code and code.co_filename == "<string>":  # as under `python -c`
            self[code.co_filename] = True
        elif code:
            self._home = self._package_of(Path(code.co_filename))
        is_own = code and self[code.co_filename]
        self.origin: Place = (code.co_filename, code.co_firstlineno) if code and is_own else self._caller()
        """Gets the time during which no line of the user's runs."""

    def __missing__(self, file: str) -> bool:
        path = Path(file)
        if (
            is_opbench(file)
            or any(mark in file for mark in _GENERATED)
            or any(map(path.is_relative_to, self._frameworks))
        ):
            is_own = False
        elif package := self._package_of(path):
            is_own = package == self._home or path.is_relative_to(_PACKAGE)
        else:
            is_own = not path.is_relative_to(self._standard)
        self[file] = is_own
        return is_own

    def _package_of(self, path: Path) -> Path | None:
        """The installed package or module that holds a file."""
        for folder in path.parents:
            if folder.name in ("site-packages", "dist-packages"):
                return folder / path.relative_to(folder).parts[0]
        return None

    def _caller(self) -> Place:
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_back and not self[frame.f_code.co_filename]:
            frame = frame.f_back
        assert frame
        return frame.f_code.co_filename, frame.f_lineno


def _code_of(function: Any) -> CodeType | None:
    """Through partials, decorators, compilers' wrappers and modules."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _code_of(function.func)
    for candidate in (function, getattr(function, "forward", None), type(function).__call__):
        if isinstance(code := getattr(candidate, "__code__", None), CodeType):
            return code
    return None
