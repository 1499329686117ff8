"""The calls of a store that deal in names and bytes, and know nothing of values."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

import spillway
from spillway import _native
from spillway._client.batches import batch_error, distinct, failures_among
from spillway._client.connecting import Absent, Closed, connect
from spillway._client.handles import Hold, Task, Writer
from spillway._errors import NoStoreError, NotFoundError, unsigned

if TYPE_CHECKING:
    import io

    import spillway._waiting
    from spillway._client.block_info import BlockInfo
    from spillway._client.streams import StreamWriter

_Self = TypeVar("_Self", bound="RawStore")
_Result = TypeVar("_Result")


class RawStore:
    """The base of `Store`, which describes the options."""

    def __init__(self, client: _native.Client, timeout: float, allow_pickle: bool) -> None:
        self._attached = client
        self._timeout = timeout
        self._allow_pickle = bool(allow_pickle)
        self._connect: Callable[[str, float], _native.Client] = connect
        self._name = client.store()
        self._watcher: spillway._waiting.Watcher | None = None

    @property
    def _client(self) -> _native.Client:
        client = self._attached
        return self._attach_again(client) if client.stopped() else client

    def _attach_again(self, old: _native.Client) -> _native.Client:
        """Lets go of the stopped store either way, as an attachment keeps its memory."""
        try:
            new = self._connect(self._name, self._timeout)
        except NoStoreError:
            new = cast(_native.Client, Absent(self._name, old.store_id()))
        if self._attached is old:  # Unless another thread has been quicker, or has closed it.
            self._attached, self._watcher = new, None
        return self._attached

    def _call_waiting(
        self, call: Callable[..., _Result], name: str, wait: float, *rest: object
    ) -> _Result:
        if wait and "gevent" in sys.modules:
            return spillway._waiting.call_waiting(self, call, name, wait, *rest)
        return call(name, wait, *rest)

    @property
    def name(self) -> str:
        """The store's name as "USER/NAME", fit for `attach`."""
        return self._name

    @property
    def id(self) -> str:
        """A UUID that tells this store from one of the same name elsewhere or earlier."""
        is_closed = isinstance(self._attached, Closed)
        return (self._attached if is_closed else self._client).store_id()

    def put_bytes(
        self,
        name: str,
        data: Any,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        ttl: float | None = None,
    ) -> None:
        """Stores just the bytes of anything with the buffer protocol."""
        options = (level, group, owned, replace, False, ttl)
        self._client.put_value(name, data if type(data) is bytes else _bytes_of(data), options)

    def get_bytes(
        self, name: str, *, copy: bool = False, wait: float = 0, shared_only: bool = False
    ) -> memoryview:
        """Returns the bytes of any block in place, and never unpickles."""
        resident = self._attached.resident_block(name, False) if wait == 0 else None
        _, block = resident or self._call_waiting(self._client.get, name, wait, bool(shared_only))
        return _native.private_copy(block) if copy else block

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
        ttl: float | None = None,
        shared_only: bool = False,
    ) -> Writer:
        """Reserves a raw block to write in place: `with store.create(name, size) as buffer`."""
        options = (level, group, owned, replace, shared_only, ttl)
        return Writer(self._client.create(name, unsigned(size), options))

    def create_stream(
        self,
        name: str,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        ttl: float | None = None,
    ) -> StreamWriter:
        """Returns a binary file whose contents become a raw block when it is closed."""
        options = (level, group, owned, replace, False, ttl)
        return spillway.StreamWriter(self._client.create_stream(name, options))

    def open_stream(self, name: str, *, wait: float = 0) -> io.BufferedReader:
        """Returns a block as a seekable binary file, without bringing it back into memory."""
        from spillway._client.streams import buffered_reader

        return buffered_reader(self._call_waiting(self._client.open_stream, name, wait))

    def hold(self, name: str, *, wait: float = 0) -> Hold:
        """Keeps a block from being evicted, without reading it."""
        return Hold(self._call_waiting(self._client.hold, name, wait))

    def prefetch(self, names: Iterable[str]) -> int:
        """Starts to bring spilled blocks back, as many as fit, and returns how many."""
        return self._client.prefetch(distinct(names, "prefetch"))

    def remove(self, name: str) -> None:
        """Frees the name now, and the bytes with the last view."""
        self._client.remove(name)

    def remove_group(self, group: str) -> int:
        """Returns how many blocks were removed."""
        return self._client.remove_group(group)

    def remove_prefix(self, prefix: str) -> int:
        """Removes the blocks whose names start with `prefix`, and returns how many."""
        return self._client.remove_prefix(prefix)

    def expect_blocks(self, group: str, count: int) -> None:
        """Declares how many blocks a group will have, so that `status` can show progress."""
        self._client.expect_blocks(group, unsigned(count, "count"))

    def lease_group(self, group: str, duration: float) -> None:
        """Has the store remove the group in `duration` seconds, unless someone calls this again."""
        self._client.lease_group(group, duration)

    def flush(self) -> None:
        """Returns once all earlier puts and removes would survive a power cut; see `open_store`."""
        self._client.flush()

    def resize(
        self,
        memory: int | str | None = None,
        *,
        on_heap: int | str | None = None,
        off_heap: int | str | None = None,
        spill_limit: int | str | None = None,
        when_full: str | None = None,
    ) -> None:
        """Changes the store for all its workers, as `spillway resize` does. A size may be "auto".

        Raises NoSpaceError if a size does not fit, and then changes nothing. It raises that too if
        a shrink is held up, which goes as far as it can, and on once those it names let go.
        """
        from spillway import _command

        sizes = {"memory": memory, "on_heap": on_heap, "off_heap": off_heap}
        limits = {"spill_limit": spill_limit, "when_full": when_full}
        _command.resize(self._client.store(), sizes | limits)

    def own(self, name: str) -> None:
        """Makes this attachment one more owner of a block that was put as owned."""
        self._client.own(name)

    def disown(self, name: str) -> None:
        """Ends this attachment's ownership. The last owner to go removes the block."""
        self._client.disown(name)

    def keys(self, group: str | None = None, *, prefix: str | None = None) -> list[str]:
        """The sorted names of the sealed blocks: all, or those in `group` and with `prefix`."""
        return list(self._client.names(group, "" if prefix is None else prefix))

    def info(self, name: str) -> BlockInfo:
        return spillway.BlockInfo(*self._client.info(name))

    def status(self) -> dict[str, Any]:
        """What `spillway status --json` prints."""
        import json

        return cast("dict[str, Any]", json.loads(self._client.status()))

    def start_task(self) -> Task:
        """Starts a task, which draws working memory from the same budget as blocks."""
        return Task(self._client.start_task())

    def close(self) -> None:
        """Detaches, once the views and handles made from this object have gone too."""
        self._attached = cast(_native.Client, Closed(self._name, self._attached.store_id()))
        self._watcher = None

    def __delitem__(self, name: str) -> None:
        self.remove(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._client.contains(name)

    def __len__(self) -> int:
        return self._client.count()

    def __iter__(self) -> Iterator[str]:
        return self._client.names(None, "")

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _bytes_of(data: Any) -> memoryview:
    try:
        view = memoryview(data)
    except (TypeError, ValueError):
        view = None
    # The bytes of an array of objects are addresses in this process. Field names are in colons.
    if view is None or "O" in "".join(view.format.split(":")[::2]):
        raise TypeError(
            "put_bytes takes bytes or another buffer of plain data, which this"
            f" {type(data).__name__} is not; put stores any value"
        )
    return view
