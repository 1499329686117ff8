"""A message as it goes through a pipe: a pickle that fetches the rest of itself as it loads."""

from __future__ import annotations

import copyreg
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeAlias

from spillway import _codec, _native, _pickling
from spillway._errors import Error
from spillway._transport import reducers
from spillway._transport.job import Job, Parcel

# Makes a message of an error, for a reader that would not survive its being raised.
Substitute: TypeAlias = Callable[[Error], Any]

# A full pipe is what keeps a quick sender from running far ahead. So a message is padded in
# proportion to what it stands for: a pipe then holds 32 MiB of values, or one larger one.
_BYTES_PER_PADDING = 512
_MOST_PADDING = 40 << 10


class Draft(list[Any]):
    """A pickler's file, which keeps the pieces of the pickle, and the large buffers apart."""

    __slots__ = ("apart", "min_size")
    write = list.append

    def __init__(self, min_size: int) -> None:
        self.min_size = min_size
        self.apart: list[memoryview] = []

    def keeps_within(self, buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if len(data) < self.min_size and type(data.obj) is not reducers.Aside:
            return True
        self.apart.append(data)
        return False


@dataclass(frozen=True)
class Route:
    """How values go into one pipe."""

    job: Job
    min_size: int
    pipe: str
    # For a pipe of a pool. Makes, of a message, what is to stand for it if it is lost.
    substitute_for: Callable[[Any], Substitute | None] | None = None

    def dumps(self, value: Any) -> bytes | memoryview:
        """In the place of `ForkingPickler.dumps`."""
        if self.job.is_over:
            return ForkingPickler.dumps(value)
        draft = Draft(self.min_size)
        pickler = pickle.Pickler(draft, 5, buffer_callback=draft.keeps_within)
        pickler.dispatch_table = _dispatch_table(self.min_size)
        pickler.dump(value)
        if len(draft) == 1 and not draft.apart and len(draft[0]) < self.min_size:
            return draft[0]  # type: ignore[no-any-return]
        return self.message_of(value, draft, ForkingPickler.dumps)

    def message_of(self, value: Any, draft: Draft, ordinary_dumps: Callable[[Any], Any]) -> bytes:
        pieces = [pickle.PickleBuffer(piece).raw() for piece in draft]
        piped = sum(map(len, pieces))  # How much the ordinary way would send through the pipe.
        if piped < self.min_size and not draft.apart:
            return b"".join(pieces)

        buffers: list[Parcel | None] = []
        aside = []
        for data in draft.apart:
            if type(data.obj) is reducers.Aside:
                aside.append(data.obj.value)
                buffers.append(None)
            else:
                piped += len(data)
                buffers.append(self._parcel_of([data]))
        parts_aside = self._pickle_aside(aside, ordinary_dumps) if aside else []
        # torch sends only handles, so a program may count on many of those fitting in a pipe.
        if self.substitute_for or not reducers.tensors_among(aside):
            piped += sum(map(len, parts_aside))

        envelope = _Envelope(
            self.job,
            self._parcel_of(pieces),
            buffers,
            [self._parcel_of([part]) for part in parts_aside],
            self.substitute_for and self.substitute_for(value),
        )
        padding = min(piped // _BYTES_PER_PADDING, _MOST_PADDING)
        return pickle.dumps(envelope, 5).ljust(padding, b"\0")

    def _parcel_of(self, pieces: Sequence[memoryview]) -> Parcel:
        if sum(map(len, pieces)) < self.min_size:
            return b"".join(pieces)
        return self.job.pack(pieces, self.pipe)

    def _pickle_aside(
        self, values: list[Any], ordinary_dumps: Callable[[Any], Any]
    ) -> list[memoryview]:
        """A pickle of the list, and then its large buffers."""
        tensors = reducers.tensors_among(values)
        size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
        are_small = len(tensors) == len(values) and size < self.min_size
        # One may have been shared meanwhile, through another view of its memory in this message.
        if are_small or any(tensor.is_shared() for tensor in tensors):
            return [memoryview(ordinary_dumps(values))]
        _, _, parts = _codec.encode([*map(reducers.bare, values)], self._new_pickler)
        return [pickle.PickleBuffer(part).raw() for part in parts]

    def _new_pickler(self, file: Any, protocol: int, buffer_callback: Any) -> _pickling.Pickler:
        def keeps_within(buffer: pickle.PickleBuffer) -> bool:
            return len(buffer.raw()) < self.min_size or bool(buffer_callback(buffer))

        return _pickling.Pickler(file, protocol, buffer_callback=keeps_within)


class _Envelope:
    def __init__(self, *contents: Any) -> None:
        self._contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        return receive, self._contents


def receive(
    job: Job,
    program: Parcel,
    buffers: list[Parcel | None],
    aside: list[Parcel],
    substitute: Substitute | None,
) -> Any:
    """A buffer that is None is the next of the values that were set aside."""
    writable = partial(_writable, job)
    try:
        pickled = job.unpack(program)
        own = [None if parcel is None else writable(parcel) for parcel in buffers]
        parts_aside = [*map(job.unpack, aside[:1]), *map(writable, aside[1:])]
    except Error as error:
        # Not of the cause's class: a reader would take an OSError for the end of its pipe.
        lost = Error(
            f"a value that was sent through store {job.store} cannot be received: {error}. It can"
            " be received once, by a process that can attach, while the store is served and the"
            " process that called transport() lives"
        )
        if substitute is None:
            raise lost from error
        return substitute(lost)
    values = iter(pickle.loads(parts_aside[0], buffers=parts_aside[1:]) if aside else ())
    return pickle.loads(pickled, buffers=[next(values) if one is None else one for one in own])


def _writable(job: Job, parcel: Parcel) -> memoryview:
    return _native.writable(job.unpack(parcel))


_tables: dict[int, tuple[tuple[Any, ...], dict[type, Any]]] = {}


def _dispatch_table(min_size: int) -> dict[type, Any]:
    """ForkingPickler's and ours. It is made anew after a registration or an import."""
    registered = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    known = _tables.get(min_size)
    if known is None or known[0] != (len(sys.modules), copyreg.dispatch_table, registered):
        sources = (len(sys.modules), dict(copyreg.dispatch_table), dict(registered))
        ordinary = sources[1] | sources[2]
        table = ordinary | reducers.reducers_beside(ordinary, min_size)
        known = _tables[min_size] = sources, table
    return known[1]
