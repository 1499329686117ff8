"""Who keeps a block while it is on its way.

The sender may end before its message is read, so it hands the block over to the keeper: an
attachment of the process that entered the transport. Owned blocks are never dropped or saved, and
go with their owner. One that is left in a pipe that nobody can read any more is removed.
"""

from __future__ import annotations

import contextlib
import multiprocessing.process
import os
import secrets
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import TYPE_CHECKING, Any, TypeAlias

from spillway import _native
from spillway._client.connecting import connect_once
from spillway._codec import RAW
from spillway._errors import Error, NoStoreError, NotFoundError, TimedOutError
from spillway._transport.open_pipes import OpenPipes

if TYPE_CHECKING:
    from spillway._native import _Keeper
    from spillway._store import Store

# A block's name; or a voucher's, with the start and size of what it is for; or the bare bytes.
Parcel: TypeAlias = str | tuple[str, int, int] | bytes

# In one group a new block never pushes out an older one, which is read sooner.
_GROUP = "transport"
_VOUCHER = ".voucher"
_OWNED = (None, _GROUP, True, False, False, None)
_OWNED_AND_IN_THE_POOL = (None, _GROUP, True, False, True, None)
# After a timeout the store is left alone for so many times as long.
_REST = 10
_SLOTS_OF_A_PARENT = 2

_known: weakref.WeakValueDictionary[str, Job] = weakref.WeakValueDictionary()
_kept_here: dict[str, Job] = {}  # By the store's id.
# Recursive, as any allocation may collect a connection, which removes orphans.
_lock = threading.RLock()


class Job:
    def __init__(self, token: str, store: str, timeout: float, keeper: _Keeper) -> None:
        self.store = store
        self.is_over = False
        self._token, self._timeout, self._keeper = token, timeout, keeper
        self._attached: _native.Client | None = None
        self._keeping: _native.Client | None = None
        self._pipes: OpenPipes | None = None
        self._users = 0
        self._rests_until = 0.0
        _known[token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _job_called, (self._token, self.store, self._timeout, self._keeper)

    @staticmethod
    @contextlib.contextmanager
    def of(store: Store) -> Iterator[Job]:
        """This process's job in that store. It lasts beyond the `with` for as long as its pipes."""
        store._client.contains(_GROUP)  # Raises if the handle is closed, or the store stopped.
        with _lock:
            job = _kept_here.get(store.id)
            if job is None or job._client().stopped():
                job = Job._begin(store)
            else:
                job._users += 1
        try:
            yield job
        finally:
            with _lock:
                job._users -= 1
            job.remove_orphans()

    @staticmethod
    def _begin(store: Store) -> Job:
        for other in list(_kept_here.values()):
            other.remove_orphans()  # A stopped store's memory lasts for as long as it is attached.
        keeping = _native.attach(store.name, store._timeout)
        job = Job(secrets.token_hex(4), store.name, store._timeout, keeping.become_keeper())
        job._users, job._attached, job._keeping = 1, store._client, keeping
        _kept_here[store.id] = job
        if hasattr(store, "_coordinator"):  # The store itself ends with this handle.
            store._on_close.append(weakref.finalize(store, job._end))
        return job

    def _end(self) -> None:
        with _lock:
            self.is_over = True
            self._attached = self._keeping = self._pipes = None
            for store in [store for store, job in _kept_here.items() if job is self]:
                del _kept_here[store]

    def _client(self) -> _native.Client:
        return self._attached or connect_once(self.store, self._timeout)

    def watch(self, reading_end: int) -> str:
        """Returns the label under which blocks are to be sent into that pipe."""
        with _lock:
            if self._pipes is None:
                self._pipes = OpenPipes()
            return self._pipes.watch(reading_end)

    def pack(self, pieces: Sequence[Any], pipe: str) -> Parcel:
        """Copies nothing if the pieces are one that is in the store already."""
        with self._if_it_serves():
            client, name = self._sender(), self._new_name(pipe)
            if len(pieces) == 1:
                start = client.hand_over_view(name + _VOUCHER, pieces[0], self._keeper)
                if start is not None:
                    return name + _VOUCHER, start, len(pieces[0])
            client.put(name, (RAW, False, list(pieces)), _OWNED)
            try:
                client.hand_over(name, self._keeper)
            except BaseException:
                client.remove(name)
                raise
            return name
        return b"".join(pieces)

    def unpack(self, parcel: Parcel) -> memoryview:
        """Read-only. Its block has no name any more, and goes with the last view of it."""
        if isinstance(parcel, bytes):
            return memoryview(parcel)
        if isinstance(parcel, tuple):
            return self._client().take_view(*parcel, self._keeper)
        view: memoryview = self._client().pop(parcel, 0, False, lambda _, block: block[1])
        return view

    def fill(self, size: int, write: Callable[[memoryview], object]) -> memoryview | None:
        """Writable memory that can be sent without a copy, or None if the pool has no room.

        `write` gives it all its contents in place, and must keep nothing that refers to its buffer.
        """
        with self._if_it_serves():
            client, name = self._sender(), self._new_name("unsent")
            block = client.fill(name, size, _OWNED_AND_IN_THE_POOL, write)
            client.remove(name)
            return _native.writable(block)
        return None

    def has(self, data: Any) -> bool:
        """Whether a buffer would be sent without a copy."""
        with self._if_it_serves():
            return self._sender().is_in_block(data)
        return False

    def _new_name(self, pipe: str) -> str:
        return f"{_GROUP}/{self._token}/{pipe}/{secrets.token_hex(8)}"

    def _sender(self) -> _native.Client:
        if self.is_over or time.monotonic() < self._rests_until:
            raise Error("the store is not to be used now")
        client = self._client()
        # A receiver that could not attach would lose its value, so some slots must be left.
        taken, slots = client.worker_slots()
        if max(taken, len(_children()) + _SLOTS_OF_A_PARENT) >= slots - slots // 8:
            raise Error("the store has too few worker slots")
        return client

    @contextlib.contextmanager
    def _if_it_serves(self) -> Iterator[None]:
        """A sender has the ordinary way left, and the store has counted the failure."""
        try:
            yield
        except NoStoreError:
            self._end()
        except TimedOutError:
            self._rests_until = time.monotonic() + _REST * self._timeout
        except Error:
            pass

    def remove_orphans(self) -> None:
        """Removes what was left in this process's pipes, and ends a job that is out of use."""
        if sys.is_finalizing():
            return
        with _lock, self._if_it_serves():
            if (pipes := self._pipes) is not None:
                self._remove_orphans(pipes)
            if self._keeping is not None and (self._keeping.stopped() or self._is_out_of_use()):
                self._end()

    def _remove_orphans(self, pipes: OpenPipes) -> None:
        # The names first, as a pipe is watched before anything is sent into it.
        client = self._client()
        names = client.names_kept(self._keeper)
        if not names or (still_open := pipes.labels()) is None:
            return
        for name in names:
            pipe = name.split("/")[2]
            if pipes.watches(pipe) and pipe not in still_open:
                with contextlib.suppress(NotFoundError):
                    if name.endswith(_VOUCHER):
                        client.take_view(name, 0, 0, self._keeper)
                    else:
                        client.remove(name)

    def _is_out_of_use(self) -> bool:
        if self._users or _children():  # They may have pipes of their own.
            return False
        return self._pipes is None or self._pipes.labels() == set()


def _children() -> Sized:
    """Unlike `active_children`, this reaps none, which could race another thread's `join`."""
    children: Sized = vars(multiprocessing.process)["_children"]
    return children


def _job_called(token: str, store: str, timeout: float, keeper: _Keeper) -> Job:
    return _known.get(token) or Job(token, store, timeout, keeper)


def _forget_the_parent_s() -> None:
    global _lock
    _lock = threading.RLock()
    _kept_here.clear()
    for job in list(_known.values()):
        job._keeping = job._pipes = None


os.register_at_fork(after_in_child=_forget_the_parent_s)
