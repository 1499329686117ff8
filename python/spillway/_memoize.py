"""Caches a function's results in a store; see `Store.memoize`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from spillway import _caching, _native
from spillway._errors import Error, InvalidArgumentError
from spillway._fingerprint import StandIn, fingerprint, module_of

if TYPE_CHECKING:
    from spillway._store import Store

_LONGEST_LABEL = 200  # In bytes, so that the whole name fits in 255.


def memoized(
    store: Store, function: Callable[..., Any], ttl: float | None, ignore: frozenset[str]
) -> Any:
    memo = _Memo(store, function, ttl, ignore)

    # A real function, so that it binds as a method and pickles as the original would.
    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return memo.call(arguments, keywords)

    wrapper.cache_clear = memo.clear  # type: ignore[attr-defined]
    return wrapper


class _Memo(StandIn):
    def __init__(
        self, store: Store, function: Callable[..., Any], ttl: float | None, ignore: frozenset[str]
    ) -> None:
        if not callable(function):
            raise TypeError(
                f"memoize decorates a function, not {type(function).__name__};"
                " give ttl and ignore by keyword"
            )
        self._label = getattr(function, "__qualname__", type(function).__qualname__)
        lazy = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if any(check(function) for check in lazy):
            raise TypeError(
                f"cannot memoize {self._label}: it returns a coroutine or a generator, not a value"
            )
        self._store = store
        self.function = function
        if ttl is not None and _native.seconds(ttl, "ttl") == 0:
            raise InvalidArgumentError("ttl must be more than 0 seconds, or None for no limit")
        self._ttl = ttl
        self._signature = _signature_of(function)
        self._ignore = ignore
        parameters = self._signature.parameters
        self._keywords = next((n for n, p in parameters.items() if p.kind is p.VAR_KEYWORD), None)
        if self._keywords is None and (unknown := self._ignore - parameters.keys()):
            raise InvalidArgumentError(
                f"cannot ignore {min(unknown)!r}: {self._label} takes {list(parameters)}"
            )
        label = f"{module_of(function)}.{self._label}".encode(errors="replace")[:_LONGEST_LABEL]
        self._prefix = f"memoize/{label.decode(errors='ignore')}/"

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        name = self._name_for(arguments, keywords)
        client, decode = self._store._client, self._store._decoder(writable=True)
        compute = functools.partial(self.function, *arguments, **keywords)
        options = (None, None, False, False, False, self._ttl)
        computed = False

        def note_and_compute() -> Any:
            nonlocal computed
            computed = True
            return compute()

        def decode_unless_stale(name: str, block: tuple[int, memoryview]) -> Any:
            try:
                return decode(name, block)
            except (Error, MemoryError):
                raise
            except Exception as error:
                if computed:
                    raise
                raise _StaleError(error) from error

        get = functools.partial(
            _caching.get_or_compute, client, name, note_and_compute, options, math.inf
        )
        try:
            return get(decode_unless_stale)
        except _StaleError as error:
            _caching.warn(f"the stored result of {self._label} no longer loads: {error}")
        with contextlib.suppress(KeyError):
            client.remove(name)
        return get(decode)

    def clear(self) -> int:
        return self._store.remove_prefix(self._prefix)

    def _name_for(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{self._label}(): {error}") from None
        bound.apply_defaults()
        parts = [self._code()]
        for parameter, value in bound.arguments.items():
            if parameter in self._ignore:
                continue
            if parameter == self._keywords:
                value = {key: item for key, item in value.items() if key not in self._ignore}
            try:
                parts += [parameter.encode(), fingerprint(value)]
            except Exception as error:
                raise TypeError(
                    f"cannot hash argument {parameter!r} of {self._label} ({error}); if the result"
                    f" does not depend on it, memoize with ignore=[{parameter!r}]"
                ) from error
        return self._prefix + fingerprint(b"".join(parts)).hex()

    def _code(self) -> bytes:
        """Taken at the first call: its closure is complete by then, and it has yet to change it."""
        known: dict[str, bytes] = vars(self)
        if "_fingerprint" not in known:
            known.setdefault("_fingerprint", fingerprint(self.function))
        return known["_fingerprint"]


class _StaleError(Exception):
    """A result outlived a class that it is made of."""


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return inspect.signature(lambda *arguments, **keywords: None)
