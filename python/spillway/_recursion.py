"""Lets a cached function recurse about as deeply as a plain one."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

_OWN_FRAMES = 10  # Between one call of a memoized function and the next.
_SHALLOW = 10

_unpaid = 0


@contextlib.contextmanager
def own_frames_uncounted(nesting: int) -> Iterator[None]:
    """`nesting` is how many computations enclose this one. Few leave the limit alone."""
    global _unpaid
    if nesting < _SHALLOW:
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
