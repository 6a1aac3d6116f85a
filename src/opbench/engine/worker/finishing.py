"""Finishes the work that a call hands back undone, so that the timing includes it."""

from __future__ import annotations

import contextlib
import inspect
import io
import operator
import signal
import sys
import threading
import time
import types
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator
from itertools import count, islice
from typing import Any, Callable, Tuple

Path = Tuple[Callable[[Any], Any], ...]
"""The steps from a result to one of its parts."""
_MOST_PARTS, _MOST_DEPTH, _MOST_ITEMS, _MOST_SECONDS = 20_000, 5, 10_000_000, 10
_PLAIN = {str, bytes, int, float, bool, complex, type(None)}
_UNSTARTED = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)
# Finishing these could mean anything, so it is left to the test.
_DEFERRED = {"contextlib._GeneratorContextManagerBase", "polars.LazyFrame", "django.QuerySet"}


class Unfinishable(Exception):
    """The message completes "the call returns ..."."""


class Finisher:
    """Learns from a call's first result where the unfinished work is. Later ones must have its form."""

    def __init__(self, first_result: Any, arrays: bool = True) -> None:
        """Without `arrays`, whoever made the call has already waited for them. Raises Unfinishable."""
        self._parts = [(path, kind) for path, kind in _lazy_parts(first_result) if arrays or kind != "array"]
        self.kinds = {kind for _, kind in self._parts}
        self.items, self.seconds = 0, 0.0
        """How many its iterators gave in the last `finish_warily`, and how long the work took."""
        self._loop: Any = None

    def __bool__(self) -> bool:
        return bool(self._parts)

    @property
    def is_async(self) -> bool:
        return bool(self.kinds & {"awaitable", "async iterator"})

    def finish(self, result: Any) -> Any:
        """Returns the result, or the value of one that was awaited."""
        if self.is_async:
            return self.run(self.finish_async(result), result)
        for path, kind in self._parts:
            _WAITS[kind](_part(result, path))
        return result

    async def finish_async(self, result: Any) -> Any:
        for path, kind in self._parts:
            part = _part(result, path)
            if kind == "awaitable":
                value = await part
                result = result if path else value
            elif kind == "async iterator":
                async for _ in part:
                    pass
            else:
                _WAITS[kind](part)
        return result

    def finish_warily(self, result: Any, timer: Callable[[], float] = time.perf_counter) -> Any:
        """For a result that may never end. Raises Unfinishable."""
        iterators = [_part(result, path) for path, kind in self._parts if kind == "iterator"]
        counter = count()

        async def awaited() -> tuple[Any, float]:  # so that starting the event loop is not timed
            start = timer()
            return await self.finish_async(result), timer() - start

        with _time_limit():
            start = timer()
            last_items = [deque(zip(islice(each, _MOST_ITEMS), counter), maxlen=1) for each in iterators]
            self.items, self.seconds = next(counter), timer() - start
            if self.items >= _MOST_ITEMS:
                raise Unfinishable("an iterator that does not seem to end")
            if self.is_async:
                value, seconds = self.run(awaited(), result)
            else:
                start = timer()
                value, seconds = self.finish(result), timer() - start
        self.seconds += seconds
        yielded = [item for each in last_items for item, _ in each] + ([] if value is result else [value])
        if any(isinstance(each, _UNSTARTED) or _kind_of(each) == "future" for each in yielded):
            raise Unfinishable("something that gives yet more lazy results")
        return value

    def run(self, coroutine: Awaitable[Any], result: Any = None) -> Any:
        """On the loop that a task in `result` belongs to, or else the thread's, or else a new one."""
        import asyncio

        outer = asyncio._get_running_loop()  # an async test, which is suspended in this call
        if self._loop is None:
            parts = (_part(result, path) for path, _ in self._parts)
            own = next((part.get_loop() for part in parts if asyncio.isfuture(part)), None)
            own = own or getattr(getattr(asyncio.events._event_loop_policy, "_local", None), "_loop", None)  # type: ignore[attr-defined]
            self._loop = (
                own if own and not own.is_running() and not own.is_closed() else asyncio.new_event_loop()
            )
        asyncio._set_running_loop(None)
        try:
            return self._loop.run_until_complete(coroutine)
        finally:
            asyncio._set_running_loop(outer)


def finishing(call: Callable[[], Any], first_result: Any) -> Callable[[], Any]:
    """A call that returns when its work is done. Finishes `first_result` too. Raises Unfinishable."""
    finisher = Finisher(first_result)
    if not finisher:
        return call
    finisher.finish_warily(first_result)
    return lambda: finisher.finish(call())


def _wait_for_array(array: Any) -> None:
    if hasattr(array, "block_until_ready"):
        array.block_until_ready()
    elif hasattr(array, "is_cuda"):
        sys.modules["torch"].cuda.synchronize(array.device)
    else:
        sys.modules["tensorflow"].test.experimental.sync_devices()


_WAITS: dict[str, Callable[[Any], Any]] = {
    "array": _wait_for_array,
    "future": lambda future: future.result() if hasattr(future, "result") else future.get(),
    "futures": lambda futures: [future.result() for future in futures],
    "iterator": lambda iterator: deque(iterator, maxlen=0),
}


def _part(result: Any, path: Path) -> Any:
    for step in path:
        result = step(result)
    return result


def _lazy_parts(result: Any) -> Iterator[tuple[Path, str]]:
    """In an object's attributes only arrays count: its iterators and futures are not ours to use up."""
    pending: deque[tuple[Any, Path, bool]] = deque([(result, (), False)])
    seen: set[int] = set()
    while pending and len(seen) < _MOST_PARTS:
        value, path, in_object = pending.popleft()
        if type(value) in _PLAIN or id(value) in seen:
            continue
        seen.add(id(value))
        kind = _kind_of(value)
        if (not path and _is_deferred(value)) or (in_object and len(path) == 1 and _is_pending(value, kind)):
            raise Unfinishable(f"a {type(result).__name__}, whose work is still to be done")
        if kind == "array" or (kind and not in_object):
            yield path, kind
        elif not kind and len(path) < _MOST_DEPTH:
            is_object = not issubclass(type(value), (list, tuple, deque, dict))
            children = islice(_children(value), _MOST_PARTS - len(pending))
            pending.extend((child, (*path, step), in_object or is_object) for step, child in children)


def _lineage(value: Any) -> set[str]:
    """By type alone: touching an attribute would force a lazy proxy, and a mock has them all."""
    return {f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in type(value).__mro__}


def _kind_of(value: Any) -> str | None:
    kind, names = type(value), _lineage(value)
    if hasattr(kind, "block_until_ready") or callable(_attributes(value).get("block_until_ready")):
        return "array"
    if "torch.Tensor" in names:
        return "array" if value.is_cuda else None
    if names & {"tensorflow.EagerTensor", "tensorflow.ResourceVariable"}:
        return "array" if "GPU:" in value.device else None
    if names & {"concurrent.Future", "multiprocessing.ApplyResult"}:
        return "future"
    if (
        kind in (set, frozenset, dict)
        and value
        and all("concurrent.Future" in _lineage(key) for key in value)
    ):
        return "futures"
    if issubclass(kind, Awaitable):
        return "awaitable"
    if issubclass(kind, AsyncIterator):
        return "async iterator"
    return "iterator" if issubclass(kind, Iterator) and not issubclass(kind, io.IOBase) else None


def _is_deferred(value: Any) -> bool:
    names = _lineage(value)
    if "threading.Thread" in names or "multiprocessing.BaseProcess" in names:
        return bool(value.is_alive())
    if "subprocess.Popen" in names:
        return value.poll() is None
    return bool(_DEFERRED & names) or hasattr(type(value), "__dask_graph__")


def _is_pending(value: Any, kind: str | None) -> bool:
    if type(value) is types.GeneratorType:
        return inspect.getgeneratorstate(value) == inspect.GEN_CREATED
    if type(value) is types.CoroutineType:
        return inspect.getcoroutinestate(value) == inspect.CORO_CREATED
    return kind == "future" and not (value.done() if hasattr(value, "done") else value.ready())


def _children(value: Any) -> Iterator[tuple[Callable[[Any], Any], Any]]:
    kind = type(value)
    if issubclass(kind, (list, tuple, deque, dict)):
        entries = dict.items(value) if issubclass(kind, dict) else enumerate(value)
        entries = islice(entries, _MOST_PARTS)  # type: ignore[assignment]
        return ((operator.itemgetter(key), part) for key, part in entries if type(part) not in _PLAIN)
    return ((operator.attrgetter(str(name)), part) for name, part in _attributes(value).items())


def _attributes(value: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if not issubclass(type(value), (type, type(sys))):
        slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
        for name in ["__dict__", *slots]:
            with contextlib.suppress(Exception):  # an unset slot, or a proxy's own idea of __dict__
                part = object.__getattribute__(value, name)
                found.update(part if name == "__dict__" else {name: part})
    return found


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise Unfinishable(f"something that did not finish within {_MOST_SECONDS} s")

    is_main = threading.current_thread() is threading.main_thread()
    if sys.platform == "win32" or not is_main or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield  # no alarm to be had
        return
    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_MOST_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
