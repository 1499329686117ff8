"""Reads a data set's samples through a store; see `spillway.torch.CachedDataset`."""

from __future__ import annotations

import contextlib
import copy
import math
import operator
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from spillway import _caching, _codec, _native
from spillway._caching.dependencies import current_values
from spillway._dataset import versions
from spillway._dataset.identity import Outline, Reading, State, length_of, state_of_generators
from spillway._errors import Error, NoMemoryError, NoSpaceError
from spillway._fingerprint import UnhashableError, fingerprint
from spillway._fingerprint.parts import StandIn
from spillway._store import Store

_LONGEST_KEY = 32
_RANDOM = "its samples are random; move what is random to transform"
# Extra looks at a data set take this share of the time at most, and can save up this many seconds.
_SHARE_OF_LOOKS, _MOST_SAVED = 0.02, 0.5


class SampleCache(StandIn):
    def __init__(
        self,
        dataset: Any,
        store: Store,
        name: str,
        level: str | None,
        group: str | None,
        depends_on: object,
    ) -> None:
        self._store, self._name, self._level, self._group = store, name, level, group
        self._depends_on = depends_on
        self._warned: set[type | str] = set()
        self._making = 0  # While a sample is being made, changes to the data set are its own.
        self.may_begin_epoch = False  # Counting reads misses one that follows part of another.
        self._next_look = -math.inf
        self._generators_left: tuple[object, ...] = ()  # By the last sample made for this batch.
        self._outline: Outline | None = None
        self._identify(dataset)

    def __getstate__(self) -> dict[str, Any]:
        self._follow(self._dataset)
        of_this_process: dict[str, Any] = {
            "_outline": None,
            "_marker": None,
            "_checked_by": None,
            "_making": 0,
        }
        of_this_process |= {"_reading": None, "_next_look": -math.inf}
        return vars(self) | of_this_process | {"_depends_on": current_values(self._depends_on)}

    def stands_for(self) -> list[object]:
        return [current_values(self._depends_on)]

    def read(self, dataset: Any, indices: Sequence[Any], workers: int, private: bool) -> list[Any]:
        """`workers` is 0 outside a loader's. With `private`, no sample is the data set's own."""
        self._follow(dataset)
        keys = [*map(_key_of, indices)]
        first = next((key for key in keys if key is not None), None)
        if self._checked_by != os.getpid() or self._reads_until_check <= 0:
            self._check(first, workers)
        elif self.may_begin_epoch and not workers:
            self._check_if_changed(first)
        self.may_begin_epoch, self._generators_left = False, ()
        self._reads_until_check -= len(keys)
        names = [*map(self._name_of, keys)]
        found = self._get_many([name for name in names if name])
        # A repeated index is read again, so that no two places in the batch share a sample.
        samples = [
            found.pop(name)
            if name in found
            else self._fetch(name, partial(self._make, index if key is None else key), private)
            for index, key, name in zip(indices, keys, names, strict=True)
        ]
        # A loader may drop a last batch that is not full.
        if self._state is not None and not workers and self._reads_until_check < len(keys):
            with self._uncached_if_unhashable():
                self._state.end_reading()
        return samples

    def _name_of(self, key: Any) -> str | None:
        if key is None or self._prefix is None:
            return None
        text = repr(key)
        return f"{self._prefix}/{text if len(text) <= _LONGEST_KEY else fingerprint(key).hex()}"

    def _follow(self, dataset: Any) -> None:
        if self._outline is None:
            self._outline = Outline(self._dataset)
        if dataset is not self._dataset or not (self._making or self._outline.still_fits()):
            self._identify(dataset)

    def _identify(self, dataset: Any) -> None:
        self._dataset = dataset
        self._outline = Outline(dataset)
        self._checked_by: int | None = None
        self._reads_until_check = 0.0
        self._prefix: str | None = None  # None if nothing is cached.
        self._state: State | None = None
        self._reading: Reading | None = None  # The latest spot check.
        self._seeds_itself = False  # It has been seen to draw numbers, and always the same.
        with self._uncached_if_unhashable():
            # What cannot be hashed matches only itself, unless `depends_on` speaks for it.
            self._state = State(dataset, trusts_opaque=self._depends_on is not None)
            self._marker = versions.Marker(self._store, self._name, self._state.digest())
        if self._state is not None and self._state.opaque:
            self._warn(
                "opaque",
                f"holds a {self._state.opaque[0].__name__}, which cannot be hashed, so it shares no"
                " samples with other runs or ranks; give depends_on= to say what that holds",
            )

    @contextlib.contextmanager
    def _uncached_if_unhashable(self) -> Iterator[None]:
        try:
            yield
        except (UnhashableError, RecursionError) as error:
            self._stop_caching(f"it cannot be told from others: {error}")

    def _stop_caching(self, reason: str) -> None:
        self._prefix = self._state = None
        self._warn("uncached", f"is not cached, as {reason}")

    def _check(self, first_wanted: Any, workers: int) -> None:
        """Finds the data set's version, once in each process and each epoch."""
        if self._state is None or first_wanted is None:
            return
        with self._uncached_if_unhashable(), self._own_changes():
            # Once a worker has started, nobody else can change its copy.
            if not workers or self._checked_by != os.getpid():
                self._state.refresh()
            reading = Reading(self._dataset, first_wanted, self._state.generators)
            parts = self._state.digest(reading), reading.digest(), current_values(self._depends_on)
            earlier, self._prefix = self._prefix, versions.prefix_of(self._name, fingerprint(parts))
            is_new = self._prefix != earlier and not self._has_any(reading)
            if reading.is_random(thorough=is_new):
                self._stop_caching(_RANDOM)
            elif not workers:
                self._state.note_reading()
        if self._prefix is None:
            return
        self._checked_by, self._has_made_room = os.getpid(), False
        self._reads_until_check = (length_of(self._dataset) or math.inf) / max(workers, 1)
        if is_new:
            self._begin_version(self._prefix, reading)
        reading.samples.clear()
        self._reading, self._seeds_itself = reading, reading.may_draw

    def _check_if_changed(self, first_wanted: Any) -> None:
        start = time.monotonic()
        if self._state is None or first_wanted is None or start < self._next_look:
            return
        with self._uncached_if_unhashable():
            before = self._state.digest(self._reading)
            self._state.refresh()
            if self._state.digest(self._reading) != before:
                self._check(first_wanted, 0)
        paid_until = max(self._next_look, start - _MOST_SAVED / _SHARE_OF_LOOKS)
        self._next_look = paid_until + (time.monotonic() - start) / _SHARE_OF_LOOKS

    def _begin_version(self, prefix: str, reading: Reading) -> None:
        # In a group that they share, nothing else would make an old version give way.
        older_than = 0 if self._group else versions.A_DAY
        with contextlib.suppress(Error):
            versions.remove_unread(self._store, prefix, self._name, older_than)
        for index in reading.samples:
            self._fetch(self._name_of(index), partial(reading.samples.get, index), private=False)

    def _has_any(self, reading: Reading) -> bool:
        with contextlib.suppress(Error):
            return any(self._name_of(index) in self._store for index in reading.samples)
        return False

    def _get_many(self, names: list[str]) -> dict[Any, Any]:
        get_many = partial(self._store.get_many, names, writable=True)
        _caching.warn_if_unsaved(self._store)
        try:
            return get_many() if names else {}
        except Exception as error:
            if not isinstance(error, Error) and not _caching.fails_again(get_many):
                raise
            return {}  # Each is then tried alone.

    @contextlib.contextmanager
    def _own_changes(self) -> Iterator[None]:
        self._making += 1
        try:
            yield
        finally:
            if self._outline is not None:
                self._outline.update()
            self._making -= 1

    def _make(self, index: Any) -> Any:
        """Only some samples may be random, and none of those that the spot check makes."""
        with self._own_changes():
            if (state := self._state) is None:
                return self._dataset[index]
            state.expect_reading()
            if self._seeds_itself:
                return self._dataset[index]
            before = self._generators_left or state_of_generators(state.generators)
            sample = self._dataset[index]
            self._generators_left = state_of_generators(state.generators)
            if self._generators_left != before:
                reading = Reading(self._dataset, index, state.generators, ends=False)
                if reading.is_random(thorough=True):
                    self._stop_caching(_RANDOM)
                else:
                    self._seeds_itself = reading.may_draw  # Or another thread has drawn.
            return sample

    def _fetch(self, name: str | None, make: Callable[[], Any], private: bool) -> Any:
        made = []

        def make_and_keep() -> Any:
            made.append(make())
            if name is not None and self._prefix is None:
                raise _caching.NotKeptError("the data set is no longer cached", made[0])
            return made[0]

        if name is not None:
            options = (self._level, self._group or self._prefix, False, False, False, None)
            decode = self._store._decoder(copy=False, writable=True)
            sample = _caching.get_or_recompute(
                self._store, name, make_and_keep, options, decode, lambda _: True, self._unstored
            )
        else:
            sample = make_and_keep()
        return _private_copy(sample) if private and made and sample is made[0] else sample

    def _unstored(self, _: str, reason: Exception) -> None:
        if isinstance(reason, NoSpaceError) and self._prefix and not self._has_made_room:
            self._has_made_room = True
            with contextlib.suppress(Error):
                if versions.remove_unread(self._store, self._prefix):
                    return
        # A full pool is what a level without disk is chosen for.
        if self._prefix and not isinstance(reason, NoMemoryError):
            self._warn(type(reason), f"has a sample that could not be stored: {reason}")

    def _warn(self, kind: type | str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            _caching.warn(f"data set {self._name!r} {message}")


def _key_of(index: Any) -> Any:
    """None for an index that picks several samples, as it is unlikely to come again."""
    if type(index) is int or type(index) is str:
        return index
    if type(index) is tuple:
        keys = tuple(map(_key_of, index))
        return None if None in keys else keys
    if isinstance(index, bool) or getattr(index, "ndim", 0) != 0:
        return None
    with contextlib.suppress(TypeError):
        return operator.index(index) if type(index).__module__ in ("numpy", "torch") else None
    return None


def _private_copy(sample: Any) -> Any:
    """`deepcopy` would copy all of the tensor that a sample is a row of."""
    with contextlib.suppress(Exception):
        tag, _, (program, *buffers) = _codec.encode(sample)
        if tag == _codec.PICKLE:
            return pickle.loads(program, buffers=map(_native.private_copy, buffers))
    with contextlib.suppress(Exception):
        return copy.deepcopy(sample)
    return sample
