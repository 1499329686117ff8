"""Finds the store that a name stands for, in the worker processes of a pool too."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from typing import Any

from spillway import _native
from spillway._errors import NOTHING, Error, InvalidArgumentError, NoStoreError

VARIABLE = "SPILLWAY_STORE"

# The owner's pid, a token as pids are reused, and which of that owner's temporary stores it is.
_TEMPORARY = re.compile(r"(?:.*/)?(python-(\d+)-[0-9a-f]{8}-)\d+")
_TOKEN = os.urandom(4).hex()
_numbers = itertools.count(1)

_shared_clients: dict[tuple[str, float], _native.Client] = {}


class Absent:
    """Stands in for the client while there is no store, which spares every call a check."""

    def __init__(self, name: str, store_id: str) -> None:
        self._name = name
        self._id = store_id

    def store(self) -> str:
        return self._name

    def store_id(self) -> str:
        return self._id

    def stopped(self) -> bool:
        return True

    def get_at_once(self, *_: object) -> Any:
        return NOTHING

    get_briefly = get_at_once

    def resident_block(self, *_: object) -> None:
        return None

    def put_at_once(self, *_: object) -> bool:
        return False

    def put_many(self, names: Sequence[str], *_: object) -> list[Error]:
        return [self._error() for _ in names]

    remove_many = put_many

    def get_many(self, names: Sequence[str], *_: object) -> tuple[object, dict[str, Error]]:
        return {}, {name: self._error() for name in names}

    def __getattr__(self, method: str) -> Any:
        raise self._error()

    def _error(self) -> Error:
        return NoStoreError(f"store {self._name} was stopped, and has not been served again")


class Closed(Absent):
    def stopped(self) -> bool:
        return False

    def _error(self) -> Error:
        return InvalidArgumentError(f"this handle of store {self._name!r} is closed; attach again")


def is_temporary(name: str) -> bool:
    return _TEMPORARY.fullmatch(name) is not None


def new_temporary_name() -> str:
    return f"python-{os.getpid()}-{_TOKEN}-{next(_numbers)}"


def connect(store: str | None, timeout: float) -> _native.Client:
    by_default = store is None or store == ""
    try:
        return _native.attach("" if store is None else store, timeout)
    except NoStoreError as error:
        missing = str(error)
    name = store or os.environ.get(VARIABLE, "")
    if temporary := _TEMPORARY.fullmatch(name):
        # A pool that keeps its workers, as joblib does, leaves them with an earlier variable.
        if by_default and (successor := _newest_temporary(temporary[1])):
            return _native.attach(successor, timeout)
        raise NoStoreError(
            f"store {name} was a temporary store of process {temporary[2]}, and has been closed or"
            " collected; keep the Store that temporary_store returns for as long as it is used"
        )
    import multiprocessing

    if by_default and multiprocessing.parent_process() is not None:
        missing += (
            ". If this worker was started before the store, it has not been told of it: pass it"
            " the Store, which can be pickled"
        )
    raise NoStoreError(missing)


def _newest_temporary(family: str) -> str | None:
    from pathlib import Path

    segments = Path("/dev/shm").glob(f"spillway.{os.geteuid()}.{family}*")
    endings = (segment.name.rpartition("-")[2] for segment in segments)
    newest = max((int(ending) for ending in endings if ending.isdecimal()), default=None)
    return None if newest is None else f"{family}{newest}"


def connect_once(name: str, timeout: float) -> _native.Client:
    """A pool unpickles a handle for every task, and all of them share one attachment."""
    for key, known in list(_shared_clients.items()):
        if known.stopped():
            _shared_clients.pop(key, None)
    client = _shared_clients.get((name, timeout))
    if client is None:
        client = _shared_clients[name, timeout] = connect(name, timeout)
    return client
