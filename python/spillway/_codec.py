"""Turns values into the buffers of a block, and back.

NumPy and Arrow are never imported to encode: a program that has such a value has imported them.
"""

from __future__ import annotations

import copyreg
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from spillway import _native, _npy
from spillway._errors import WrongTypeError
from spillway._native import private_copy

# Type tags. They and the layouts they stand for are shared with other programs and releases.
RAW = 0
ARROW_IPC = int.from_bytes(b"ARROWIPC", "big")
NPY = int.from_bytes(b"NUMPYNPY", "big")
PICKLE = int.from_bytes(b"PYPICKLE", "big")  # Framed: a pickle, then its out-of-band buffers.

# The tag, whether the buffers are framed or just joined, and the buffers.
Encoded: TypeAlias = tuple[int, bool, list[Any]]


def _array_type() -> Any:
    return getattr(sys.modules.get("numpy"), "ndarray", None)


def reducers() -> dict[type, Callable[[Any], Any]]:
    """What we add to a pickler's dispatch table."""
    return {kind: _reduce_array} if (kind := _array_type()) else {}


def _new_pickler(stream: io.BytesIO, protocol: int, *, buffer_callback: Any) -> pickle.Pickler:
    pickler = pickle.Pickler(stream, protocol, buffer_callback=buffer_callback)
    pickler.dispatch_table = copyreg.dispatch_table | reducers()
    return pickler


def encode(value: Any, new_pickler: Callable[..., pickle.Pickler] = _new_pickler) -> Encoded:
    """Refers to the value's large buffers without copying them."""
    kind = type(value)
    if kind is _array_type() and value.flags.c_contiguous and _npy.is_number(value.dtype):
        return NPY, False, [_npy.header(value.dtype, value.shape), value]
    if kind is bytes or kind is memoryview:
        return encode_bytes(value)
    if kind.__name__ == "Table" and _is_plain_arrow_table(value):
        return ARROW_IPC, False, _arrow_pieces(value)
    stream = io.BytesIO()
    parts: list[Any] = [None]
    new_pickler(stream, 5, buffer_callback=parts.append).dump(value)
    parts[0] = stream.getvalue()
    return PICKLE, True, parts


def encode_bytes(data: Any) -> Encoded:
    view = memoryview(data)
    return RAW, False, [view if view.c_contiguous else view.tobytes()]


def decode(name: str, tag: int, block: memoryview, copy: bool) -> Any:
    if tag == NPY:
        return _npy.load(private_copy(block) if copy else block)
    if tag == PICKLE:
        return unpickle(_native.split_parts(block), copy)
    if tag == RAW:
        return _native.to_bytes(block)
    if tag == ARROW_IPC:
        import pyarrow

        return pyarrow.ipc.open_stream(private_copy(block) if copy else block).read_all()
    raise WrongTypeError(
        f"block {name!r} holds a typed value (tag {tag:#x}) that Python cannot decode;"
        " read it with get_bytes"
    )


def unpickle(parts: list[Any], copy: bool) -> Any:
    buffers = parts[1:]
    return pickle.loads(parts[0], buffers=map(private_copy, buffers) if copy else buffers)


def _is_plain_arrow_table(value: Any) -> bool:
    """IPC would turn an extension type that the reader has not registered into its storage type."""
    arrow = sys.modules.get("pyarrow")
    return (
        arrow is not None
        and type(value) is arrow.Table
        and not any(isinstance(kind, arrow.ExtensionType) for kind in value.schema.types)
    )


class _Pieces:
    """A file that keeps what it is given. Arrow hands over column buffers by reference."""

    closed = False

    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.write = self.pieces.append


def _arrow_pieces(table: Any) -> list[Any]:
    sink = _Pieces()
    with sys.modules["pyarrow"].ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.pieces


def _reduce_array(array: Any) -> Any:
    """NumPy's own pickling copies dates, times and strided arrays into the pickle itself."""
    dtype = array.dtype
    if dtype.hasobject or array.nbytes == 0 or dtype.kind not in "biufcmMSUV":
        return array.__reduce_ex__(5)
    order = "F" if array.flags.fnc else "C"
    data = array.ravel(order).view("u1")
    described = dtype.str if _npy.is_number(dtype) else dtype  # A string pickles much faster.
    return rebuild_array, (pickle.PickleBuffer(data), described, array.shape, order)


def rebuild_array(data: Any, dtype: Any, shape: tuple[int, ...], order: Any) -> Any:
    """Stored pickles refer to this by name."""
    import numpy

    # Pickle marks a buffer read-only if its source was, but a private copy is to be writable.
    if type(data) is memoryview and type(data.obj) is _native.Window:
        data = data.obj
    return numpy.ndarray(shape, dtype, data, order=order)
