"""Caches a function's results in a store; see `Store.memoize`."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import math
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from spillway import _caching, _native
from spillway._errors import Error, InvalidArgumentError
from spillway._fingerprint import StandIn, fingerprint, module_of

if TYPE_CHECKING:
    from spillway._store import Store

_KEY = "_spillway_key"  # On the function itself, to last as long as it does.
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
                if computed or not _caching.fails_again(decode, name, block):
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
        try:
            parts = [_key_of(self.function)]
        except Exception as error:
            raise TypeError(
                f"cannot hash what {self._label} is bound to ({error}); memoize a"
                " function that takes it as an argument, which can be ignored"
            ) from error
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


def _key_of(function: Callable[..., Any]) -> bytes:
    """A function is hashed again only once its code or a captured variable has been replaced.

    What it changes itself, such as a list or a count of its calls, must not make every call miss.
    """
    if not isinstance(function, FunctionType):
        return fingerprint(function)  # Its `self`, or a partial's arguments, count as arguments.
    parts: list[Any] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name not in _assigned_by(function.__code__):
            with contextlib.suppress(ValueError):  # It has no value yet.
                parts.append(cell.cell_contents)
    # Of threads that hash it at once the first counts, as it may already have run for the others.
    if _KEY not in vars(function):
        vars(function).setdefault(_KEY, (parts, fingerprint(function)))
    known: tuple[list[Any], bytes] = vars(function)[_KEY]
    if [*map(id, known[0])] != [*map(id, parts)]:
        known = vars(function)[_KEY] = parts, fingerprint(function)
    return known[1]


@functools.lru_cache(maxsize=1024)
def _assigned_by(code: CodeType) -> frozenset[str]:
    steps = dis.get_instructions(code)
    return frozenset(step.argval for step in steps if step.opname == "STORE_DEREF")


class _StaleError(Exception):
    """A result outlived a class that it is made of."""


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return inspect.signature(lambda *arguments, **keywords: None)
