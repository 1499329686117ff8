"""A pickler that keeps the buffers of arrays, tensors and tables out of the pickle itself."""

from __future__ import annotations

import copyreg
import pickle
import sys
from functools import lru_cache
from typing import Any

from spillway import _arrays, _arrow, _native, _pandas, _polars, _tensors
from spillway._survey import Reducer, Survey

_LIBRARIES = {
    "numpy": _arrays,
    "pyarrow": _arrow,
    "pandas": _pandas,
    "polars": _polars,
    "torch": _tensors,
}


@lru_cache(maxsize=1024)
def reducer_for(kind: type) -> Reducer | None:
    """A library counts only if the class descends from it, and so it is fully imported."""
    for base in kind.__mro__:
        library = str(base.__module__).partition(".")[0]
        if library in _LIBRARIES and library in sys.modules:
            reducer: Reducer | None = _LIBRARIES[library].reducer_for(kind, sys.modules[library])
            return reducer
    return None


def reduce(value: Any, survey: Survey) -> Any:
    kind = type(value)
    reducer = reducer_for(kind)  # type: ignore[arg-type]
    if reducer is None or kind in copyreg.dispatch_table:
        return NotImplemented
    return reducer(value, survey)


class Pickler(pickle.Pickler):
    survey: Survey  # If it is given none, it makes one when it needs it.

    reducer_override = _native.reducer_override  # `reduce`, but quick for an ordinary object.
