"""The hooks in joblib's default back end.

It keeps its workers from one call to the next, so their pipes may be older than the transport and
outlast it. Each task brings its routes along instead.
"""

from __future__ import annotations

import contextlib
import functools
import pickle
import re
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spillway._transport import reducers, scope
from spillway._transport.hooks import wrap
from spillway._transport.messages import Draft, Route
from spillway._transport.pipes import route_into

EXECUTOR = "joblib.externals.loky.process_executor"
_QUEUES = "joblib.externals.loky.backend.queues"
_REDUCTION = "joblib.externals.loky.backend.reduction"
_MEMMAPPING = "joblib._memmapping_reducer"

_replies: list[Route] = []  # In a worker, the way for the result of the task that it is running.


@functools.cache
def install() -> None:
    wrap(sys.modules[EXECUTOR].ProcessPoolExecutor, "submit", _submit)
    wrap(sys.modules[_QUEUES], "dumps", _dumps)
    if hasattr(sys.modules[EXECUTOR], "_get_memory_usage"):  # With psutil.
        wrap(sys.modules[EXECUTOR], "_get_memory_usage", _private_memory)


def _private_memory(stock: Any, pid: int, force_gc: bool = False) -> int:
    """loky would take the pages of the pool that a worker has touched for a leak, and end it."""
    resident: int = stock(pid, force_gc)
    shared = re.search(r"^RssShmem:\s*(\d+)", Path("/proc/self/status").read_text(), re.MULTILINE)
    return resident - (int(shared[1]) << 10 if shared else 0)


class _Repeats:
    """joblib saves an array once for all the tasks of a call, and so do we, once it recurs.

    The tasks that are pending keep this alive, and with it those blocks.
    """

    def __init__(self) -> None:
        self._met: dict[tuple[int, str], tuple[weakref.ref[Any], Any]] = {}

    def stand_in_for(self, array: Any, call: str, route: Route) -> Any:
        """None if the pool has no room for it."""
        key = (id(array), call)
        known, copy = self._met.get(key, (None, None))
        if known is None:
            forget = functools.partial(_Repeats._forget, weakref.ref(self), key)
            self._met[key] = weakref.ref(array, forget), None
            return array
        if copy is None:
            if array.flags.forc and route.job.has(array.ravel("A").view("u1")):
                return array
            copy = _copy_in_the_pool(array, route)
            self._met[key] = known, copy
        return copy

    @staticmethod
    def _forget(repeats: weakref.ref[_Repeats], key: tuple[int, str], _: object) -> None:
        if (self := repeats()) is not None:
            self._met.pop(key, None)


def _copy_in_the_pool(array: Any, route: Route) -> Any:
    def over(buffer: memoryview) -> Any:
        return type(array)(array.shape, array.dtype, buffer, order="F" if array.flags.fnc else "C")

    memory = route.job.fill(array.nbytes, lambda buffer: over(buffer).__setitem__(..., array))
    return None if memory is None else over(memory)


_repeats: weakref.WeakValueDictionary[str, _Repeats] = weakref.WeakValueDictionary()  # By pipe.


class _Task:
    def __init__(self, function: Callable[..., Any], there: Route, back: Route) -> None:
        self.function, self.there, self.back = function, there, back
        self.repeats = _repeats.setdefault(there.pipe, _Repeats())

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (_run, self.back, self.function)


def _run(back: Route, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    install()
    _replies[:] = [back]
    return function(*arguments, **keywords)


def _submit(stock: Any, self: Any, fn: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if under := scope.current():
        # An executor that has been shut down has no pipes, and says so itself.
        with contextlib.suppress(OSError, AttributeError):
            queues = (self._call_queue, self._result_queue)
            fn = _Task(fn, *(route_into(queue._reader, under) for queue in queues))
    return stock(self, fn, *arguments, **keywords)


def _dumps(stock: Any, obj: Any, reducers: Any = None, protocol: int | None = None) -> Any:
    ordinary_dumps = functools.partial(stock, reducers=reducers, protocol=protocol)
    executor = sys.modules[EXECUTOR]
    if type(obj) is executor._CallItem and type(obj.fn) is _Task:
        return _message_of(obj, obj.fn.there, obj.fn.repeats, reducers, ordinary_dumps)
    if type(obj) is executor._ResultItem and _replies:
        return _message_of(obj, _replies.pop(), None, reducers, ordinary_dumps)
    return ordinary_dumps(obj)


def _message_of(
    value: Any, route: Route, repeats: _Repeats | None, its_reducers: Any, ordinary_dumps: Any
) -> Any:
    draft = Draft(route.min_size)
    pickler = sys.modules[_REDUCTION].get_loky_pickler()(draft, reducers=its_reducers)
    if route.job.is_over or not isinstance(pickler, pickle.Pickler):
        return ordinary_dumps(value)
    table = dict(pickler.dispatch_table)
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    table |= reducers.reducers_beside(table, route.min_size)
    if ndarray and getattr(table[ndarray], "__module__", None) == _MEMMAPPING:
        table[ndarray] = functools.partial(_reduce_array, table[ndarray], route, repeats)
    # loky's own constructor takes no callback.
    pickle.Pickler.__init__(pickler, draft, 5, buffer_callback=draft.keeps_within)
    pickler._set_dispatch_table(table)  # type: ignore[attr-defined]
    pickler.dump(value)
    return route.message_of(value, draft, ordinary_dumps)


def _reduce_array(ordinary: Any, route: Route, repeats: _Repeats | None, array: Any) -> Any:
    """A file that the program has mapped stays a file, as does one for workers to write to."""
    if (
        not reducers.is_large(array, route.min_size)
        or getattr(ordinary, "_mmap_mode", None) in ("r+", "w+")
        or sys.modules[_MEMMAPPING]._get_backing_memmap(array) is not None
    ):
        return ordinary(array)
    sent = array
    most_piped = getattr(ordinary, "_max_nbytes", None)
    if repeats is not None and most_piped is not None and array.nbytes > most_piped:
        sent = repeats.stand_in_for(array, ordinary._temp_folder, route)
    return ordinary(array) if sent is None else reducers.reduce_array(route.min_size, sent)
