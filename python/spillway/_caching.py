"""Computes a value once for all processes, and never loses it for want of a place to keep it."""

from __future__ import annotations

import contextlib
import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from spillway import _native, _turns
from spillway._codec import Encoded, encode
from spillway._errors import (
    AlreadyExistsError,
    Error,
    IoError,
    NoMemoryError,
    NoSpaceError,
    NoStoreError,
    TimedOutError,
)
from spillway._libraries import is_a
from spillway._pickling import Pickler

if TYPE_CHECKING:
    from spillway._native import _Decode, _Options
    from spillway._raw_store import RawStore

_NOTHING: Any = object()
_LONGEST_PAUSE = 0.05


class NotKeptError(Exception):
    """From a computation whose value is right for this caller alone."""

    def __init__(self, reason: str, value: Any = _NOTHING) -> None:
        super().__init__(reason)
        self.value = value


class StaleError(Exception):
    """From a decoder, for a stored value that is to be computed again."""


def warn(message: str) -> None:
    """Names the user's line, however deep in this package the call is."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("spillway."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def warn_unstored(name: str, reason: Exception) -> None:
    warn(f"{name!r} was computed but could not be stored: {reason}")


def warn_if_unsaved(store: RawStore) -> None:
    """A persistent store saves a put later, so only a later call can tell of a failure."""
    if isinstance(client := store._attached, _native.Client) and (error := client.save_error()):
        warn(f"store {store.name} cannot save its blocks, and a restart would lose some: {error}")


def fails_again(step: Callable[..., object], *arguments: object) -> bool:
    """Tells a value's own fault from what a signal handler raised, which may be of any class."""
    try:
        step(*arguments)
    except Exception:
        return True
    return False


class _FaithfulPickler(Pickler):
    """Refuses what a copy cannot stand for."""

    def __init__(self, originals: Sequence[object], *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._originals = {*map(id, originals)}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is object:
            raise NotKeptError("it holds an object() that only itself is equal to")
        if is_a(value, "torch", "Tensor") and (
            value.grad_fn is not None or id(value) in self._originals
        ):
            raise NotKeptError("gradients would not pass through a copy; detach() the tensor")
        return super().reducer_override(value)


class _Computation:
    def __init__(self, name: str, compute: Callable[[], Any], originals: Sequence[object]) -> None:
        self._name, self._compute, self._originals = name, compute, originals
        self.began = self.does_not_pickle = False
        self.value = _NOTHING

    def run(self) -> Any:
        self.began = True
        try:
            self.value = _turns.run(self._name, self._compute)
        except NotKeptError as error:
            self.value = error.value
            raise
        return self.value

    def run_unstored(self) -> Any:
        with contextlib.suppress(NotKeptError):
            self.run()
        return self.value

    def run_and_encode(self) -> Encoded:
        new_pickler = partial(_FaithfulPickler, self._originals)
        self.run()
        try:
            return encode(self.value, new_pickler)
        except Exception:
            self.does_not_pickle = fails_again(encode, self.value, new_pickler)
            raise

    def may_block(self) -> bool:
        return _turns.may_block(self._name)


def get_or_compute(
    store: RawStore,
    name: str,
    compute: Callable[[], Any],
    options: _Options,
    wait: float,
    decode: _Decode,
    unstored: Callable[[str, Exception], None] = warn_unstored,
    originals: Sequence[object] = (),
) -> Any:
    """Tells `unstored` why, if it returns a value that is not in the store.

    A value that holds one of the tensors in `originals` is not stored.
    """
    computation = _Computation(name, compute, originals)
    try:
        block = _get_block(store._client, name, computation, options, wait)
    except Exception as error:
        shared_only = options[4]
        if shared_only and isinstance(error, NoMemoryError):
            raise
        # Taking the name needs a store, a row, and perhaps a spill to free one.
        if not computation.began and (
            isinstance(error, NoMemoryError | NoSpaceError | IoError | NoStoreError)
            or (isinstance(error, TimedOutError) and wait == math.inf)
        ):
            computation.run_unstored()
        is_ours = computation.does_not_pickle or isinstance(error, Error | NotKeptError)
        if computation.value is _NOTHING or not is_ours:
            raise
        if not isinstance(error, AlreadyExistsError):  # Its name was removed on purpose.
            unstored(name, error)
        return computation.value
    if block is None:
        return computation.run_unstored()
    warn_if_unsaved(store)
    try:
        return decode(name, block)
    except Exception as error:
        if computation.value is _NOTHING or not fails_again(decode, name, block):
            raise
        with contextlib.suppress(Error):
            store.remove(name)  # Or every later call would fail on it.
        if not isinstance(error, StaleError) or error.args:
            unstored(name, error)
        return computation.value


def _get_block(
    client: _native.Client, name: str, computation: _Computation, options: _Options, wait: float
) -> tuple[int, memoryview] | None:
    """None if another is computing it, and the caller has no way to wait."""
    produce, may_block = computation.run_and_encode, computation.may_block
    block = client.get_or_compute(name, produce, options, wait, may_block)
    if block is None and (sleep := _turns.way_to_pause(name)):
        start = time.monotonic()
        while block is None:
            if (waited := time.monotonic() - start) >= wait:
                raise TimedOutError(
                    f"timed out after {wait} s waiting for another to compute {name!r}"
                )
            sleep(min(0.001 + waited / 4, _LONGEST_PAUSE))
            block = client.get_or_compute(name, produce, options, wait, may_block)
    return block


def get_or_recompute(
    store: RawStore,
    name: str,
    compute: Callable[[], Any],
    options: _Options,
    decode: _Decode,
    is_current: Callable[[Any], bool],
    unstored: Callable[[str, Exception], None],
    originals: Sequence[object] = (),
) -> Any:
    """For a name that only a cache uses: a value that is out of date or does not load gives way."""

    def decode_unless_stale(name: str, block: tuple[int, memoryview]) -> Any:
        try:
            value = decode(name, block)
        except (Error, MemoryError):
            raise
        except Exception as error:
            if not fails_again(decode, name, block):
                raise
            raise StaleError(error) from error
        if not is_current(value):
            raise StaleError
        return value

    def require_stale(name: str, block: tuple[int, memoryview]) -> None:
        with contextlib.suppress(StaleError):
            decode_unless_stale(name, block)
            raise AlreadyExistsError

    for _ in range(2):
        try:
            return get_or_compute(
                store, name, compute, options, math.inf, decode_unless_stale, unstored, originals
            )
        except StaleError as error:
            if error.args:
                warn(f"the stored value of {name!r} no longer loads: {error}")
        with contextlib.suppress(Error):  # Unlike remove(), this spares a newer one.
            store._client.pop(name, 0, False, require_stale)
    return _Computation(name, compute, ()).run_unstored()  # Others see other files there.
