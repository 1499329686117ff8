"""Hashes values by their contents, alike in every process.

A pickle will not do as it is: its bytes depend on which objects are identical, on the order of
sets, on how arrays lie in memory and on the addresses of tensors, and it has only the name of a
function. So this takes a value apart as pickle would, and gives the parts to XXH3.
"""

from __future__ import annotations

import copyreg
import os
import pickle
import sys
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from spillway._caching import fails_again
from spillway._libraries import is_a
from spillway._native import digest

_ATOMS = frozenset([type(None), bool, int, float, complex, str])
_ARROW_CONTAINERS = ("Table", "RecordBatch", "Array", "ChunkedArray")
# All that decides what code does. Its file and its line numbers do not.
_CODE_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_flags"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_exceptiontable"),
)


class StandIn:
    """Gives the results of `function`, so its own state is no part of its meaning."""

    function: Any


def fingerprint(value: object) -> bytes:
    """16 bytes. Raises what pickle would for a value that cannot be taken apart."""
    return _Walk().visit(value)


def module_of(function: Any) -> str:
    """A spawned process knows the main script by another name."""
    module = getattr(function, "__module__", None) or ""
    return "__main__" if module == "__mp_main__" else module


class _Walk:
    def __init__(self, enclosing: dict[int, int] | None = None) -> None:
        self._enclosing = enclosing or {}  # The depth of each object that we are inside of.
        self._done: dict[int, tuple[object, bytes]] = {}  # Keeping an object keeps its id its own.

    def visit(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _ATOMS:
            return digest(pickle.dumps(value, 5))
        key = id(value)
        if key in self._done:
            return self._done[key][1]
        if key in self._enclosing:
            return digest(b"cycle %d" % self._enclosing[key])
        self._enclosing[key] = len(self._enclosing)
        try:
            label = f"{module_of(kind)}.{kind.__qualname__}:".encode(errors="backslashreplace")
            result = digest(label + self._contents(value))
        finally:
            del self._enclosing[key]
        self._done[key] = value, result
        return result

    def _ordered(self, parts: Iterable[object]) -> bytes:
        return b"".join(map(self.visit, parts))

    def _unordered(self, parts: Iterable[object]) -> bytes:
        return b"".join(sorted(map(self.visit, parts)))

    def _contents(self, value: Any) -> bytes:
        kind = type(value)
        if kind is bytes or kind is bytearray:
            return digest(value)
        if kind is tuple or kind is list:
            return self._ordered(value)
        if kind is set or kind is frozenset:
            return self._unordered(value)
        if kind is dict:
            return self._unordered(value.items())
        if kind is CellType:
            return self._captured(value)
        if kind is _Raw:
            return digest(value.buffer)
        return self._ordered(_program_parts(value) or _data_parts(value) or _pickle_parts(value))

    def _captured(self, cell: CellType) -> bytes:
        """A closure or a default may well hold a lock or a stream, out of `ignore`'s reach."""
        try:
            value = cell.cell_contents
        except ValueError:
            return b""
        try:
            return self.visit(value)
        except Exception:
            if not fails_again(self.visit, value):
                raise
            return self.visit(type(value))


class _Raw:
    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer


def _program_parts(value: Any) -> list[object] | None:
    if isinstance(value, FunctionType):
        module = module_of(value)
        script = value.__globals__.get("__file__") if module == "__main__" else None
        home = os.path.realpath(script) if script else module
        keywords = value.__kwdefaults__ or {}
        defaults = [
            CellType(default) for default in (*(value.__defaults__ or ()), *keywords.values())
        ]
        return [home, value.__qualname__, value.__code__, [*keywords], defaults, value.__closure__]
    if isinstance(value, CodeType):
        fields = (getattr(value, field, None) for field in _CODE_FIELDS)
        return [sys.implementation.cache_tag, *fields]
    if isinstance(value, StandIn):
        return [value.function]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, type):
        return [module_of(value), value.__qualname__]
    if isinstance(value, ModuleType):
        return [value.__name__]
    return None


def _data_parts(value: Any) -> list[object] | None:
    if isinstance(value, memoryview):
        return [value.format, value.shape, value.tobytes()]
    if is_a(value, "numpy", "ndarray"):
        return _array_parts(value)
    if is_a(value, "torch", "Tensor"):
        return _tensor_parts(value)
    if is_a(value, "pandas", "DataFrame"):
        columns = [column.array for _, column in value.items()]
        return [value.columns, value.index, columns, _pandas_attributes(value)]
    if is_a(value, "pandas", "Series"):
        return [value.name, value.index, value.array, _pandas_attributes(value)]
    if is_a(value, "pandas.arrays", "ArrowExtensionArray"):
        return [value.dtype, value.__arrow_array__()]
    if is_a(value, "pandas.api.extensions", "ExtensionArray") and hasattr(value, "_ndarray"):
        return [value.dtype, value._ndarray]  # Its pickle also has whatever it has cached.
    if any(is_a(value, "pyarrow", name) for name in _ARROW_CONTAINERS):
        return _arrow_parts(value)
    if is_a(value, "polars", "DataFrame") or is_a(value, "polars", "Series"):
        return _polars_parts(value)
    return None


def _array_parts(value: Any) -> list[object]:
    numpy = sys.modules["numpy"]
    array = numpy.asarray(value)
    if array.dtype.hasobject or array.nbytes == 0:
        data = array.ravel().tolist()
    elif array.dtype.names:  # Field by field, as the padding may hold anything.
        data = [array[name] for name in array.dtype.names]
    else:
        data = _Raw(array.ravel().view("u1"))
    if is_a(value, "numpy.ma", "MaskedArray"):
        return [array.dtype, array.shape, data, value.mask, value.fill_value]
    attributes = None if type(value) is numpy.memmap else getattr(value, "__dict__", None)
    return [array.dtype, array.shape, data, attributes]


def _tensor_parts(value: Any) -> list[object]:
    torch = sys.modules["torch"]
    tensor = value.detach()
    if tensor.is_quantized:
        data = [tensor.int_repr(), tensor.dequantize()]
    elif tensor.layout != torch.strided:
        entries = tensor.to_sparse().coalesce()
        data = [entries.indices(), entries.values()]
    elif tensor.is_meta or tensor.numel() == 0:
        data = []
    else:
        flat = tensor.cpu().resolve_conj().resolve_neg().contiguous()
        data = [_Raw(flat.as_strided([flat.numel()], [1]).view(torch.uint8).numpy())]
    described = str(value.dtype), str(value.layout), str(value.device), tuple(value.shape)
    return [described, value.requires_grad, data, vars(value)]


def _pandas_attributes(value: Any) -> list[object]:
    named = [getattr(value, name, None) for name in value._metadata]
    return [value.attrs, value.flags.allows_duplicate_labels, named]


def _arrow_parts(value: Any) -> list[object]:
    """IPC writes only what a slice covers."""
    arrow = sys.modules["pyarrow"]
    is_column = isinstance(value, arrow.Array | arrow.ChunkedArray)
    table = arrow.table({"": value} if is_column else value).combine_chunks()
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return [_Raw(sink.getvalue())]


def _polars_parts(value: Any) -> list[object]:
    polars = sys.modules["polars"]
    frame = value.to_frame() if isinstance(value, polars.Series) else value
    if polars.Object in frame.dtypes:  # IPC would write their addresses.
        return [str(frame.schema), frame.rows()]
    # The newer layout of strings depends on how they came about.
    stream = frame.rechunk().write_ipc_stream(None, compat_level=polars.CompatLevel.oldest())
    return [str(frame.schema), _Raw(stream.getbuffer())]


def _pickle_parts(value: Any) -> list[object]:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [module_of(value), reduced, getattr(value, "__wrapped__", None)]
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(value, set | frozenset):
        arguments = set(value)
    name = getattr(build, "__qualname__", None)
    builder = (module_of(build), name) if isinstance(build, FunctionType) else build
    return [builder, arguments, state, list(items or ()), list(pairs or ())]
