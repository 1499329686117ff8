"""NumPy arrays in a pickle.

NumPy's own pickling copies dates, times, strided arrays and subclasses into the pickle itself, and
forgets the attributes of a subclass.
"""

from __future__ import annotations

import contextlib
import copyreg
import pickle
import sys
from typing import Any

from spillway import _native, _npy
from spillway._survey import Reducer, Survey, pickles_as


def reducer_for(kind: type, numpy: Any) -> Reducer | None:
    if kind is numpy.ndarray:
        return _reduce_array
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", numpy.ndarray)
    base = masked if issubclass(kind, masked) else numpy.ndarray
    return _reduce_subclass if issubclass(kind, base) and pickles_as(kind, base) else None


def _reduce_array(array: Any, survey: Survey) -> Any:
    dtype = array.dtype
    if dtype.hasobject or dtype.itemsize == 0 or dtype.kind not in "biufcmMSUV":
        return NotImplemented
    order: str | tuple[int, ...]
    if array.flags.forc:
        order = "F" if array.flags.fnc else "C"
        data = array.ravel(order)
    else:
        # The axes keep their order in memory, which decides speed and how sums are rounded.
        dense = array.copy("K")
        order = "C" if dense.flags.c_contiguous else dense.strides
        data = dense.ravel("K")
    described = dtype.str if _npy.is_number(dtype) else dtype  # A string pickles much faster.
    return rebuild_array, (pickle.PickleBuffer(data.view("u1")), described, array.shape, order)


def rebuild_array(data: Any, dtype: Any, shape: tuple[int, ...], order: Any) -> Any:
    """`order` is "C", "F" or the strides."""
    import numpy

    # Pickle marks a buffer read-only if its source was, but ours are to be writable.
    if type(data) is memoryview and type(data.obj) is _native.Window:
        data = data.obj
    if type(order) is tuple:
        return numpy.ndarray(shape, dtype, data, 0, order)
    return numpy.ndarray(shape, dtype, data, 0, None, order)


def _reduce_subclass(array: Any, survey: Survey) -> Any:
    attributes = dict(getattr(array, "__dict__", ()))
    for name in copyreg._slotnames(type(array)):  # type: ignore[attr-defined]
        with contextlib.suppress(AttributeError):
            attributes[name] = object.__getattribute__(array, name)
    if survey.may_drop_attributes:
        attributes = {name: value for name, value in attributes.items() if _can_pickle(value)}
    ndarray = sys.modules["numpy"].ndarray
    arguments = (type(array), ndarray.view(array, ndarray))
    # The attributes come second, as they may refer to the array.
    return rebuild_subclass, arguments, attributes, None, None, rebuild_attributes


def _can_pickle(value: Any) -> bool:
    try:
        pickle.dumps(value, 5, buffer_callback=lambda buffer: None)
    except Exception:
        return False
    return True


def rebuild_subclass(kind: type, array: Any) -> Any:
    return array.view(kind)


def rebuild_attributes(array: Any, attributes: dict[str, Any]) -> None:
    slots = copyreg._slotnames(type(array))  # type: ignore[attr-defined]
    for name, value in attributes.items():
        if name in slots:
            object.__setattr__(array, name, value)
        else:
            vars(array)[name] = value
