"""NumPy arrays in a pickle.

NumPy's own pickling copies dates, times, strided arrays and subclasses into the pickle itself, and
forgets the attributes of a subclass.
"""

from __future__ import annotations

import contextlib
import copyreg
import pickle
import sys
from contextvars import ContextVar
from typing import Any

from spillway import _native, _npy
from spillway._strides import packing_of
from spillway._survey import Reducer, Survey, pickles_as

# Set for a reader that means to write, to whom each element must be one of its own.
expands_repeats: ContextVar[bool] = ContextVar("expands_repeats", default=False)


def reducer_for(kind: type, numpy: Any) -> Reducer | None:
    if kind is numpy.ndarray:
        return _reduce_array
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", numpy.ndarray)
    base = masked if issubclass(kind, masked) else numpy.ndarray
    return _reduce_subclass if issubclass(kind, base) and pickles_as(kind, base) else None


def _reduce_array(array: Any, survey: Survey) -> Any:
    dtype = array.dtype
    if dtype.hasobject or dtype.itemsize == 0 or dtype.kind not in "biufcmMSUV":
        return _reduce_objects(array)
    order: str | tuple[int, ...]
    if array.flags.forc:
        order = "F" if array.flags.fnc else "C"
        data = array.ravel(order)
    elif repeats_its_memory(array):
        return _reduce_repeating(array)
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
    if type(data) is memoryview and type(data.obj) is _native.Memory:
        data = data.obj
    if type(order) is tuple:
        return numpy.ndarray(shape, dtype, data, 0, order)
    return numpy.ndarray(shape, dtype, data, 0, None, order)


def repeats_its_memory(array: Any) -> bool:
    """As a broadcast array does, or one of sliding windows."""
    return bool(array.size and packing_of(array.shape, array.strides).size < array.size)


def _reduce_repeating(array: Any) -> Any:
    from numpy.lib.stride_tricks import as_strided

    packing = packing_of(array.shape, array.strides)
    lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in array.strides)]
    packed = as_strided(lowest, packing.shape, packing.strides).ravel()
    # Unlike `flags.writeable`, this does not warn about what `broadcast_arrays` returned.
    is_writable = not array.__array_interface__["data"][1]
    layout = (array.shape, packing.packed_strides, packing.packed_offset)
    return rebuild_repeating, (packed, *layout, is_writable)


def rebuild_repeating(
    packed: Any, shape: tuple[int, ...], strides: tuple[int, ...], offset: int, is_writable: bool
) -> Any:
    """`strides` and `offset` count elements."""
    import numpy

    item = packed.itemsize
    steps = [stride * item for stride in strides]
    array = numpy.ndarray(shape, packed.dtype, packed, offset * item, steps)
    if not is_writable:
        array.flags.writeable = False
    return _as_asked(array)


def _reduce_objects(array: Any) -> Any:
    """Only NumPy may make views of these, so the one kind of repeat to keep is a broadcast."""
    if array.flags.forc:
        return NotImplemented
    distinct = array[tuple(slice(None if step else 1) for step in array.strides)]
    if distinct.size == array.size:
        return NotImplemented
    return rebuild_broadcast, (distinct, array.shape)


def rebuild_broadcast(distinct: Any, shape: tuple[int, ...]) -> Any:
    import numpy

    return _as_asked(numpy.broadcast_to(distinct, shape))


def _as_asked(repeating: Any) -> Any:
    return repeating.copy() if expands_repeats.get() else repeating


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
