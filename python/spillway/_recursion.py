"""Lets a cached function recurse about as deeply as a plain one."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

_OWN_FRAMES = 10  # At most, between one call of a memoized function and the next.
# Few leave the limit alone. It must stop rising, as each also takes some of the native stack.
_UNCOUNTED_NESTINGS = range(10, 500)

_unpaid = 0


@contextlib.contextmanager
def own_frames_uncounted(nesting: int) -> Iterator[None]:
    """`nesting` is how many computations enclose this one."""
    global _unpaid
    if nesting not in _UNCOUNTED_NESTINGS:
        yield
        return
    sys.setrecursionlimit(sys.getrecursionlimit() + _OWN_FRAMES)
    try:
        yield
    finally:
        owed, _unpaid = _unpaid + _OWN_FRAMES, 0
        try:
            sys.setrecursionlimit(sys.getrecursionlimit() - owed)
        except RecursionError:  # The stack is still deeper than that.
            _unpaid += owed
