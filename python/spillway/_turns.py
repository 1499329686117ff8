"""Whether a caller can wait for another's computation without holding up one of its own thread.

Greenlets and coroutines take turns on a thread. A wait that blocks it also stops their
computations, which the awaited one may be, or may need.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from spillway._recursion import own_frames_uncounted

# The thread of each computation, by a key of its own. gevent leaves native ids alone.
_under_way: dict[object, int] = {}
# The name of each that the running code is inside of. Each greenlet and task has its own context.
_enclosing: ContextVar[tuple[tuple[object, str], ...]] = ContextVar("enclosing", default=())


@contextlib.contextmanager
def computing(name: str) -> Iterator[None]:
    key = object()
    token = _enclosing.set((*_enclosing.get(), (key, name)))
    try:
        _under_way[key] = threading.get_native_id()
        with own_frames_uncounted(len(_enclosing.get())):
            yield
    finally:
        _under_way.pop(key, None)
        _enclosing.reset(token)


def may_block(name: str) -> bool:
    if is_inside(name) or is_under_gevent():
        return False
    others = _under_way.copy()
    for key, _ in _enclosing.get():
        others.pop(key, None)
    return threading.get_native_id() not in others.values()


def is_inside(name: str) -> bool:
    """A task can outlive the computation whose context it copied."""
    return any(name == enclosing and key in _under_way for key, enclosing in _enclosing.get())


def is_under_gevent() -> bool:
    gevent: Any = sys.modules.get("gevent")
    return hasattr(gevent, "Greenlet") and isinstance(gevent.getcurrent(), gevent.Greenlet)
