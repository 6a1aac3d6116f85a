"""Each framework's own profiler, and one for Python, all giving the same kind of event.

A framework is only ever profiled by a process that has imported it.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

Work = Callable[[], object]
_MOST_PYTHON_EVENTS = 100_000


@dataclass(frozen=True)
class Event:
    name: str
    track: str
    start: float
    duration: float
    """In microseconds, as `start` is."""
    operator: str | None = None
    """The operator or kernel that ran, as opposed to the runtime's bookkeeping."""
    is_float64: bool = False


def trace_torch(work: Work, folder: Path) -> list[Event]:
    return [
        Event(
            event["name"],
            f"thread {event['tid']}",
            float(event["ts"]),
            float(event["dur"]),
            event["name"] if event["cat"] in ("cpu_op", "kernel", "gpu_memcpy") else None,
            _takes_float64(event.get("args", {})),
        )
        for event in torch_events(work, folder, record_shapes=True)
        if event.get("ph") == "X" and event.get("cat") != "Trace"
    ]


def _takes_float64(details: dict[str, Any]) -> bool:
    """A Python number also shows as a double, but has no dimensions."""
    inputs = zip(details.get("Input type", []), details.get("Input Dims", []), strict=False)
    return any(kind == "double" and dimensions for kind, dimensions in inputs)


def torch_events(work: Work, folder: Path, **options: bool) -> list[dict[str, Any]]:
    with sys.modules["torch"].profiler.profile(**options) as profiler:
        work()
    profiler.export_chrome_trace(str(folder / "torch.json"))
    events: list[dict[str, Any]] = json.loads((folder / "torch.json").read_bytes())["traceEvents"]
    return events


def trace_tensorflow(work: Work, folder: Path) -> list[Event]:
    tf = sys.modules["tensorflow"]
    xplane_pb2 = importlib.import_module("tensorflow.tsl.profiler.protobuf.xplane_pb2")
    # Level 3 includes the cheap kernels, which are all that a small op has.
    with tf.profiler.experimental.Profile(str(folder), tf.profiler.experimental.ProfilerOptions(3)):
        work()
    events = []
    for plane in xplane_pb2.XSpace.FromString(next(folder.rglob("*.xplane.pb")).read_bytes()).planes:
        for line in plane.lines:
            for event in line.events:
                metadata = plane.event_metadata[event.metadata_id]
                stats = [plane.stat_metadata[stat.metadata_id].name for stat in event.stats]
                operator = _xla_kernel(metadata.name, line.name, stats) or _tensorflow_op(metadata)
                start = line.timestamp_ns / 1e3 + event.offset_ps / 1e6
                events.append(Event(metadata.name, line.name, start, event.duration_ps / 1e6, operator))
    return events


def _tensorflow_op(metadata: Any) -> str | None:
    # A graph's node displays as its op. An eager op shows only in the name of its dispatch.
    name: str = metadata.display_name or metadata.name.partition("EagerLocalExecute: ")[2]
    return name if name and not name.startswith("__inference") else None


def trace_jax(work: Work, folder: Path) -> list[Event]:
    jax = sys.modules["jax"]
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        work()
    return [
        Event(
            event.name,
            line.name,
            event.start_ns / 1e3,
            event.duration_ns / 1e3,
            _xla_kernel(event.name, line.name, [name for name, _ in event.stats]),
        )
        for plane in jax.profiler.ProfileData.from_file(str(next(folder.rglob("*.xplane.pb")))).planes
        for line in plane.lines
        for event in line.events
    ]


def _xla_kernel(name: str, track: str, stats: list[str]) -> str | None:
    return name if "hlo_op" in stats or track.startswith("Stream") else None


def trace_python(work: Work) -> list[Event]:
    events: list[Event] = []
    stack: list[tuple[str, int]] = []

    def record(frame: FrameType, kind: str, function: Any) -> None:
        now = time.perf_counter_ns()
        if kind.endswith("call"):
            stack.append((frame.f_code.co_qualname if kind == "call" else function.__qualname__, now))
        elif stack:
            name, start = stack.pop()
            if len(events) < _MOST_PYTHON_EVENTS:
                events.append(Event(name, "Python calls", start / 1e3, (now - start) / 1e3))

    sys.setprofile(record)
    try:
        work()
    finally:
        sys.setprofile(None)
    return events


TRACERS = {"torch": trace_torch, "tensorflow": trace_tensorflow, "jax": trace_jax}
