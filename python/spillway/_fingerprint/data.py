"""The parts of arrays, tensors and frames: their contents, however those lie in memory."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Callable, Collection
from pickle import PickleBuffer
from typing import Any

OF_ARROW = [("pyarrow", name) for name in ("Table", "RecordBatch", "Array", "ChunkedArray")]
OF_POLARS = [("polars", name) for name in ("DataFrame", "Series")]

_OF_EVERY_MASKED_ARRAY = {
    *("_mask", "_sharedmask", "_fill_value", "_isfield", "_baseclass", "_basedict", "_optinfo")
}
_OF_EVERY_FRAME = {"_attrs", "_metadata", "_typ"}
_OF_EVERY_MEMORY_MAP = {"_mmap", "filename", "offset", "mode"}


def _array_parts(value: Any) -> list[object]:
    array = sys.modules["numpy"].asarray(value)
    dtype = array.dtype
    data: object
    if mapped := _place_in_file(array):
        data = mapped
    elif dtype.hasobject or array.nbytes == 0:
        data = array.ravel().tolist()
    elif dtype.names:  # Field by field, as the padding may hold anything.
        data = [array[name] for name in dtype.names]
    else:
        data = PickleBuffer(array.ravel().view("u1"))
    is_simple = dtype.kind in "biufcmMOSU" and not dtype.metadata
    described = f"\0{type(dtype).__name__} {dtype.str}" if is_simple else dtype
    of_library = _OF_EVERY_MASKED_ARRAY if hasattr(value, "_mask") else _OF_EVERY_MEMORY_MAP
    return [described, array.shape, data, _attributes(value, of_library)]


def _place_in_file(array: Any) -> list[object] | None:
    """A read-only map, which may be far larger than memory, counts by its file."""
    root = array
    while hasattr(root.base, "dtype"):
        root = root.base
    if not isinstance(root.base, mmap.mmap) or getattr(root, "mode", None) != "r":
        return None
    start = root.offset + array.ctypes.data - root.ctypes.data
    return root.filename and [str(root.filename), start, array.strides]


def _attributes(value: Any, of_library: Collection[str]) -> dict[str, object]:
    """Those that the user has set. An accessor, as pandas has, is kept there on first use."""
    names = getattr(value, "__dict__", {})
    return {
        name: names[name]
        for name in sorted(names.keys() - of_library)
        if not isinstance(getattr(type(value), name, None), type) or isinstance(names[name], type)
    }


def _masked_array_parts(value: Any) -> list[object]:
    return [*_array_parts(value), value.mask, value.fill_value]


def _tensor_parts(value: Any) -> list[object]:
    torch = sys.modules["torch"]
    tensor = value.detach()
    if tensor.is_nested:
        return [*tensor.unbind()]
    if tensor.is_quantized:
        data = [tensor.int_repr(), tensor.dequantize()]
    elif tensor.layout != torch.strided:
        entries = tensor.to_sparse().coalesce()
        data = [entries.indices(), entries.values()]
    elif tensor.is_meta or tensor.numel() == 0:
        data = []
    else:
        flat = tensor.cpu().resolve_conj().resolve_neg().contiguous()
        data = [PickleBuffer(flat.as_strided([flat.numel()], [1]).view(torch.uint8).numpy())]
    described = f"\0{value.dtype} {value.layout} {value.device} {value.shape}"
    # With gradients on, the same call returns a tensor with a history.
    gradient = value.requires_grad and [torch.is_grad_enabled(), value.is_leaf and value.grad]
    return [described, gradient, data, vars(value)]


def _frame_parts(value: Any) -> list[object]:
    columns = [column.array for _, column in value.items()]
    return [value.columns, value.index, columns, _pandas_attributes(value)]


def _series_parts(value: Any) -> list[object]:
    return [value.name, value.index, value.array, _pandas_attributes(value)]


def _pandas_attributes(value: Any) -> list[object]:
    named = [getattr(value, name, None) for name in value._metadata]
    own = _attributes(value, {*value._internal_names_set, *value._metadata, *_OF_EVERY_FRAME})
    return [value.attrs, value.flags.allows_duplicate_labels, named, own]


def _index_parts(value: Any) -> list[object]:
    own = _attributes(
        value, [name for name in vars(value) if name[0] == "_" or name == "sortorder"]
    )
    if value.nlevels > 1 or hasattr(value, "levels"):
        return [own, [*value.names], [*value.levels], [*value.codes]]
    if hasattr(value, "step"):
        return [own, value.name, value.start, value.stop, value.step]
    return [own, value.name, value.array, getattr(value, "freq", None)]


def _backed_array_parts(value: Any) -> list[object]:
    """Its pickle also has whatever it has cached."""
    return [value.dtype, value._ndarray, getattr(value, "_freq", None)]


def arrow_table(value: Any) -> Any:
    arrow = sys.modules["pyarrow"]
    if isinstance(value, arrow.Array | arrow.ChunkedArray):
        return arrow.table({"": value})
    return arrow.Table.from_batches([value]) if isinstance(value, arrow.RecordBatch) else value


def _arrow_parts(value: Any) -> list[object]:
    """IPC writes only what a slice covers."""
    arrow = sys.modules["pyarrow"]
    table = arrow_table(value).combine_chunks()
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return [PickleBuffer(sink.getvalue())]


def polars_frame(value: Any) -> Any:
    return value.to_frame() if isinstance(value, sys.modules["polars"].Series) else value


def _polars_parts(value: Any) -> list[object]:
    polars = sys.modules["polars"]
    frame = polars_frame(value)
    own = _attributes(value, ("_df", "_s"))
    if polars.Object in frame.dtypes:  # IPC would write their addresses.
        return [own, str(frame.schema), frame.rows()]
    # The newer layout of strings depends on how they came about.
    stream = frame.rechunk().write_ipc_stream(None, compat_level=polars.CompatLevel.oldest())
    return [own, str(frame.schema), PickleBuffer(stream.getbuffer())]


# By the package and the name of a class, which covers its subclasses.
RULES: dict[tuple[str, str], Callable[[Any], list[object]]] = {
    ("numpy", "ndarray"): _array_parts,
    ("numpy", "MaskedArray"): _masked_array_parts,
    ("numpy", "str_"): lambda text: [str.__str__(text)],  # Its pickle would hide a file's name.
    ("torch", "Tensor"): _tensor_parts,
    ("pandas", "DataFrame"): _frame_parts,
    ("pandas", "Series"): _series_parts,
    ("pandas", "Index"): _index_parts,
    ("pandas", "NDArrayBackedExtensionArray"): _backed_array_parts,
    ("pandas", "ArrowExtensionArray"): lambda value: [value.dtype, value.__arrow_array__()],
    **dict.fromkeys(OF_ARROW, _arrow_parts),
    **dict.fromkeys(OF_POLARS, _polars_parts),
}
