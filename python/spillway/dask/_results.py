"""The mapping in which a worker keeps its results."""

from __future__ import annotations

import contextlib
import itertools
import logging
import pickle
from collections.abc import Iterable, Iterator, MutableMapping
from contextvars import ContextVar
from functools import partial
from typing import Any

from dask.typing import Key

import spillway
from spillway import _codec, _native
from spillway.dask import _fidelity
from spillway.dask._claims import Claim, Owner

# Below this a block saves less than it costs.
SMALLEST_SHARED = 32 * 1024

logger = logging.getLogger("spillway.dask")

# Dask reads the mapping the same way for a task and for a peer on the same store. This tells which.
wants_claims: ContextVar[bool] = ContextVar("wants_claims", default=False)

# After any other error, the same read may yet succeed.
_LOSSES = (spillway.NotFoundError, spillway.CorruptError, spillway.IoError, spillway.NoStoreError)


class UnreadableError(Exception):
    """The store did not give a result back."""


class Results(MutableMapping[Key, object]):
    """Keeps in the store whatever it can, and the rest in `local`, as a stock worker would."""

    def __init__(self, owner: Owner, local: MutableMapping[Key, object] | None = None) -> None:
        self._owner = owner
        self._claims: dict[Key, Claim] = {}
        self._local = {} if local is None else local
        self._refused = False
        # Keys whose blocks have proved to be gone, until they are deleted or set again.
        self.lost: set[Key] = set()

    def __setitem__(self, key: Key, value: object) -> None:
        placed = value if type(value) is Claim else self._place(value)
        if key in self:
            del self[key]
        if type(placed) is Claim:
            self._claims[key] = placed
        else:
            self._local[key] = placed

    def __getitem__(self, key: Key) -> object:
        claim = self._claims.get(key)
        if claim is None:
            return self._local[key]
        try:
            if wants_claims.get():
                self._owner.store.info(claim.name)  # Or the peer would ask for ever.
                return claim
            return self._owner.store.get(claim.name, writable=True)
        except spillway.Error as error:
            if isinstance(error, _LOSSES):
                self.lost.add(key)
                # Or another worker with a claim on it would hand the same block straight back.
                with contextlib.suppress(spillway.Error):
                    self._owner.store.remove(claim.name)
            raise UnreadableError(f"cannot read result {key!r}: {error}") from error

    def __delitem__(self, key: Key) -> None:
        self.lost.discard(key)
        if self._claims.pop(key, None) is None:
            del self._local[key]

    def __contains__(self, key: object) -> bool:
        return key in self._claims or key in self._local

    def __iter__(self) -> Iterator[Key]:
        return itertools.chain(self._claims, self._local)

    def __len__(self) -> int:
        return len(self._claims) + len(self._local)

    def __getattr__(self, name: str) -> Any:
        """Dask looks for these to spill a worker's own memory, and to report on that."""
        if name in ("fast", "evict", "spilled_total"):
            return getattr(self._local, name)
        raise AttributeError(name)

    def prefetch(self, keys: Iterable[Key]) -> None:
        """Starts to read those that are spilled. The lookup will report any error."""
        if names := [self._claims[key].name for key in keys if key in self._claims]:
            with contextlib.suppress(spillway.Error):
                self._owner.store.prefetch(names)

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def _place(self, value: object) -> object:
        """Returns a claim, or the value to keep locally."""
        try:
            findings = _fidelity.Findings()
            findings.examine(value)
            encoded = tag, _, parts = _codec.encode(value, partial(_fidelity.Pickler, findings))
            if sum(memoryview(part).nbytes for part in parts) < SMALLEST_SHARED:
                is_worth_a_copy = findings.borrows and not findings.has_identity
                return _own_copy(value, encoded) if is_worth_a_copy else value
            if tag == _codec.PICKLE:
                pickle.loads(parts[0], buffers=parts[1:])  # Some pickle but do not come back.
        except Exception:
            logger.debug("Keeping a %s in the worker", type(value), exc_info=True)
            return value
        return self._share(encoded, value)

    def _share(self, encoded: _codec.Encoded, value: object) -> object:
        try:
            claim = self._owner.put(encoded)
        except spillway.Error as error:
            if not self._refused:
                logger.warning("Keeping results in the worker until the store has room: %s", error)
            self._refused = True
            return value
        self._refused = False
        return claim


def _own_copy(value: object, encoded: _codec.Encoded) -> object:
    """A few rows cut from an input would otherwise pin that input's whole block."""
    tag, _, parts = encoded
    if tag != _codec.PICKLE:
        return _codec.decode("", tag, memoryview(b"".join(parts)), copy=True)
    if len(parts) == 1:
        return value
    return pickle.loads(parts[0], buffers=map(_native.private_copy, parts[1:]))
