"""Caches a function's results in a store; see `Store.memoize`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import spillway
from spillway import _caching, _codec, _native
from spillway._caching.calls import Callee, unbound
from spillway._caching.dependencies import current_values
from spillway._caching.own_changes import OwnChanges, Start
from spillway._errors import InvalidArgumentError, NotFoundError
from spillway._fingerprint import UnhashableError, Walk, files, fingerprint, parts
from spillway._fingerprint.installed import module_of, named
from spillway._fingerprint.parts import StandIn

if TYPE_CHECKING:
    import spillway._async_caching
    from spillway._client.raw_store import RawStore

_LONGEST_LABEL = 200  # In bytes, so that the whole name fits in 255.
_MOST_ALIASES = 10_000


class WithFiles(NamedTuple):
    """How a result is stored if it depends on any. Stored pickles refer to this by name."""

    value: Any
    states: files.States


def memoized(
    store: RawStore, function: Any, ttl: float | None, ignore: frozenset[str], depends_on: object
) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(memoized(store, function.__func__, ttl, ignore, depends_on))
    if not callable(function):
        raise TypeError(
            f"memoize decorates a function, not {type(function).__name__};"
            " give ttl and ignore by keyword"
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"cannot memoize {_label_of(function)}: it returns a generator, not a value"
        )
    if ttl is not None and _native.seconds(ttl, "ttl") == 0:
        raise InvalidArgumentError("ttl must be more than 0 seconds, or None for no limit")
    memo = _Memo(store, function, ttl, ignore, depends_on)
    if ignore:
        Callee(unbound(function)[0], ignore, imports=False).require_known(_label_of(function))
    if isinstance(function, FunctionType) and _namesake(function) is not function:
        return _as_function(memo)
    return _Renamed(memo)


def _as_function(memo: _Memo) -> Any:
    """A real function that takes the original's name, and so binds and pickles as that would."""

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return memo.call(arguments, keywords)

    async def async_wrapper(*arguments: Any, **keywords: Any) -> Any:
        return await memo.acall(arguments, keywords)

    chosen: Any = async_wrapper if memo.is_async else wrapper
    functools.update_wrapper(chosen, memo.function)
    vars(chosen).update(cache_clear=memo.clear, cache_remove=memo.remove)
    return chosen


class _Renamed(StandIn):
    """For `cached = memoize(function)`, where pickle would find the original under their name."""

    def __init__(self, memo: _Memo) -> None:
        functools.update_wrapper(self, memo.function, updated=())
        self._memo, self.cache_clear, self.cache_remove = memo, memo.clear, memo.remove
        self._function = _as_function(memo)
        self._function.__qualname__ += "._function"
        if memo.is_async and hasattr(inspect, "markcoroutinefunction"):  # From Python 3.12.
            inspect.markcoroutinefunction(self)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        memo = self._memo
        return (memo.acall if memo.is_async else memo.call)(arguments, keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        if _namesake(self) is self:  # It has taken the name after all.
            return _itself, (self._function,)
        return _Renamed, (self._memo,)

    def stands_for(self) -> Iterable[object]:
        return [self._memo]


def _itself(function: object) -> object:
    return function


def _namesake(function: Any) -> object:
    return named(getattr(function, "__module__", ""), getattr(function, "__qualname__", ""))


def _label_of(function: Any) -> str:
    while type(function) is functools.partial:
        function = function.func
    label: str = getattr(function, "__qualname__", type(function).__qualname__)
    return label


class _Key(NamedTuple):
    name: str
    walk: Walk
    parameters: Iterable[str]
    digests: list[bytes]  # Of their arguments, and then of the rest.
    variables: list[bytes]
    named: files.States


class _Memo(StandIn):
    def __init__(
        self,
        store: RawStore,
        function: Any,
        ttl: float | None,
        ignore: frozenset[str],
        depends_on: Any,
    ) -> None:
        self._store, self.function, self._ttl = store, function, ttl
        self._ignore, self._depends_on = ignore, depends_on
        self._decode = _codec.decoder(
            copy=False, writable=True, allow_pickle=store._allow_pickle, keep_repeats=True
        )
        self.is_async = inspect.iscoroutinefunction(unbound(function)[0])
        self._changes = OwnChanges()
        self._callee: Callee | None = None
        # The digest of an argument whose caches a call has filled stands for the one before.
        self._aliases: dict[bytes, bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memo, (self._store, self.function, self._ttl, self._ignore, self._depends_on)

    def stands_for(self) -> Iterable[object]:
        return self.function, current_values(self._depends_on)

    @functools.cached_property
    def _label(self) -> str:
        return _label_of(self.function)

    @functools.cached_property
    def _prefix(self) -> str:
        """Its own, though other scripts have a function of its name, or its module lambdas."""
        called = inspect.unwrap(unbound(self.function)[0])
        file = getattr(called, "__globals__", {"__file__": "/"}).get("__file__")
        is_nameless = isinstance(called, FunctionType) and called.__name__ == "<lambda>"
        home = fingerprint([os.path.realpath(file or "."), is_nameless and called.__code__])
        label = f"{module_of(called)}.{self._label}".encode(errors="replace")[:_LONGEST_LABEL]
        return f"memoize/{label.decode(errors='ignore')}/{home.hex()[:8]}"

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            key = self._key_of(arguments, keywords)
        except _NoKeyError as error:
            reason = str(error)
        else:
            compute = functools.partial(self._compute, key, arguments, keywords)
            return _value_of(_caching.get_or_recompute(*self._request(key, compute)))
        return self._uncached(self.function(*arguments, **keywords), reason)

    async def acall(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            key = self._key_of(arguments, keywords)
        except _NoKeyError as error:
            reason = str(error)
        else:
            compute = functools.partial(self._acompute, key, arguments, keywords)
            request = self._request(key, compute)
            return _value_of(await spillway._async_caching.get_or_recompute(*request))
        return self._uncached(await self.function(*arguments, **keywords), reason)

    def _uncached(self, value: Any, reason: str) -> Any:
        _caching.warn(f"the result of {self._label} is not cached: {reason}")
        return value

    def clear(self) -> int:
        """Removes the results, and returns how many. One that is being computed is not kept."""
        return self._store.remove_prefix(self._prefix)

    def remove(self, /, *arguments: Any, **keywords: Any) -> bool:
        """Removes the result of this call, and returns whether there was one."""
        try:
            self._store.remove(self._key_of(arguments, keywords).name)
        except _WrongCallError as error:
            raise TypeError(
                f"cache_remove takes the arguments of {self._label}, with a method's self: {error}"
            ) from None
        except (NotFoundError, _NoKeyError):
            return False
        return True

    def _request(self, key: _Key, compute: Callable[[], Any]) -> tuple[Any, ...]:
        """The arguments of `get_or_recompute`."""

        def is_current(result: Any) -> bool:
            if type(result) is WithFiles:
                return files.are_current(result.states, key.named)
            return not key.named

        # No other process could ask for a result that rests on one of this one's objects.
        options = (None, None, bool(key.walk.opaque), False, False, self._ttl)
        return (
            *(self._store, key.name, compute, options, self._decode, is_current, self._unstored),
            key.walk.parameters,
        )

    def _unstored(self, _: str, reason: Exception) -> None:
        _caching.warn(f"the result of {self._label} could not be stored: {reason}")

    def _compute(self, key: _Key, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        with self._checking(key, arguments, keywords) as result:
            result.value = self.function(*arguments, **keywords)
        return result.value

    async def _acompute(
        self, key: _Key, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        with self._checking(key, arguments, keywords) as result:
            result.value = await self.function(*arguments, **keywords)
        return result.value

    @contextlib.contextmanager
    def _checking(
        self, key: _Key, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Iterator[SimpleNamespace]:
        """Hashes again afterwards: a result counts only if what it rests on has held still."""
        generators = [*map(fingerprint, key.walk.random_generators)]
        start = Start(key.walk, key.variables, takes_turns=self.is_async)
        self._changes.under_way.append(start)
        try:
            with files.Watch(files.with_trees(key.named)) as watch:
                yield (result := SimpleNamespace())
                value = result.value
                if any(code.program.finds_modules for code in key.walk.reached):
                    files.read_modules([*sys.modules])
            if generators != [*map(fingerprint, key.walk.random_generators)]:
                raise _caching.NotKeptError("the call draws from a random generator", value)
            after = self._key_after(key, arguments, keywords, start, value)
        finally:
            self._changes.under_way.remove(start)
        for name, before, now in zip(key.parameters, key.digests, after.digests, strict=False):
            if now != before:
                raise _caching.NotKeptError(_changed(f"argument {name!r}", name), value)
        states, changed_file = watch.outcome(after.named)
        if changed_file is not None:
            raise _caching.NotKeptError(f"{changed_file!r} changed during the call", value)
        if after.name != key.name:
            raise _caching.NotKeptError("what it depends on changed during the call", value)
        if states:
            result.value = WithFiles(value, states)

    def _key_after(
        self,
        key: _Key,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        start: Start,
        value: Any,
    ) -> _Key:
        try:
            after = self._key_of(arguments, keywords, start)
            if after.digests == key.digests:
                return after
            return self._without_filled_caches(key, after, arguments, keywords)
        except _NoKeyError as error:
            raise _caching.NotKeptError(str(error), value) from None

    def _without_filled_caches(
        self, before: _Key, after: _Key, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> _Key:
        """It is no change to an argument that a cached property of it has been worked out."""
        filled = before.walk.filled_caches()
        if not filled or len(after.walk.random_generators) != len(before.walk.random_generators):
            return after
        token = parts.hidden.set(filled)
        try:
            bare = self._key_of(arguments, keywords)
        finally:
            parts.hidden.reset(token)
        if bare.digests == before.digests:
            if len(self._aliases) >= _MOST_ALIASES:
                self._aliases.clear()
            self._aliases.update(zip(after.digests, before.digests, strict=False))
        return bare

    def _key_of(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], start: Start | None = None
    ) -> _Key:
        dependencies = self._depends_on
        if dependencies is not None:
            dependencies = current_values(dependencies, arguments, keywords)
        called = self.function
        if type(called) is not FunctionType:
            called, first, given = unbound(called)
            arguments, keywords = first + arguments, given | keywords
        callee = self._callee
        if callee is None or not callee.is_current(called):
            callee = Callee(called, self._ignore)
            callee.require_known(self._label)
            self._callee = callee
        try:
            bound = callee.bind(arguments, keywords)
        except TypeError as error:
            raise _WrongCallError(error) from None

        walk, under_way = Walk(callee.ignored_variables), self._changes.under_way[:1]
        try:
            digests = walk.digests([*bound.values(), dependencies, callee.enter(walk)])
            digests += walk.last_digests()
        except UnhashableError as error:
            raise _NoKeyError(f"{error}; if the result does not depend on it, use ignore") from None
        except RecursionError:
            raise _NoKeyError("a value is nested too deeply to be hashed") from None
        if self._aliases:
            digests = [self._aliases.get(digest, digest) for digest in digests]
        if start is not None and (foreign := self._changes.adopt(start, walk)):
            raise _NoKeyError(_changed(f"variable {foreign!r}", foreign))
        variables = self._changes.effective(walk, under_way)
        name = self._prefix + _native.digest(b"".join(digests + variables)).hex()
        return _Key(name, walk, bound, digests, variables, walk.named_files())


def _value_of(result: Any) -> Any:
    if type(result) is not WithFiles:
        return result
    files.pass_on(result.states)
    return result.value


class _NoKeyError(Exception):
    """The call is made as if there were no cache."""


class _WrongCallError(_NoKeyError):
    """The arguments do not fit the parameters."""


def _changed(what: str, name: str) -> str:
    return f"its {what} changed during the call; if that makes no difference, use ignore=[{name!r}]"
