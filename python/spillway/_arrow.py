"""Arrow's containers: a table as an IPC stream, and all of them in a pickle.

Arrow's own pickling shares buffers and keeps every type, and all its containers come down to
arrays. But it stores the whole of each buffer, however little of it an array uses.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator
from typing import Any

from spillway._survey import Reducer, Survey


def reducer_for(kind: type, arrow: Any) -> Reducer | None:
    if issubclass(kind, arrow.Array) and kind.__reduce__ is arrow.Array.__reduce__:
        return _reduce_array
    if kind is arrow.Tensor:
        return _reduce_tensor
    return _reduce_buffer if kind is arrow.Buffer else None


def _reduce_array(array: Any, survey: Survey) -> Any:
    return _trimmed(array).__reduce__()


def _reduce_buffer(buffer: Any, survey: Survey) -> Any:
    first = survey.arrow_buffers.setdefault((buffer.address, buffer.size), buffer)
    return NotImplemented if first is buffer else (operator.getitem, ((first,), 0))


def _reduce_tensor(tensor: Any, survey: Survey) -> Any:
    return rebuild_tensor, (tensor.to_numpy(), tensor.dim_names or None)


def rebuild_tensor(array: Any, dim_names: list[str] | None) -> Any:
    import pyarrow

    return pyarrow.Tensor.from_numpy(array, dim_names)


def ipc_stream(table: Any) -> list[Any] | None:
    """The pieces of the stream, unless this is no Arrow table or IPC would change it."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None or type(table) is not arrow.Table or not all(map(_suits_ipc, table.columns)):
        return None
    sink = _Pieces()
    try:
        options = arrow.ipc.IpcWriteOptions(allow_64bit=True)
        with arrow.ipc.new_stream(sink, table.schema, options=options) as writer:
            if any(map(_has_scattered_parts, table.schema.types)):
                for batch in table.to_batches():
                    columns = list(map(_trimmed, batch.columns))
                    writer.write_batch(arrow.RecordBatch.from_arrays(columns, schema=table.schema))
            else:
                writer.write_table(table)
    except (arrow.ArrowInvalid, arrow.ArrowNotImplementedError):
        return None  # Such as types nested too deeply.
    return sink.pieces


def _suits_ipc(column: Any) -> bool:
    """IPC forgets an extension type that the reader has not registered, and skips empty chunks,
    whose dictionaries go with them. It cannot hold a dictionary directly inside another."""
    arrow = sys.modules["pyarrow"]
    for kind in _types_within(column.type):
        if isinstance(kind, arrow.ExtensionType):
            return False
        if isinstance(kind, arrow.DictionaryType) and (
            isinstance(kind.value_type, arrow.DictionaryType) or not all(map(len, column.chunks))
        ):
            return False
    return True


class _Pieces:
    """A file that keeps what it is given. Arrow hands over column buffers by reference."""

    closed = False

    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.write = self.pieces.append


def _types_within(kind: Any) -> Iterator[Any]:
    arrow = sys.modules["pyarrow"]
    yield kind
    if isinstance(kind, arrow.BaseExtensionType):
        yield from _types_within(kind.storage_type)
    elif isinstance(kind, arrow.DictionaryType):
        yield from _types_within(kind.value_type)
    else:
        for index in range(kind.num_fields):
            yield from _types_within(kind.field(index).type)


def _is_string_view(kind: Any) -> bool:
    types = sys.modules["pyarrow"].types
    return bool(types.is_string_view(kind) or types.is_binary_view(kind))


def _has_scattered_parts(kind: Any) -> bool:
    """Whether its rows may point anywhere in their buffers, so that no range bounds a slice."""
    arrow = sys.modules["pyarrow"]
    scattered = (arrow.ListViewType, arrow.LargeListViewType, arrow.DenseUnionType)
    return any(isinstance(one, scattered) or _is_string_view(one) for one in _types_within(kind))


def _is_wasteful(held: int, used: int) -> bool:
    return held > used + used // 16 + 256


def _trimmed(array: Any) -> Any:
    """An equal array whose buffers hold little else: this one, if they do already."""
    arrow = sys.modules["pyarrow"]
    if not array.is_cpu or not _is_wasteful(held := array.get_total_buffer_size(), 0):
        return array
    kind = array.type
    try:
        if isinstance(kind, arrow.BaseExtensionType):
            return kind.wrap_array(_trimmed(array.storage))
        if _is_string_view(kind):
            return _trimmed_strings(array, held)
        if isinstance(kind, arrow.DictionaryType) or not _has_scattered_parts(kind):
            return arrow.concat_arrays([array]) if _is_wasteful(held, array.nbytes) else array
        return _trimmed_nest(array, held)
    except (arrow.ArrowInvalid, arrow.ArrowNotImplementedError, arrow.ArrowCapacityError):
        return array  # Only larger than it need be.


def _trimmed_strings(array: Any, held: int) -> Any:
    import pyarrow as arrow
    import pyarrow.compute as compute

    # A view is four words, of which the first is its string's length.
    first, count = array.offset, len(array)
    words = arrow.Array.from_buffers(arrow.int32(), 4 * (first + count), [None, array.buffers()[1]])
    views = arrow.FixedSizeListArray.from_arrays(words.slice(4 * first), 4)
    text = compute.sum(compute.list_element(views, 0), min_count=0).as_py()
    if not _is_wasteful(held, 16 * count + text):
        return array
    packed = arrow.large_string() if array.type == arrow.string_view() else arrow.large_binary()
    return arrow.concat_arrays([array]).cast(packed).cast(array.type)


def _trimmed_nest(array: Any, held: int) -> Any:
    """First drops the children's rows that no row here uses, and then trims the children."""
    import pyarrow as arrow
    import pyarrow.compute as compute

    kind = array.type
    if isinstance(kind, arrow.ListViewType | arrow.LargeListViewType):
        sizes = array.value_lengths().fill_null(0)
        if compute.sum(sizes, min_count=0).as_py() < len(array.values):
            offsets = compute.subtract(compute.cumulative_sum(sizes), sizes)
            array = array.from_arrays(offsets, sizes, array.flatten(), kind, mask=array.is_null())
    if array.offset or held > array.nbytes:
        array = arrow.concat_arrays([array])

    if isinstance(kind, arrow.RunEndEncodedType):
        return array.from_arrays(array.run_ends, _trimmed(array.values), kind)
    buffers = array.buffers()[: kind.num_buffers]
    if isinstance(kind, arrow.DenseUnionType):
        buffers[2], children = _used_by_dense_union(array)
    elif isinstance(kind, arrow.StructType | arrow.UnionType):
        children = [array.field(index) for index in range(kind.num_fields)]
    else:
        children = [array.values]
    return arrow.Array.from_buffers(
        kind, len(array), buffers, children=list(map(_trimmed, children))
    )


def _used_by_dense_union(array: Any) -> tuple[Any, list[Any]]:
    """New offsets, and the range of each child that they point into."""
    import pyarrow.compute as compute

    offsets, children = array.offsets, []
    for index, code in enumerate(array.type.type_codes):
        rows = compute.equal(array.type_codes, code)
        low, high = compute.min_max(offsets.filter(rows)).values()
        if not low.is_valid:
            children.append(array.field(index).slice(0, 0))
            continue
        children.append(array.field(index)[low.as_py() : high.as_py() + 1])
        offsets = compute.if_else(rows, compute.subtract(offsets, low), offsets)
    return offsets.buffers()[1], children
