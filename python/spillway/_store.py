"""The store as a Python object."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from spillway import _native
from spillway._batches import batch_error, distinct, failures_among
from spillway._codec import decode, encode, encode_bytes
from spillway._errors import InvalidArgumentError, NotFoundError, unsigned
from spillway._handles import Hold, Task, Writer
from spillway._streams import StreamWriter, buffered_reader

DEFAULT_TIMEOUT = 30.0

_Value = TypeVar("_Value")
_Self = TypeVar("_Self", bound="Store")


@dataclass(frozen=True)
class BlockInfo:
    """A block can be both in memory and on disk: cold ones are written ahead of their eviction."""

    name: str
    group: str | None
    size: int
    level: str
    in_memory: bool
    on_disk: bool
    owned: bool


class Store:
    """This process's attachment to a store, from `attach` or `temporary_store`.

    It is thread-safe, survives fork and can be pickled. The calls that write take these options:

    level: a Spark storage level. The default spills to disk, so that nothing is dropped.
    group: a block never evicts its own group, which keeps repeated scans from thrashing.
    owned: the block goes once no attachment owns it; see `own`.
    replace: take the place of a block of this name, rather than raise AlreadyExistsError.

    `wait` is how many seconds to wait for a block to be sealed. With 0 a miss is a KeyError, and
    otherwise a TimeoutError.

    `shared_only` raises NoMemoryError rather than keep a block that has no room in the pool in
    private memory. A put needs none, and may still go to disk.
    """

    def __init__(self, client: _native.Client, timeout: float, allow_pickle: bool = True) -> None:
        self._client = client
        self._allow_pickle = allow_pickle
        self._timeout = timeout
        self._name = client.store()
        self._id = client.store_id()

    @property
    def name(self) -> str:
        """The store's name as "USER/NAME", fit for `attach`."""
        return self._name

    @property
    def id(self) -> str:
        """A UUID that tells this store from one of the same name elsewhere or earlier."""
        return self._id

    def put(
        self,
        name: str,
        value: object,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        shared_only: bool = False,
    ) -> None:
        """Stores any picklable value, copying its large buffers once.

        `bytes` are stored as they are, an array of numbers as .npy, an Arrow table as IPC.
        """
        self._client.put(name, encode(value), (level, group, owned, replace, shared_only))

    def put_bytes(
        self,
        name: str,
        data: Any,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        shared_only: bool = False,
    ) -> None:
        """Stores just the bytes of anything with the buffer protocol."""
        self._client.put(name, encode_bytes(data), (level, group, owned, replace, shared_only))

    def get(
        self,
        name: str,
        *,
        copy: bool = False,
        writable: bool = False,
        wait: float = 0,
        shared_only: bool = False,
    ) -> Any:
        """Returns the value that was put; a raw block comes back as `bytes`.

        Buffers in it are shared until written, and pin the block until the last of them dies. A
        bare NumPy array is read-only unless `writable`. With `copy` all is private and unpinned.
        """
        tag, block = self._client.get(name, wait, bool(shared_only))
        return decode(name, tag, block, copy, writable, self._allow_pickle)

    def get_bytes(
        self, name: str, *, copy: bool = False, wait: float = 0, shared_only: bool = False
    ) -> memoryview:
        """Returns the bytes of any block in place, and never unpickles."""
        block = self._client.get(name, wait, bool(shared_only))[1]
        return _native.private_copy(block) if copy else block

    def get_or_compute(
        self,
        name: str,
        compute: Callable[[], _Value],
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        copy: bool = False,
        writable: bool = False,
        wait: float = math.inf,
        shared_only: bool = False,
    ) -> _Value:
        """Gets the value or, in exactly one of the callers that miss, stores `compute()` first.

        The others wait. If that caller raises or dies, one of them takes over.
        """
        tag, block = self._client.get_or_compute(
            name, lambda: encode(compute()), (level, group, owned, False, shared_only), wait
        )
        return cast(_Value, decode(name, tag, block, copy, writable, self._allow_pickle))

    def put_many(
        self,
        values: Mapping[str, object],
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        shared_only: bool = False,
    ) -> None:
        """Puts each value under its name, in order. It is not atomic.

        A name that fails does not stop the others. The first error is raised at the end, and every
        name that is not in its `failures` was stored.
        """
        if not hasattr(values, "items"):
            raise TypeError(
                f"put_many takes a mapping of names to values, not {type(values).__name__}"
            )
        items = list(values.items())
        names = tuple(name for name, _ in items)
        encoded = tuple(encode(value) for _, value in items)
        results = self._client.put_many(names, encoded, (level, group, owned, replace, shared_only))
        if failures := failures_among(names, results):
            raise batch_error(failures, len(names))

    def get_many(
        self,
        names: Iterable[str],
        *,
        copy: bool = False,
        writable: bool = False,
        wait: float = 0,
        shared_only: bool = False,
    ) -> dict[str, Any]:
        """Returns the values by name, without those that miss. Reads all spilled ones at once.

        `wait` is for all the names together. Any other failure is raised as in `put_many`.
        """
        names = distinct(names, "get_many")
        results = self._client.get_many(names, wait, bool(shared_only))
        try:
            if failures := failures_among(names, results):
                raise batch_error(failures, len(names))
            return {
                name: decode(name, *result, copy, writable, self._allow_pickle)
                for name, result in zip(names, results, strict=True)
                if isinstance(result, tuple)
            }
        finally:
            results.clear()  # Or a traceback would keep every block pinned.

    def remove_many(self, names: Iterable[str]) -> list[str]:
        """Returns the names that it removed. Any failure but a miss is raised as in `put_many`."""
        names = distinct(names, "remove_many")
        results = self._client.remove_many(names)
        failures = failures_among(names, results)
        if others := {
            n: error for n, error in failures.items() if type(error) is not NotFoundError
        }:
            raise batch_error(others, len(names))
        return [name for name in names if name not in failures]

    def create(
        self,
        name: str,
        size: int,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        shared_only: bool = False,
    ) -> Writer:
        """Reserves a raw block to write in place: `with store.create(name, size) as buffer`."""
        return Writer(
            self._client.create(name, unsigned(size), (level, group, owned, replace, shared_only))
        )

    def create_stream(
        self,
        name: str,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
    ) -> StreamWriter:
        """Returns a binary file whose contents become a raw block when it is closed."""
        options = (level, group, owned, replace, False)
        return StreamWriter(self._client.create_stream(name, options))

    def open_stream(self, name: str, *, wait: float = 0) -> io.BufferedReader:
        """Returns a block as a seekable binary file, without bringing it back into memory."""
        return buffered_reader(self._client.open_stream(name, wait))

    def hold(self, name: str, *, wait: float = 0) -> Hold:
        """Keeps a block from being evicted, without reading it."""
        return Hold(self._client.hold(name, wait))

    def prefetch(self, names: Iterable[str]) -> int:
        """Starts to bring spilled blocks back, as many as fit, and returns how many."""
        return self._client.prefetch(distinct(names, "prefetch"))

    def remove(self, name: str) -> None:
        """Frees the name now, and the bytes with the last view."""
        self._client.remove(name)

    def remove_group(self, group: str) -> int:
        """Returns how many blocks were removed."""
        return self._client.remove_group(group)

    def expect_blocks(self, group: str, count: int) -> None:
        """Declares how many blocks a group will have, so that `status` can show progress."""
        self._client.expect_blocks(group, unsigned(count, "count"))

    def own(self, name: str) -> None:
        """Makes this attachment one more owner of a block that was put as owned."""
        self._client.own(name)

    def disown(self, name: str) -> None:
        """Ends this attachment's ownership. The last owner to go removes the block."""
        self._client.disown(name)

    def keys(self, group: str | None = None) -> list[str]:
        """The sorted names of all sealed blocks, or of one group's."""
        return self._client.keys(group)

    def info(self, name: str) -> BlockInfo:
        name, group, size, level, in_memory, on_disk, owned = self._client.info(name)
        return BlockInfo(name, group or None, size, level, in_memory, on_disk, owned)

    def status(self) -> dict[str, Any]:
        """What `spillway status --json` prints."""
        return cast("dict[str, Any]", json.loads(self._client.status()))

    def start_task(self) -> Task:
        """Starts a task, which draws working memory from the same budget as blocks."""
        return Task(self._client.start_task())

    def close(self) -> None:
        """Detaches, once the views and handles made from this object have gone too."""
        self._client = cast(_native.Client, _Closed(self._name))

    def __getitem__(self, name: str) -> Any:
        return self.get(name)

    def __setitem__(self, name: str, value: object) -> None:
        self.put(name, value, replace=True)

    def __delitem__(self, name: str) -> None:
        self.remove(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._client.contains(name)

    def __len__(self) -> int:
        return self._client.count()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach_shared, (self._name, self._timeout, self._allow_pickle)

    def __repr__(self) -> str:
        return f"<spillway.Store {self._name!r}>"


class _Closed:
    """Stands in for the client of a closed store, which spares every call a check."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, method: str) -> Any:
        raise InvalidArgumentError(f"this handle of store {self._name!r} is closed; attach again")


def attach(
    store: str | None = None, *, timeout: float = DEFAULT_TIMEOUT, allow_pickle: bool = True
) -> Store:
    """Attaches to "[USER/]NAME": by default $SPILLWAY_STORE, else "default".

    `timeout` is how many seconds a call may wait for the lock, the disk or the coordinator without
    progress. Each attachment takes one of the store's worker slots, so keep it rather than repeat.
    Without `allow_pickle`, a get of a pickled value raises WrongTypeError and runs no code.
    """
    return Store(_native.attach(store or "", timeout), timeout, allow_pickle)


_shared_clients: dict[tuple[str, float], _native.Client] = {}


def _attach_shared(name: str, timeout: float, allow_pickle: bool = True) -> Store:
    """A pool unpickles a handle for every task, and all of them share one attachment."""
    for key, known in list(_shared_clients.items()):
        if known.stopped():
            _shared_clients.pop(key, None)
    client = _shared_clients.get((name, timeout))
    if client is None:
        client = _shared_clients[name, timeout] = _native.attach(name, timeout)
    return Store(client, timeout, allow_pickle)
