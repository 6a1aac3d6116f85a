"""Records which of the project's functions and changed files a stretch of a run uses."""

from __future__ import annotations

import cProfile
import gc
import inspect
import os
import sys
import threading
import time
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Iterable, Sequence

from .finding import functions_of
from .timing import Subject

_SPAWNS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"}
_LISTINGS = {"os.listdir", "os.scandir"}
# What these open is source code, and what they start is a compiler or a question to the system.
_MACHINERY = (
    "importlib._bootstrap",
    "_frozen_importlib",
    "linecache",
    "_pytest.assertion",
    "_pytest.pathlib",
)
_LISTERS = ("importlib.metadata", "importlib_metadata", "pkg_resources")
_TOOLS = ("torch._", "torch.fx", "torch.jit", "torch.utils.cpp_ext", "triton", "ctypes.util", "platform")
_MODULE_HOOKS = ("pytestmark", "setup_module", "setUpModule", "setup_function", "teardown_function")
_CLASS_HOOKS = ("setup_class", "setUpClass", "setup_method", "setUp")
_EXERCISE_SECONDS, _FEWEST_CALLS, _MOST_SECONDS = 0.01, 20, 0.5


class _Profile(cProfile.Profile):
    def __call__(self, *_: object) -> None:
        """Resumes, when other code has put it back with `sys.setprofile`."""
        self.enable()


class Watcher:
    def __init__(self, root: str, differing: Iterable[str], one_sided: Iterable[str]) -> None:
        """`one_sided` are those of the `differing` files that only one side has, which a listing shows."""
        self._root = os.path.join(root, "")  # noqa: PTH118
        self._differing = {os.path.realpath(Path(root, file)): file for file in differing}
        self._listed = {os.path.realpath(Path(root, file).parent): file for file in one_sided}
        self._known_modules: set[str] = set()
        self._doubted: set[Any] = set()
        gc.set_threshold(200_000, 50, 100)  # nothing is timed here, and it slows imports by a sixth
        self._begin()
        sys.addaudithook(self._on_event)
        if sys.version_info < (3, 12):  # from then on, cProfile sees every thread
            threading.setprofile(self._on_call_in_thread)

    def footprint(self, functions: Iterable[Any] = ()) -> dict[str, Any]:
        """Of what has run since the last one, and of `functions`."""
        was_displaced = sys.version_info < (3, 12) and sys.getprofile() is not self._profile
        self._profile.disable()
        codes: list[Any] = [entry.code for entry in self._profile.getstats()] + list(
            self._in_threads.values()
        )
        codes += [getattr(inspect.unwrap(each), "__code__", None) for each in functions if each]
        real = [code for code in codes if isinstance(code, CodeType) and code.co_flags & inspect.CO_OPTIMIZED]
        self._spawns |= any(
            code.co_name == "_launch" and "multiprocessing" in code.co_filename for code in real
        )
        doubt = (
            "it replaces the profiler" if was_displaced else "it starts processes" if self._spawns else None
        )
        places = {(self._own(code.co_filename), code.co_firstlineno) for code in real}
        found = {"ran": sorted(each for each in places if each[0]), "opened": self._opened, "doubt": doubt}
        found["modules"] = self._new_modules()
        self._begin()
        return found

    def footprint_of(self, item: Any, fixtures: Sequence[Any]) -> dict[str, Any]:
        """Of a test that has just run. What an earlier test set up for it counts as its own."""
        found = self.footprint([*functions_of(item), *(each.func for each in fixtures)])
        shared = {each for each in fixtures if each.scope != "function" and each.baseid}
        self._doubted |= shared if found["doubt"] else set()
        if shared & self._doubted:
            found["doubt"] = found["doubt"] or "it shares a fixture with a test that could not be followed"
        names = [(item.path, name) for name in (getattr(item, "originalname", ""), *_MODULE_HOOKS)]
        for owner in getattr(getattr(item, "cls", None), "__mro__", ()):
            file = getattr(sys.modules.get(owner.__module__), "__file__", item.path)
            names.append((file, owner.__qualname__.partition(".")[0]))
        parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
        return {
            **found,
            "names": [(self._own(str(file)), name) for file, name in names if self._own(str(file))],
            "fixtures": [*getattr(item, "fixturenames", []), *(each.argname for each in fixtures)],
            "words": [*_CLASS_HOOKS, *(each for each in parameters if type(each) is str and len(each) < 200)],
        }

    def own_files(self, paths: Iterable[Any]) -> list[str]:
        return sorted({own for own in (self._own(str(path)) for path in paths) if own})

    def _begin(self) -> None:
        self._in_threads: dict[int, CodeType] = {}
        self._opened: list[tuple[str, list[tuple[str, int]]]] = []
        self._spawns = False
        self._profile = _Profile(subcalls=False, builtins=False)
        self._profile.enable()

    def _own(self, path: str) -> str:
        is_own = path.startswith(self._root) and path.endswith(".py") and "site-packages" not in path
        return os.path.normpath(path[len(self._root) :]).replace(os.sep, "/") if is_own else ""

    def _new_modules(self) -> dict[str, str]:
        names = set(sys.modules) - self._known_modules
        self._known_modules |= names
        files = {name: inspect.getattr_static(sys.modules.get(name), "__file__", None) for name in names}
        return {
            name: self._own(file) for name, file in files.items() if isinstance(file, str) and self._own(file)
        }

    def _on_call_in_thread(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            self._in_threads[id(frame.f_code)] = frame.f_code

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SPAWNS:
            callers = self._callers(_MACHINERY + _TOOLS)
            # As they start, plugins ask git and the like.
            self._spawns |= bool(callers) or (callers is not None and bool(self._known_modules))
        elif (event == "open" or event in _LISTINGS) and isinstance(arguments[0], (str, bytes, os.PathLike)):
            path = os.path.realpath(os.fsdecode(arguments[0]).replace("\0", ""))
            file = (self._differing if event == "open" else self._listed).get(path)
            if not file:
                return
            is_source, is_listing = file.endswith(".py"), event != "open"
            stack = self._callers(_MACHINERY + _LISTERS * is_listing + _TOOLS * is_source)
            # pytest itself lists folders and reads source. A data file that it reads may be a setting.
            if (
                stack is not None
                and (stack or not (is_listing or is_source))
                and (file, stack) not in self._opened
            ):
                self._opened.append((file, stack))

    def _callers(self, excused: tuple[str, ...]) -> list[tuple[str, int]] | None:
        """The project's lines on the stack. None when the event is the doing of an excused module."""
        stack: list[tuple[str, int]] = []
        frame: FrameType | None = sys._getframe(2)
        while frame:
            if own := self._own(frame.f_code.co_filename):
                stack.append((own, frame.f_lineno))
                if frame.f_code.co_name == "<module>":
                    break  # importing is no use
            elif not stack and str(frame.f_globals.get("__name__")).startswith(excused):
                return None
            frame = frame.f_back
        return stack


def exercise(subject: Subject) -> None:
    """Enough calls to take a branch that only some do."""
    started, calls = time.perf_counter(), 1
    while (spent := time.perf_counter() - started) < (
        _MOST_SECONDS if calls < _FEWEST_CALLS else _EXERCISE_SECONDS
    ):
        if spent + subject.history[0][1] > _MOST_SECONDS and calls == 1:
            return
        subject.run(calls)
        calls *= 2
