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

from spillway import _arrays, _pickling, _tensors
from spillway._libraries import is_a
from spillway._survey import Survey
from spillway.dask import _identity
from spillway.dask._identity import is_watched, library_of

# Libraries whose own classes are known to pickle all that matters. Not `distributed`: a future or
# a lock is more than its name.
_TRUSTED_PACKAGES = {
    *_identity.DATA_LIBRARIES,
    *("dask", "dateutil", "PIL", "pytz", "shapely", "sklearn", "torch"),
}
_TRUSTED = sys.stdlib_module_names | _TRUSTED_PACKAGES
# Those whose hooks also keep whatever a subclass adds.
_TRUSTED_WITH_SUBCLASSES = {"attr", "dataclasses", "enum", "sklearn", "torch"}
# The sentinels of `dataclasses` come with any such class from the client's script.
_WITHOUT_SENTINELS = {*_TRUSTED_PACKAGES, "dataclasses"}
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
# What frames keep in themselves, beside what pandas lists.
_FRAME_INTERNALS = {"_attrs", "_df", "_s"}


class Findings:
    """What the objects in one result have shown."""

    def __init__(self) -> None:
        # Whether any may lie in the memory of an input, and so pin its block.
        self.borrows = False
        # Whether any would not equal its copy.
        self.has_identity = False
        self._sentinels = _identity.Sentinels()

    def examine(self, value: Any) -> None:
        """Raises PicklingError if a copy would not do."""
        kind: Any = type(value)
        if would_change(value):
            raise pickle.PicklingError(f"a pickle would change this {kind.__name__}")
        if _identity.equals_only_itself(kind):
            self.has_identity = True
            if library_of(kind) not in _WITHOUT_SENTINELS and value in self._sentinels:
                raise pickle.PicklingError(f"this {kind.__name__} is known by its identity")
        elif is_a(value, "numpy", "ndarray"):
            bases = _identity.bases_of(value)
            self.borrows |= not all(is_a(base, "numpy", "ndarray") for base in bases)
        elif library_of(kind) != "pandas" and _pickling.reducer_for(kind):
            self.borrows = True


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Raises PicklingError rather than lose anything. Classes may be from the client's script."""

    survey: Survey

    def __init__(self, findings: Findings, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._findings = findings

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type):
            self._findings.examine(value)
        self.survey.may_drop_attributes = False
        reduced = _pickling.reduce(value, self.survey)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def would_change(value: Any) -> bool:
    kind: Any = type(value)
    if not _pickles_whole(kind) or is_watched(value):
        return True
    if is_a(value, "numpy", "ndarray"):
        # A task's inputs are writable, so they would come with every repeat spelt out.
        repeats = not value.flags.forc and _arrays.repeats_its_memory(value)
        return repeats or _identity.has_live_memory(value)
    if is_a(value, "torch", "Tensor"):
        has_history = not value.is_leaf or value.grad is not None or bool(value._backward_hooks)
        return has_history or not value.is_cpu
    attributes = getattr(value, "__dict__", {})
    if kind.__name__ in ("DataFrame", "Series"):
        kept = {*getattr(kind, "_metadata", ()), *getattr(kind, "_internal_names_set", ())}
        return not kept.union(_FRAME_INTERNALS).issuperset(attributes)
    # A library's hook may leave out an attribute that is there only to be kept alive.
    return library_of(kind) in _TRUSTED_PACKAGES and any(map(is_watched, attributes.values()))


@lru_cache(maxsize=1024)
def _pickles_whole(kind: type) -> bool:
    # A bare object is only its identity, a memoryview would come back as bytes, and a finalizer
    # would run for each copy.
    if kind is object or kind is memoryview or hasattr(kind, "__del__"):
        return False
    library = library_of(kind)
    if library in _TRUSTED or library.startswith("_cython"):  # The type of its functions.
        return True
    if kind is _tensors.StorageRange:
        return True
    if kind in copyreg.dispatch_table:
        return False
    return _pickling.reducer_for(kind) is not None or all(
        library_of(hook) in _TRUSTED_WITH_SUBCLASSES
        for name in _HOOKS
        if (hook := getattr(kind, name, None)) is not getattr(object, name, None)
    )
