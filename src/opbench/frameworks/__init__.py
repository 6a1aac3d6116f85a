"""Which frameworks there are and whether they work here. Importing this imports none of them."""

import ctypes
import importlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from opbench.errors import UsageError
from opbench.frameworks.loading import loading_for_good
from opbench.frameworks.threads import set_thread_environment

if TYPE_CHECKING:
    from opbench.frameworks.base import Framework

MODES = {
    "numpy": ("eager",),
    "torch": ("eager", "script", "compile", "cudagraph"),
    "tensorflow": ("eager", "graph", "xla"),
    "jax": ("eager", "jit"),
    "autograd": ("eager",),
}
"""Each framework's modes. Its adapter is the module of this package that has its name."""
ALL_MODES = tuple(dict.fromkeys(mode for modes in MODES.values() for mode in modes))
DEVICES = ("cpu", "gpu")
DEFAULT_DTYPE = "float32"
DTYPES = (DEFAULT_DTYPE, "float64", "bfloat16", "float16")
HOST_ONLY = ("numpy", "autograd")

_EXTRAS = {
    "torch": "torch",
    "tensorflow": "tensorflow",
    "tensorflow_probability": "tensorflow",
    "tf_keras": "tensorflow",
    "jax": "jax",
    "optax": "jax",
    "autograd": "autograd",
    "pybullet": "envs",
    "pybullet_envs_gymnasium": "envs",
    "envpool": "envs",
    "torchrl": "torchrl",
    "tensordict": "torchrl",
    "dm_control": "torchrl",
    "ale_py": "torchrl",
}
_LINUX_LIBRARIES = {"envpool": {"libQt5Core.so.5": "libqt5core5a", "libQt5Gui.so.5": "libqt5gui5"}}
"""What a module needs that pip cannot install, and the Debian package of each."""
_configured_threads: dict[str, int] = {}


class Obstacle(NamedTuple):
    """Why something cannot run here, with the remedy."""

    reason: str
    broken: bool = False
    """Installed, but fails to import: a failure, where absence is a skip."""


def supports(framework: str, device: str, mode: str) -> bool:
    """Whether the combination exists on any machine."""
    return framework not in HOST_ONLY if device == "gpu" else mode != "cudagraph"


def evident_obstacle(framework: str, device: str = "cpu", requires: Iterable[str] = ()) -> Obstacle | None:
    """The part of `obstacle` that shows without importing anything."""
    if device == "gpu" and not _loads("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"):
        return Obstacle("no GPU: this machine has no CUDA driver")
    for module in (framework, *requires):
        if importlib.util.find_spec(module) is None:
            package = f"'opbench[{_EXTRAS[module]}]'" if module in _EXTRAS else "the package that provides it"
            return Obstacle(f"{module} is not installed: pip install {package}")
        libraries = _LINUX_LIBRARIES.get(module, {}) if sys.platform == "linux" else {}
        if missing := [library for library in libraries if not _loads(library)]:
            remedy = f"on Debian or Ubuntu, apt install {' '.join(libraries.values())}"
            return Obstacle(f"{module} needs {' and '.join(missing)}: {remedy}")
    return None


def mode_obstacle(mode: str) -> Obstacle | None:
    """What a mode needs beyond its framework. Imports nothing."""
    default = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
    if mode in ("compile", "cudagraph") and not shutil.which(compiler := os.environ.get("CXX", default)):
        return Obstacle(f"torch.compile needs a C++ compiler: install {compiler}, or name another in CXX")
    return None


def obstacle(framework: str, device: str = "cpu", requires: tuple[str, ...] = ()) -> Obstacle | None:
    """What keeps a framework and the modules it `requires` from running on a device. Imports them."""
    if found := evident_obstacle(framework, device, requires):
        return found
    for module in (framework, *requires):
        if error := _import_error(module):
            return Obstacle(f"{module} is installed but broken ({error}): reinstall it", broken=True)
    if device == "gpu" and not _adapter(framework).has_gpu():
        return Obstacle(f"no GPU: {framework} sees none; check the driver and install its CUDA build")
    return None


def require(frameworks: Iterable[str] = (), devices: Iterable[str] = (), modes: Iterable[str] = ()) -> None:
    """Raises UsageError when something that the user asked for by name is absent."""
    frameworks = list(frameworks)
    for name in frameworks:
        if found := evident_obstacle(name):
            raise UsageError(f"framework {name} was asked for, but {found.reason}")
    for mode in modes:
        owner = next(name for name in MODES if mode in MODES[name])
        if found := evident_obstacle(
            owner, "cpu" if supports(owner, "cpu", mode) else "gpu"
        ) or mode_obstacle(mode):
            raise UsageError(f"mode {mode} was asked for, but cannot run ({found.reason})")
    if "gpu" in devices:
        found = Obstacle(f"{' and '.join(frameworks)} can run on the CPU only")
        for name in frameworks or MODES:
            if supports(name, "gpu", "eager") and not (found := obstacle(name, "gpu")):
                return
        assert found
        raise UsageError(f"device gpu was asked for, but cannot run ({found.reason}); ask for cpu instead")


def load(name: str, threads: int) -> "Framework":
    """The adapter of a framework, set up for like-for-like measurements."""
    if _configured_threads.get(name) != threads:
        set_thread_environment(threads)
        adapter = _adapter(name)
        adapter.limit_threads(threads)
        if adapter.threads() != threads:
            raise UsageError(
                f"{name} has already started with {adapter.threads()} threads, not {threads}: "
                "run none of its ops at import time, or pass --opbench-threads"
            )
        adapter.configure()
        _configured_threads[name] = threads
    return _adapter(name)


def version(name: str) -> str | None:
    """The version of a framework that this process has imported."""
    if not (module := sys.modules.get(name)):
        return None
    if hasattr(module, "__version__"):
        return str(module.__version__)
    from importlib import metadata  # Slow to import, and only Autograd needs it.

    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def imported() -> list["Framework"]:
    """The adapters of the frameworks that this process has imported. No other can own an array."""
    return [_adapter(name) for name in MODES if sys.modules.get(name)]


def versions() -> dict[str, str]:
    return {name: found for name in MODES if (found := version(name))}


def most_threads() -> int:
    """The largest pool among the imported frameworks."""
    return max((framework.threads() for framework in imported()), default=1)


def drains() -> list[Callable[[], bool]]:
    """The `drain` of each framework that may have work in flight."""
    return [framework.drain for framework in imported() if framework.is_asynchronous()]


def drain() -> bool:
    """Waits for all work in flight, and says whether there was any."""
    had_work = [each() for each in drains()]
    return any(had_work)


def owner_of(value: object) -> "Framework | None":
    """The framework whose array this is."""
    return next((framework for framework in imported() if framework.owns(value)), None)


@cache
def _adapter(name: str) -> "Framework":
    adapter: Framework = importlib.import_module(f"{__name__}.{name}").Adapter()
    return adapter


@cache
def _import_error(module: str) -> str | None:
    try:
        # Importing triton, as torch.compile does, after TensorFlow is reported to crash the process.
        if module == "tensorflow" and importlib.util.find_spec("triton"):
            _import_error("triton")
        with loading_for_good():
            importlib.import_module(module)
    except Exception as error:  # A broken install can raise anything.
        return " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return None


@cache
def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
