"""Signs that an object matters as itself, so that no copy can stand in for it."""

from __future__ import annotations

import copyreg
import datetime
import mmap
import sys
import types
import weakref
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from spillway._survey import pickles_as

# Their objects are values, though many of their inner parts define no equality.
DATA_LIBRARIES = {"numpy", "pandas", "polars", "pyarrow", "scipy", "sparse", "xarray"}
# Caches refer to these weakly, and a pickle finds or makes their like.
_CACHED = (
    *(type, datetime.tzinfo, types.ModuleType),
    *(types.FunctionType, types.BuiltinFunctionType, types.CodeType),
)


def library_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def is_watched(value: Any) -> bool:
    """Whether the end of this very object would run a finalizer, or clear a weak reference."""
    references = weakref.getweakrefs(value)
    if not references or isinstance(value, _CACHED):
        return False
    # A frame's parts refer weakly to each other, but with no callback.
    return library_of(type(value)) not in DATA_LIBRARIES or any(
        type(reference) not in weakref.ProxyTypes and reference.__callback__
        for reference in references
    )


def bases_of(array: Any) -> Iterator[Any]:
    """All that an array's memory is borrowed from."""
    while True:
        array = array.obj if type(array) is memoryview else getattr(array, "base", None)
        if array is None:
            return
        yield array


def has_live_memory(array: Any) -> bool:
    """Whether it is a mapping, which others may write, or belongs to an object that is watched."""
    return any(isinstance(base, mmap.mmap) or is_watched(base) for base in bases_of(array))


@lru_cache(maxsize=1024)
def equals_only_itself(kind: Any) -> bool:
    library = library_of(kind)
    if library in DATA_LIBRARIES or library in ("builtins", "spillway") or "_cython" in library:
        return False
    if issubclass(kind, _CACHED):
        return False
    return kind.__eq__ is object.__eq__ and bool(kind.__dictoffset__ or hasattr(kind, "__slots__"))


class Sentinels:
    """Objects that have nothing but their identity, or that their module or class holds for others
    to compare with. Each class is looked up once, so one of these serves for one result."""

    def __init__(self) -> None:
        self._held: dict[type, set[int]] = {}

    def __contains__(self, value: Any) -> bool:
        kind = type(value)
        if not pickles_as(kind, object):
            return False
        if not (getattr(value, "__dict__", None) or copyreg._slotnames(kind)):  # type: ignore[attr-defined]
            return True
        if kind not in self._held:
            names = getattr(sys.modules.get(kind.__module__), "__dict__", {})
            self._held[kind] = set(map(id, [*names.values(), *vars(kind).values()]))
        return id(value) in self._held[kind]
