"""Tells what a function has done to its own variables from what others have done to them.

Its own changes, such as to a count of its calls, must cause no miss. So a digest that it has
brought about stands for the one before, until someone else changes the variable.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from spillway._fingerprint import Walk

_MOST_REMEMBERED = 4096


class Start:
    """How things stood when a computation began."""

    def __init__(self, walk: Walk, effective: list[bytes], takes_turns: bool) -> None:
        """`takes_turns` says that other coroutines may run on its thread meanwhile."""
        self._takes_turns = takes_turns
        rows = zip(walk.values, walk.variable_digests, effective, strict=True)
        self.variables = dict(zip(_keys_of(walk), rows, strict=True))
        self.process = os.getpid()
        self._thread = threading.get_native_id()
        self._other_threads = _running_times(self._thread)

    def has_run_alone(self) -> bool:
        greenlet: Any = sys.modules.get("greenlet")
        if self._takes_turns or (
            hasattr(greenlet, "getcurrent") and greenlet.getcurrent().parent is not None
        ):
            return False
        now = _running_times(self._thread)
        return threading.get_native_id() == self._thread and all(
            now.get(thread) == before for thread, before in self._other_threads.items()
        )


def _keys_of(walk: Walk) -> Iterator[object]:
    """A walk may reach a variable twice, and its digest then differs."""
    return enumerate(variable.key for variable in walk.variables)


def _running_times(but: int) -> dict[int, int]:
    times = {}
    for thread in {thread.native_id for thread in threading.enumerate()} - {but}:
        if thread is not None:
            # Linux's clock for that thread. pthread_getcpuclockid() may crash if it has just ended.
            with contextlib.suppress(OSError):
                times[thread] = time.clock_gettime_ns(~thread << 3 | 6)
    return times


class OwnChanges:
    def __init__(self) -> None:
        # By variable and digest. Not just the latest, as threads get here in any order.
        self._stands_for: OrderedDict[tuple[object, bytes], bytes] = OrderedDict()
        self.under_way: list[Start] = []

    def effective(self, walk: Walk, earlier: list[Start]) -> list[bytes]:
        """The digests of the walk's variables, as if the function had not changed them.

        `earlier` has the first of `under_way`, if any, from before the walk.
        """
        # It may have called itself, or run on another thread.
        for start in earlier or self.under_way[:1]:
            if start.process == os.getpid():
                self.adopt(start, walk)
        if not self._stands_for:
            return walk.variable_digests
        rows = zip(_keys_of(walk), walk.variable_digests, strict=True)
        return [self._stands_for.get(row, row[1]) for row in rows]

    def adopt(self, start: Start, walk: Walk) -> str | None:
        """Takes in the changes since `start`. Returns a variable that another may have changed."""
        foreign = None
        rows = zip(_keys_of(walk), walk.variables, walk.values, walk.variable_digests, strict=True)
        for key, variable, value, now in rows:
            if (before := start.variables.get(key)) is None or before[1] == now:
                continue
            is_visible = variable.is_changed if value is before[0] else variable.is_assigned
            if is_visible or start.has_run_alone():
                self._stands_for[key, now] = before[2]
                if len(self._stands_for) > _MOST_REMEMBERED:
                    self._stands_for.popitem(last=False)
            else:
                foreign = variable.name
        return foreign
