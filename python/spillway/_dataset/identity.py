"""Tells a data set from others, and from what it was: by its state, files and some samples."""

from __future__ import annotations

import contextlib
import ctypes
import operator
import random
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from spillway._fingerprint import UnhashableError, Walk, files, fingerprint
from spillway._fingerprint.parts import attribute_parts, attributes_of, rule_for

_REPEATS = 2  # Of each sample, to find randomness that the global generators do not show.
_BYTES_OF_MT19937 = 4 * (624 + 1)  # Its words, and its place among them.
_MOST_FILES_PER_EPOCH = 10_000  # More would take each worker long on a network file system.


def length_of(dataset: Any) -> int | None:
    try:
        return len(dataset)
    except TypeError:
        return None


class State:
    """All of a data set but its samples, which it does not read.

    A read could open a file that the data set leaves for each worker to open for itself.
    """

    def __init__(self, dataset: Any, trusts_opaque: bool) -> None:
        self._dataset, self._trusts_opaque = dataset, trusts_opaque
        # The parts that reading changes, each as it was left. None after reads that were not seen.
        self._left_by_reading: dict[str, bytes | None] = {}
        self._parts, walk = self._hash()
        self._seen = self._parts
        self.opaque = walk.opaque
        self._find_files(walk)

    def __getstate__(self) -> dict[str, Any]:
        """A global generator may not pickle, and a worker finds its own at its first `refresh`."""
        return vars(self) | {"generators": []}

    def _hash(self) -> tuple[dict[str, bytes], Walk]:
        """A digest for each attribute and each variable's name, and one for all else."""
        dataset = self._dataset
        attributes = attributes_of(dataset) if _is_plain(dataset) else {"itself": dataset}
        walk = Walk(trusts_opaque=self._trusts_opaque)
        kind, *digests = walk.digests([(type(dataset), length_of(dataset)), *attributes.values()])
        parts = {"": b"".join([kind, *walk.last_digests()])}
        for variable, digest in zip(walk.variables, walk.variable_digests, strict=True):
            name = f"\0{variable.name}"
            parts[name] = parts.get(name, b"") + digest
        self.generators = walk.random_generators
        return parts | dict(zip(attributes, digests, strict=True)), walk

    def _find_files(self, walk: Walk) -> None:
        largest_tree = files.LARGEST_TREE + 4 * (length_of(self._dataset) or 0)
        self._files = files.with_trees(walk.named_files(), largest_tree)
        self._files_digest = _digest_of(self._files)

    def refresh(self) -> None:
        """Takes in what was changed in place, but not by reading."""
        self._seen, walk = self._hash()
        left = self._left_by_reading
        own = {name for name in left if left[name] in (None, self._seen.get(name))}
        parts = {name: now for name, now in self._seen.items() if name not in own}
        parts |= {name: first for name, first in self._parts.items() if name in own}
        if parts != self._parts or len(self._files) <= _MOST_FILES_PER_EPOCH:
            self._find_files(walk)
        self._parts = parts
        self._left_by_reading = {name: self._seen.get(name) for name in left}

    def note_reading(self) -> None:
        """After a `refresh` and then some reads."""
        now = self._hash()[0]
        changed = (
            name for name in now.keys() | self._seen if now.get(name) != self._seen.get(name)
        )
        self._left_by_reading |= {name: now.get(name) for name in changed}

    def expect_reading(self) -> None:
        self._left_by_reading = dict.fromkeys(self._left_by_reading)

    def end_reading(self) -> None:
        """From now on a change is the user's, also to a part that reading changes."""
        if None in self._left_by_reading.values():
            now = self._hash()[0]
            self._left_by_reading = {name: now.get(name) for name in self._left_by_reading}

    def digest(self, reading: Reading | None = None) -> bytes:
        """Without the counts and the logs that reading was seen to keep."""
        parts, files_digest = self._parts, self._files_digest
        if reading is not None:
            parts = {name: part for name, part in parts.items() if name not in reading.counts}
            if reading.watch.has_written():
                files_digest = _digest_of(reading.watch.without_outputs(self._files))
        return fingerprint([sorted(parts.items()), files_digest])


def _is_plain(value: object) -> bool:
    """It is no more than its attributes."""
    return rule_for(type(value), is_users=True) is attribute_parts


def _digest_of(states: files.States) -> bytes:
    return fingerprint(sorted(item for item in states.items() if item[1] is not ...))


class Reading:
    """A spot check: the first and the last sample, or without `ends` that one, made afresh."""

    def __init__(
        self, dataset: Any, first_wanted: Any, generators: list[Any], ends: bool = True
    ) -> None:
        self._dataset, self._generators = dataset, generators
        self.samples: dict[Any, Any] = {}
        length = length_of(dataset)
        counts = _counts_in(dataset)
        with files.Watch({}) as self.watch, _generators_restored():
            before = state_of_generators(generators)
            self._has_places = ends and bool(length) and type(first_wanted) is int
            for index in {0, length - 1} if length and self._has_places else [first_wanted]:
                with contextlib.suppress(Exception):  # It is raised again if that one is wanted.
                    self.samples[index] = dataset[index]
            self.may_draw = state_of_generators(generators) != before
        now = _counts_in(dataset)
        self.counts = {name for name in counts if counts[name] != now.get(name)}
        self._digests = {
            index: _digest_of_sample(self.samples[index]) for index in sorted(self.samples)
        }

    def digest(self) -> bytes:
        """With other indices each reader looks at another sample, which shows only randomness."""
        return fingerprint(self._has_places and self._digests)

    def is_random(self, thorough: bool) -> bool:
        """Unless `thorough`, it reads again only if it has seen a generator at work."""
        if not thorough and not self.may_draw:
            return False
        with _generators_restored():
            for index, digest in self._digests.items():
                ends = set()
                for _ in range(_REPEATS):
                    if _digest_of_sample(self._dataset[index]) != digest:
                        return True
                    ends.add(state_of_generators(self._generators))
                if self.may_draw and len(ends) > 1:  # It draws, and does not seed them first.
                    return True
        return False


def _digest_of_sample(sample: Any) -> bytes | None:
    with contextlib.suppress(UnhashableError, RecursionError):
        return Walk(trusts_opaque=True).digests([sample])[0]
    return None


def _counts_in(dataset: Any) -> dict[str, object]:
    """The attributes in which it could count its reads."""
    counts: dict[str, object] = {}
    for name, value in attributes_of(dataset).items():
        if type(value).__module__.startswith(("multiprocessing", "ctypes")):
            value = getattr(value, "value", None)
        if type(value) in (int, float, list):
            counts[name] = len(value) if type(value) is list else value
    return counts


def _generators() -> list[tuple[Callable[[], Any], Callable[[Any], object]]]:
    torch, numpy = sys.modules["torch"], sys.modules.get("numpy")
    generators: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
        (random.getstate, random.setstate),
        (torch.get_rng_state, torch.set_rng_state),
    ]
    return [*generators, (numpy.random.get_state, numpy.random.set_state)] if numpy else generators


def state_of_generators(own: list[Any]) -> tuple[object, ...]:
    """Of the global ones too. It is taken around each sample that is made, so it hashes little."""
    of_torch, numpy = sys.modules["torch"].get_rng_state(), sys.modules.get("numpy")
    return (
        random.getstate(),
        ctypes.string_at(of_torch.data_ptr(), of_torch.numel()),
        numpy and _state_of_bits(numpy.random.get_bit_generator()),
        fingerprint(own),
    )


def _state_of_bits(generator: Any) -> bytes:
    """Asking NumPy's usual generator for its state takes as long as storing a sample."""
    if type(generator).__name__ == "MT19937":
        return ctypes.string_at(generator.ctypes.state_address, _BYTES_OF_MT19937)
    return fingerprint(generator)


@contextlib.contextmanager
def _generators_restored() -> Iterator[None]:
    """A seeded run draws the same numbers with the cache as without it."""
    states = [get() for get, _ in _generators()]
    try:
        yield
    finally:
        for (_, restore), state in zip(_generators(), states, strict=True):
            restore(state)


class Outline:
    """What is cheap enough to compare at every batch: which objects the attributes are."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._holders = [*islice(_layers_of(dataset), 32)]
        self.update()

    def update(self) -> None:
        self._length, self._values = length_of(self._dataset), self._current()

    def _current(self) -> list[Any]:
        return [value for holder in self._holders for value in holder.values()]

    def still_fits(self) -> bool:
        now = self._current()
        return (
            length_of(self._dataset) == self._length
            and len(now) == len(self._values)
            and all(map(operator.is_, now, self._values))
        )


def _layers_of(dataset: Any) -> Iterator[dict[str, Any]]:
    """Its attributes, and those of the data sets that it wraps."""
    attributes = getattr(dataset, "__dict__", {})
    yield attributes
    for value in list(attributes.values()):
        if hasattr(value, "__getitem__") and _is_plain(value):
            yield from _layers_of(value)
