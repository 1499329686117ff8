"""The mapping in which a worker keeps its results."""

from __future__ import annotations

import enum
import logging
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from contextvars import ContextVar
from typing import Any, ClassVar

import cloudpickle
from dask.typing import Key

import spillway
from spillway import _codec
from spillway.dask._claims import Claim, Owner

# Below this a block saves less than it costs.
SMALLEST_SHARED = 32 * 1024

logger = logging.getLogger("spillway.dask")


class Form(enum.Enum):
    """What a lookup of a shared result returns."""

    VIEW = enum.auto()
    CLAIM = enum.auto()
    COPY = enum.auto()


# Dask reads the mapping the same way for a task and for each kind of peer, so this tells which.
wanted_form: ContextVar[Form] = ContextVar("wanted_form", default=Form.VIEW)


class Results(MutableMapping[Key, object]):
    """Keeps in the store whatever it can, and the rest in the process. It never drops a value."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._values: dict[Key, object] = {}
        self._refused = False

    def __setitem__(self, key: Key, value: object) -> None:
        self._values[key] = value if type(value) is Claim else self._place(value)

    def __getitem__(self, key: Key) -> object:
        value = self._values[key]
        form = wanted_form.get()
        if type(value) is not Claim or form is Form.CLAIM:
            return value
        return self._owner.store.get(value.name, copy=form is Form.COPY)

    def __delitem__(self, key: Key) -> None:
        del self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[Key]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def clear(self) -> None:
        self._values.clear()

    def _place(self, value: object) -> object:
        """Returns a claim, or the value to keep locally."""
        if _stays_local(value):
            return value
        try:
            encoded = tag, _, parts = _codec.encode(value, _new_pickler)
            if sum(memoryview(part).nbytes for part in parts) < SMALLEST_SHARED:
                return _own_copy(value, encoded)
            if tag == _codec.PICKLE:
                _codec.unpickle(parts, copy=False)  # Some values pickle but do not come back.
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
    return _codec.unpickle(parts, copy=True) if len(parts) > 1 else value


def _stays_local(value: Any) -> bool:
    """A memoryview would come back as bytes, and a broadcast array at its full size."""
    if type(value) is memoryview:
        return True
    return type(value) in _codec.reducers() and any(
        step == 0 and length > 1 for step, length in zip(value.strides, value.shape, strict=True)
    )


def _new_pickler(stream: Any, protocol: int, *, buffer_callback: Any) -> Any:
    _Pickler.dispatch_table.maps[0] = _codec.reducers()
    return _Pickler(stream, protocol, buffer_callback=buffer_callback)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Results may be of classes that were defined in the client's script."""

    dispatch_table: ClassVar[Any] = ChainMap({}, cloudpickle.Pickler.dispatch_table)
