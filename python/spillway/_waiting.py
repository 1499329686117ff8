"""Waits that hold up neither an event loop nor gevent: one thread sleeps for all who wait."""

from __future__ import annotations

import _thread
import contextlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from spillway import _native, _turns
from spillway._errors import NotFoundError, TimedOutError

if TYPE_CHECKING:
    from spillway._client.raw_store import RawStore

_Result = TypeVar("_Result")

_LONGEST_TIMER = 24 * 3600.0

_waiters = itertools.count()


class Deadline:
    def __init__(self, wait: float) -> None:
        self._wait = wait
        self._end = time.monotonic() + _native.seconds(wait, "wait")

    def left(self) -> float:
        """For one timer."""
        return min(max(self._end - time.monotonic(), 0), _LONGEST_TIMER)

    def timed_out(self, what: str) -> TimedOutError:
        return TimedOutError(f"timed out after {self._wait} s waiting for {what}")


class Watcher:
    """Its thread runs only while somebody waits."""

    def __init__(self, client: _native.Client) -> None:
        self._client = client
        self._process: int | None = os.getpid()
        self._watch = client.watch()
        self._wakers: dict[int, Callable[[], object]] = {}

    @staticmethod
    def of(store: RawStore) -> Watcher:
        client, watcher = store._client, store._watcher
        if watcher is None or watcher._client is not client or watcher._process != os.getpid():
            watcher = store._watcher = Watcher(client)
        return watcher

    @contextlib.contextmanager
    def calling(self, wake: Callable[[], object], name: str, or_unclaimed: bool) -> Iterator[None]:
        """`wake` runs on that thread, once the block is sealed or, if asked, nobody writes it."""
        waiter = next(_waiters)
        self._wakers[waiter] = wake
        try:
            self._add(name, or_unclaimed, waiter)
            yield
        finally:
            del self._wakers[waiter]
            if self._process == os.getpid():
                self._watch.remove(name, or_unclaimed, waiter)

    def _add(self, name: str, or_unclaimed: bool, waiter: int) -> None:
        try:
            if self._watch.add(name, or_unclaimed, waiter):
                _real_thread_starter()(self._serve, ())
        except BaseException:
            self._process = None  # It may have no thread, so later waits get another watcher.
            raise

    def _serve(self) -> None:
        while waiters := self._watch.next():
            for wake in filter(None, map(self._wakers.get, waiters)):
                # Its loop may have been closed, which is no reason to desert the others.
                with contextlib.suppress(Exception):
                    wake()


def _real_thread_starter() -> Any:
    if monkey := sys.modules.get("gevent.monkey"):
        return monkey.get_original("_thread", "start_new_thread")
    return _thread.start_new_thread


def yield_until(store: RawStore, name: str, deadline: Deadline, or_unclaimed: bool = False) -> bool:
    """Lets other greenlets run until it is time to look again. False if no time was left."""
    import gevent.event

    if not (left := deadline.left()):
        return False
    event, loop = gevent.event.Event(), gevent.get_hub().loop
    with Watcher.of(store).calling(
        lambda: loop.run_callback_threadsafe(event.set), name, or_unclaimed
    ):
        event.wait(left)
    return True


def call_waiting(
    store: RawStore, call: Callable[..., _Result], name: str, wait: float, *rest: object
) -> _Result:
    """`call(name, wait, *rest)`, whose wait lets other greenlets run."""
    if not _turns.is_under_gevent():
        return call(name, wait, *rest)
    deadline = Deadline(wait)
    while True:
        with contextlib.suppress(NotFoundError):
            return call(name, 0, *rest)
        if not yield_until(store, name, deadline):
            raise deadline.timed_out(f"block {name!r}")


def wait_left_after(store: RawStore, names: tuple[str, ...], wait: float) -> float:
    """Under gevent it waits for these blocks, and leaves the least that makes a miss time out."""
    if not _turns.is_under_gevent():
        return wait
    deadline = Deadline(wait)
    for name in names:
        while not store._client.contains(name) and yield_until(store, name, deadline):
            pass
    return min(wait, 0.001)
