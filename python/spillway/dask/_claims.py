"""Who keeps a result's block alive, and how that passes from one worker to another.

Results are owned blocks, so a killed worker leaks nothing. A `Claim` is a process's ownership of
one. It is also what travels to a worker on the same store: the sender's message holds the sender's
claim until the receiver replies, and the receiver makes its own while it deserializes, before that.
"""

from __future__ import annotations

import contextlib
import os
import threading
import uuid
import weakref
from collections import Counter, deque
from typing import Any

from distributed.protocol.serialize import register_serialization_family

import spillway
from spillway._codec import Encoded

FAMILY = "spillway"


class Claim:
    """The block exists for as long as this object does, in memory or on disk."""

    def __init__(self, owner: Owner, name: str, size: int) -> None:
        self.owner = owner
        self.name = name
        self.size = size

    def __sizeof__(self) -> int:
        return self.size  # Dask takes this for the size of a replica.

    def __del__(self) -> None:
        self.owner.release(self.name)


class Owner:
    """Counts a process's claims on one store's blocks, which the store itself does not."""

    def __init__(self, store: spillway.Store) -> None:
        self.store = store
        self._counts: Counter[str] = Counter()
        self._released: deque[str] = deque()
        self._lock = threading.Lock()

    def put(self, encoded: Encoded) -> Claim:
        # Not the key: a task that runs twice may give two different results.
        name = f"dask/{uuid.uuid4().hex}"
        self.store._client.put(name, encoded, (None, None, True, False, False, None))
        return self.claim(name, self.store.info(name).size)

    def claim(self, name: str, size: int) -> Claim:
        try:
            with self._lock:
                self.store.own(name)
                self._counts[name] += 1
                return Claim(self, name, size)
        finally:
            self._settle()

    def release(self, name: str) -> None:
        """A collection can call this inside `claim`, so it never waits for the lock."""
        self._released.append(name)
        self._settle()

    def _settle(self) -> None:
        while self._released and self._lock.acquire(blocking=False):
            try:
                while self._released:
                    self._drop(self._released.popleft())
            finally:
                self._lock.release()

    def _drop(self, name: str) -> None:
        self._counts[name] -= 1
        if self._counts[name] == 0:
            del self._counts[name]
            with contextlib.suppress(spillway.NotFoundError, spillway.NoStoreError):
                self.store.disown(name)


_owners: weakref.WeakValueDictionary[str, Owner] = weakref.WeakValueDictionary()
# A child owns nothing, and a thread that it lacks may hold an owner's lock.
os.register_at_fork(after_in_child=_owners.clear)


def owner_of(store: str | None) -> Owner:
    """Workers in one process share an owner: a deserializer cannot tell which it works for."""
    attached = spillway.attach(store)
    return _owners.setdefault(attached.id, Owner(attached))


def _dumps(value: object) -> tuple[dict[str, Any], list[bytes]]:
    if type(value) is not Claim:
        raise NotImplementedError  # Dask goes on to its own families.
    return {"store": value.owner.store.id, "name": value.name, "size": value.size}, []


def _loads(header: dict[str, Any], frames: list[bytes]) -> Claim:
    try:
        return _owners[header["store"]].claim(header["name"], header["size"])
    except spillway.Error as error:
        # Above all, the sender died and took the block along. Dask answers an OSError by looking
        # for another replica or computing the key again, and any other by failing the task.
        raise ConnectionError(f"cannot claim a result from another worker: {error}") from error


register_serialization_family(FAMILY, _dumps, _loads)
