"""Computes a value once for all processes, and never loses it for want of a place to keep it."""

from __future__ import annotations

import contextlib
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from spillway import _native, _turns, _waiting
from spillway._codec import Encoded, encode
from spillway._errors import (
    NOTHING,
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
    from spillway._client.raw_store import RawStore
    from spillway._native import _Block, _Decode, _Options

TRIES = 2  # To replace a stale value. After that, others see other files under its name.


class NotKeptError(Exception):
    """From a computation whose value is right for this caller alone."""

    def __init__(self, reason: str, value: Any = NOTHING) -> None:
        super().__init__(reason)
        self.value = value


class StaleError(Exception):
    """From a decoder, for a stored value that is to be computed again."""

    def warn(self, name: str) -> None:
        if self.args:
            warn(f"the stored value of {name!r} no longer loads: {self}")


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


class Computation:
    """One caller's computation, and what becomes of its value. It runs in a `with`."""

    def __init__(
        self,
        name: str,
        compute: Callable[[], Any],
        originals: Sequence[object],
        unstored: Callable[[str, Exception], None],
    ) -> None:
        self.name, self.compute = name, compute
        self._originals, self._unstored = originals, unstored
        self._began = self._does_not_pickle = False
        self.value = NOTHING

    def __enter__(self) -> None:
        self._began = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, NotKeptError):
            self.value = error.value

    def run(self) -> None:
        with self, _turns.computing(self.name):
            self.value = self.compute()

    def run_unstored(self) -> Any:
        with contextlib.suppress(NotKeptError):
            self.run()
        return self.value

    def run_and_encode(self) -> Encoded:
        self.run()
        return self.encode()

    def encode(self) -> Encoded:
        new_pickler = partial(_FaithfulPickler, self._originals)
        try:
            return encode(self.value, new_pickler)
        except Exception:
            self._does_not_pickle = fails_again(encode, self.value, new_pickler)
            raise

    def may_block(self) -> bool:
        return _turns.may_block(self.name)

    def is_due_after(self, error: Exception, options: _Options, wait: float) -> bool:
        """Taking the name needs a store, a row, and perhaps a spill to free one."""
        return not (self._began or _is_asked_for(error, options)) and (
            isinstance(error, NoMemoryError | NoSpaceError | IoError | NoStoreError)
            or (isinstance(error, TimedOutError) and wait == math.inf)
        )

    def outlives(self, error: Exception, options: _Options) -> bool:
        """Whether the value is to be returned all the same, in which case it tells why."""
        is_ours = self._does_not_pickle or isinstance(error, Error | NotKeptError)
        if self.value is NOTHING or not is_ours or _is_asked_for(error, options):
            return False
        if not isinstance(error, AlreadyExistsError):  # Its name was removed on purpose.
            self._unstored(self.name, error)
        return True

    def load(self, store: RawStore, block: _Block, decode: _Decode) -> Any:
        warn_if_unsaved(store)
        try:
            return decode(self.name, block)
        except Exception as error:
            if self.value is NOTHING or not fails_again(decode, self.name, block):
                raise
            with contextlib.suppress(Error):
                store.remove(self.name)  # Or every later call would fail on it.
            if not isinstance(error, StaleError) or error.args:
                self._unstored(self.name, error)
            return self.value


def _is_asked_for(error: Exception, options: _Options) -> bool:
    shared_only = options[4]
    return shared_only and isinstance(error, NoMemoryError)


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
    if block := store._attached.resident_block(name, False):
        warn_if_unsaved(store)
        return decode(name, block)
    computation = Computation(name, compute, originals, unstored)
    try:
        block = _get_block(store, computation, options, wait)
    except Exception as error:
        if computation.is_due_after(error, options, wait):
            computation.run_unstored()
        if not computation.outlives(error, options):
            raise
        return computation.value
    return computation.run_unstored() if block is None else computation.load(store, block, decode)


def _get_block(
    store: RawStore, computation: Computation, options: _Options, wait: float
) -> _Block | None:
    """None if another is computing it, and the caller has no way to wait."""
    name, produce, may_block = computation.name, computation.run_and_encode, computation.may_block
    block = store._client.get_or_compute(name, produce, options, wait, may_block)
    if block is None and _turns.is_under_gevent() and not _turns.is_inside(name):
        deadline = _waiting.Deadline(wait)
        while block is None:
            if not _waiting.yield_until(store, name, deadline, or_unclaimed=True):
                raise deadline.timed_out(f"another to compute {name!r}")
            block = store._client.get_or_compute(name, produce, options, wait, may_block)
    return block


class Freshness:
    """Lets a value that is out of date, or does not load, give way."""

    def __init__(self, decode: _Decode, is_current: Callable[[Any], bool]) -> None:
        self._decode, self._is_current = decode, is_current

    def decode(self, name: str, block: _Block) -> Any:
        try:
            value = self._decode(name, block)
        except (Error, MemoryError):
            raise
        except Exception as error:
            if not fails_again(self._decode, name, block):
                raise
            raise StaleError(error) from error
        if not self._is_current(value):
            raise StaleError
        return value

    def remove_stale(self, store: RawStore, name: str) -> None:
        with contextlib.suppress(Error):  # Unlike remove(), this spares a newer one.
            store._client.pop(name, 0, False, self._require_stale)

    def _require_stale(self, name: str, block: _Block) -> None:
        with contextlib.suppress(StaleError):
            self.decode(name, block)
            raise AlreadyExistsError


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
    """For a name that only a cache uses."""
    fresh = Freshness(decode, is_current)
    for _ in range(TRIES):
        try:
            return get_or_compute(
                store, name, compute, options, math.inf, fresh.decode, unstored, originals
            )
        except StaleError as error:
            error.warn(name)
        fresh.remove_stale(store, name)
    return Computation(name, compute, (), unstored).run_unstored()
