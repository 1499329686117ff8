"""The store as a Python object."""

from __future__ import annotations

import math
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import spillway
from spillway import _native
from spillway._client.batches import batch_error, failures_among, several
from spillway._client.connecting import Absent, connect, connect_once, is_temporary
from spillway._client.raw_store import RawStore
from spillway._errors import NOTHING, NoStoreError, NotFoundError, TimedOutError
from spillway._native import View

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    import spillway._async
    import spillway._async_caching
    import spillway._caching
    import spillway._codec
    import spillway._waiting
    from spillway._native import _Decode

DEFAULT_TIMEOUT = 30.0
# Below this a pipe is as quick as a block.
_SMALLEST_TRANSPORTED = 128 << 10

_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Store(RawStore):
    """This process's attachment to a store, from `attach`, `open_store` or `temporary_store`.

    It is thread-safe, survives fork and can be pickled. If its store is stopped and served again,
    it attaches again. The calls that write take these options:

    level: a Spark storage level. The default spills to disk, so that nothing is dropped.
    group: a block never evicts its own group, which keeps repeated scans from thrashing.
    owned: the block goes once no attachment owns it; see `own`.
    replace: take the place of a block of this name, rather than raise AlreadyExistsError.
    ttl: the block goes this many seconds after it is sealed.

    `wait` is how many seconds to wait for a block to be sealed. With 0 a miss is a KeyError, and
    otherwise a TimeoutError.

    `shared_only` raises NoMemoryError rather than keep a block that has no room in the pool in
    private memory. Puts and streams need none, and go to disk.
    """

    def __init__(self, client: _native.Client, timeout: float, allow_pickle: bool = True) -> None:
        super().__init__(client, timeout, allow_pickle)
        self._on_close: list[Callable[[], object]] = []

    def put(
        self,
        name: str,
        value: object,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        ttl: float | None = None,
    ) -> None:
        """Stores any picklable value, copying its large buffers once.

        `bytes` are stored as they are, an array of numbers as .npy, an Arrow table or batch as IPC.
        """
        client = self._attached  # As `_client` does, which would add a fifth to a small put.
        if client.stopped():
            client = self._attach_again(client)
        client.put_value(name, value, (level, group, owned, replace, False, ttl))

    def get(
        self,
        name: str,
        default: Any = NOTHING,
        *,
        copy: bool = False,
        writable: bool = False,
        wait: float = 0,
        shared_only: bool = False,
    ) -> Any:
        """Returns the value that was put, or `default` for a miss; a raw block is `bytes`.

        Its buffers are shared memory, and pin the block until the last of them dies. They are
        copy-on-write, but a bare NumPy array is read-only unless `writable`. With `copy` they are
        private, and pin nothing.
        """
        value = self._attached.get_at_once(name, default, copy, writable, wait, self._allow_pickle)
        if value is not NOTHING:
            return value
        try:
            block = self._call_waiting(self._client.get, name, wait, bool(shared_only))
        except (NotFoundError, TimedOutError) as error:
            if self._takes_default(name, default, error):
                return default
            raise
        return self._decoder(copy, writable)(name, block)

    def pop(
        self,
        name: str,
        default: Any = NOTHING,
        *,
        copy: bool = False,
        writable: bool = False,
        wait: float = 0,
        shared_only: bool = False,
    ) -> Any:
        """Gets a value and removes it. Of all that pop a block, exactly one gets it.

        A value that cannot be decoded stays in the store.
        """
        try:
            decode = self._decoder(copy, writable)
            return self._call_waiting(self._client.pop, name, wait, bool(shared_only), decode)
        except (NotFoundError, TimedOutError) as error:
            if self._takes_default(name, default, error):
                return default
            raise

    def update(
        self,
        name: str,
        function: Callable[[Any], _Value],
        default: Any = NOTHING,
        *,
        level: str | None = None,
        group: str | None = None,
        ttl: float | None = None,
        renew: bool = False,
    ) -> _Value:
        """Replaces the value with `function(value)`, atomically for all processes. Returns it.

        The function gets a writable value of its own, or for a miss a copy of `default`. It is
        called again if another changes the block meanwhile, so it should do nothing else.

        The block keeps its level and group unless they are given. `ttl` counts from the update that
        creates the block or, with `renew`, from each.
        """
        _require_function(function, "update needs a function of the old value")
        options = (level, group, False, True, False, ttl)
        return self._client.update(
            name, function, default, options, bool(renew), self._allow_pickle
        )

    def get_or_compute(
        self,
        name: str,
        compute: Callable[[], _Value],
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        ttl: float | None = None,
        copy: bool = False,
        writable: bool = False,
        wait: float = math.inf,
        shared_only: bool = False,
    ) -> _Value:
        """Gets the value or, in exactly one of the callers that miss, stores `compute()` first.

        The others wait. If that caller raises or dies, one of them takes over. A value that cannot
        be stored, as while there is no store, is returned all the same, with a RuntimeWarning.
        """
        _require_function(compute)
        value: _Value = self._attached.get_at_once(
            name, NOTHING, copy, writable, math.inf, self._allow_pickle
        )
        if value is not NOTHING:
            spillway._caching.warn_if_unsaved(self)
            return value
        options = (level, group, owned, False, shared_only, ttl)
        decode = self._decoder(copy, writable)
        computed = spillway._caching.get_or_compute(self, name, compute, options, wait, decode)
        return cast(_Value, computed)

    @overload
    def memoize(
        self,
        function: _Function,
        /,
        *,
        ttl: float | None = None,
        ignore: Iterable[str] = (),
        depends_on: object = None,
    ) -> _Function: ...

    @overload
    def memoize(
        self, /, *, ttl: float | None = None, ignore: Iterable[str] = (), depends_on: object = None
    ) -> Callable[[_Function], _Function]: ...

    def memoize(
        self,
        function: Any = None,
        /,
        *,
        ttl: float | None = None,
        ignore: Iterable[str] = (),
        depends_on: object = None,
    ) -> Any:
        """A decorator that computes each result once for all processes, as `get_or_compute` does.

        A result counts for as long as its arguments, and the code, variables, libraries and files
        that the function reaches, are the same. `ignore` names arguments and variables that make no
        difference. `depends_on` adds a value, or a function that gives one at each call.

        On a coroutine function it gives one, which works as `aget_or_compute` does.

        On the function, `cache_clear()` removes all results and `cache_remove(...)` one call's.
        """
        from spillway._caching.memoize import memoized

        ignored = frozenset([ignore] if isinstance(ignore, str) else ignore or ())

        def decorate(function: Any) -> Any:
            return memoized(self, function, ttl, ignored, depends_on)

        return decorate if function is None else decorate(function)

    def put_many(
        self,
        values: Mapping[str, object],
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        ttl: float | None = None,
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
        objects = tuple(value for _, value in items)
        results = self._client.put_many(names, objects, (level, group, owned, replace, False, ttl))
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
        names = several(names, "get_many")
        if wait and "gevent" in sys.modules:
            wait = spillway._waiting.wait_left_after(self, names, wait)
        values, failures = self._client.get_many(
            names, wait, bool(shared_only), bool(copy), bool(writable), self._allow_pickle
        )
        if failures:
            raise batch_error(failures, len(set(names)))
        return values

    async def aput(
        self,
        name: str,
        value: object,
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        replace: bool = False,
        ttl: float | None = None,
    ) -> None:
        """`put`, in a thread if it would hold up the loop.

        Once a cancellation is raised, the block is whole or never will be.
        """
        options = (level, group, owned, replace, False, ttl)
        if not self._attached.put_at_once(name, value, options):
            await spillway._async.put(self, name, value, options)

    async def aget(
        self,
        name: str,
        default: Any = NOTHING,
        *,
        copy: bool = False,
        writable: bool = False,
        wait: float = 0,
        shared_only: bool = False,
    ) -> Any:
        """`get`, in a thread if it would hold up the loop. Waiting for the block takes none."""
        value = self._attached.get_briefly(name, default, copy, writable, wait, self._allow_pickle)
        if value is not NOTHING and type(value) is not View:
            return value
        decode = self._decoder(copy, writable)
        if value is not NOTHING:
            return await spillway._async.decode_view(name, value, decode)
        return await spillway._async.get(self, name, default, wait, shared_only, decode, copy)

    async def aget_or_compute(
        self,
        name: str,
        compute: Callable[[], Awaitable[_Value] | _Value],
        *,
        level: str | None = None,
        group: str | None = None,
        owned: bool = False,
        ttl: float | None = None,
        copy: bool = False,
        writable: bool = False,
        wait: float = math.inf,
        shared_only: bool = False,
    ) -> _Value:
        """`get_or_compute` that calls `compute` on the loop, and awaits it if it is a coroutine.

        Waiting for another's computation takes no thread. If that caller is cancelled, one of the
        others takes over.
        """
        _require_function(compute)
        value: Any = self._attached.get_briefly(
            name, NOTHING, copy, writable, math.inf, self._allow_pickle
        )
        if value is NOTHING:
            options = (level, group, owned, False, shared_only, ttl)
            value = await spillway._async_caching.get_or_compute(
                self, name, compute, options, wait, self._decoder(copy, writable), copy=copy
            )
        else:
            spillway._caching.warn_if_unsaved(self)
            if type(value) is View:
                value = await spillway._async.decode_view(
                    name, value, self._decoder(copy, writable)
                )
        return cast(_Value, value)

    def transport(self, *, min_size: int = _SMALLEST_TRANSPORTED) -> AbstractContextManager[None]:
        """Has the queues, pipes, pools and loaders that are made in a `with` pass large values
        through this store, for as long as they last. So does joblib, within the `with`.

        Receivers get equal values, writable and theirs alone. Buffers of under `min_size` bytes,
        and those for which the store has no room, travel as they would without it.
        """
        from spillway._transport import transport

        return transport(self, min_size)

    def close(self) -> None:
        super().close()
        while self._on_close:
            self._on_close.pop()()

    def _decoder(self, copy: bool, writable: bool) -> _Decode:
        return spillway._codec.decoder(copy, writable, self._allow_pickle)

    def _takes_default(self, name: str, default: Any, error: Exception) -> bool:
        """A block that is there, but timed out on the disk, is no miss."""
        return default is not NOTHING and (isinstance(error, KeyError) or name not in self)

    def __getitem__(self, name: str) -> Any:
        return self.get(name)

    def __setitem__(self, name: str, value: object) -> None:
        self.put(name, value, replace=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach_shared, (self._name, self._timeout, self._allow_pickle)

    def __repr__(self) -> str:
        return f"<spillway.Store {self._name!r}>"


def _require_function(
    function: object, must: str = "compute must be a function that returns the value"
) -> None:
    if not callable(function):
        raise TypeError(f"{must}, not {type(function).__name__}")


def attach(
    store: str | None = None, *, timeout: float = DEFAULT_TIMEOUT, allow_pickle: bool = True
) -> Store:
    """Attaches to "[USER/]NAME": by default $SPILLWAY_STORE, else "default".

    `timeout` is how many seconds a call may wait for the lock, the disk or the coordinator without
    progress. Each attachment takes one of the store's worker slots, so keep it rather than repeat.
    Without `allow_pickle`, getting a value that would have to be unpickled raises WrongTypeError.
    """
    return Store(connect(store, timeout), timeout, allow_pickle)


def _attach_shared(name: str, timeout: float, allow_pickle: bool) -> Store:
    """Pickled stores refer to this by name."""
    try:
        client = connect_once(name, timeout)
    except NoStoreError:
        if is_temporary(name):  # It will not be served again.
            raise
        client = cast(_native.Client, Absent(name, ""))
    store = Store(client, timeout, allow_pickle)
    store._connect = connect_once
    return store
