"""Whether a caller can wait for another's computation without holding up one of its own thread.

Greenlets take turns on a thread. A wait that blocks it also stops their computations, which the
awaited one may be, or may need.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from spillway._recursion import own_frames_uncounted

# The thread of each computation, by a key of its own. gevent leaves native ids alone.
_under_way: dict[object, int] = {}
# The name of each that the running code is inside of. Each greenlet has its own context.
_enclosing: ContextVar[tuple[tuple[object, str], ...]] = ContextVar("enclosing", default=())


def run(name: str, compute: Callable[[], Any]) -> Any:
    key = object()
    token = _enclosing.set((*_enclosing.get(), (key, name)))
    try:
        _under_way[key] = threading.get_native_id()
        with own_frames_uncounted(len(_enclosing.get())):
            return compute()
    finally:
        _under_way.pop(key, None)
        _enclosing.reset(token)


def may_block(name: str) -> bool:
    if _is_inside(name) or _gevent() is not None:
        return False
    others = _under_way.copy()
    for key, _ in _enclosing.get():
        others.pop(key, None)
    return threading.get_native_id() not in others.values()


def way_to_pause(name: str) -> Callable[[float], object] | None:
    """A sleep that lets the thread's other computations go on. Without one, the caller computes."""
    gevent = _gevent()
    return None if gevent is None or _is_inside(name) else gevent.sleep


def _is_inside(name: str) -> bool:
    return any(name == enclosing for _, enclosing in _enclosing.get())


def _gevent() -> Any:
    gevent: Any = sys.modules.get("gevent")
    runs_us = hasattr(gevent, "Greenlet") and isinstance(gevent.getcurrent(), gevent.Greenlet)
    return gevent if runs_us else None
