"""Which results can go through a pickle unchanged.

A stock worker hands the next task the very object that the last returned. So a result may be shared
only if no task could tell it from its copy.
"""

from __future__ import annotations

import copyreg
import pickle
import sys
from functools import lru_cache
from typing import Any

import cloudpickle

from spillway import _pickling, _tensors
from spillway._libraries import is_a
from spillway._survey import Survey

# Libraries whose own classes are known to pickle all that matters. Not `distributed`: a future or
# a lock is more than its name.
_TRUSTED = sys.stdlib_module_names | {
    *("dask", "numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "torch"),
    *("dateutil", "PIL", "pytz", "shapely", "sparse", "xarray"),
}
# Those whose hooks also keep whatever a subclass adds.
_TRUSTED_WITH_SUBCLASSES = {"attr", "dataclasses", "enum", "sklearn", "torch"}
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Raises PicklingError rather than lose anything. Classes may be from the client's script."""

    survey: Survey

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type) and would_change(value):
            raise pickle.PicklingError(f"a pickle would change this {type(value).__name__}")
        self.survey.may_drop_attributes = False
        reduced = _pickling.reduce(value, self.survey)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def would_change(value: Any) -> bool:
    kind = type(value)
    if not _pickles_whole(kind):  # type: ignore[arg-type]
        return True
    if is_a(value, "numpy", "ndarray"):
        return _repeats_its_memory(value)
    if is_a(value, "torch", "Tensor"):
        return not value.is_leaf or value.grad is not None or bool(value._backward_hooks)
    if kind.__name__ in ("DataFrame", "Series"):
        kept = getattr(kind, "_metadata", ())
        return any(name[0] != "_" and name not in kept for name in getattr(value, "__dict__", ()))
    return False


@lru_cache(maxsize=1024)
def _pickles_whole(kind: type) -> bool:
    # A bare object is only its identity, a memoryview would come back as bytes, and a finalizer
    # would run for each copy.
    if kind is object or kind is memoryview or hasattr(kind, "__del__"):
        return False
    library = _library_of(kind)
    if library in _TRUSTED or library.startswith("_cython"):  # The type of its functions.
        return True
    if kind is _tensors.StorageRange:
        return True
    if kind in copyreg.dispatch_table:
        return False
    return _pickling.reducer_for(kind) is not None or all(
        _library_of(hook) in _TRUSTED_WITH_SUBCLASSES
        for name in _HOOKS
        if (hook := getattr(kind, name, None)) is not getattr(object, name, None)
    )


def _library_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _repeats_its_memory(array: Any) -> bool:
    """A broadcast array, or one of sliding windows, would be stored at its full size."""
    steps = zip(array.shape, array.strides, strict=True)
    span = array.itemsize + sum((length - 1) * abs(stride) for length, stride in steps)
    return bool(array.size and span < array.nbytes)
