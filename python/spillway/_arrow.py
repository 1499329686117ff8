"""Arrow's containers: a table or a record batch as an IPC stream, and all of them in a pickle.

Arrow's own pickling shares buffers and keeps every type, and all its containers come down to
arrays. Those need only be trimmed.
"""

from __future__ import annotations

import operator
import sys
from typing import Any

from spillway._arrow_trimming import Dictionaries, has_scattered_parts, trimmed, types_within
from spillway._survey import Reducer, Survey


def reducer_for(kind: type, arrow: Any) -> Reducer | None:
    if issubclass(kind, arrow.Array) and kind.__reduce__ is arrow.Array.__reduce__:
        return _reduce_array
    if kind is arrow.Tensor:
        return _reduce_tensor
    return _reduce_buffer if kind is arrow.Buffer else None


def _reduce_array(array: Any, survey: Survey) -> Any:
    return trimmed(array, survey.arrow_dictionaries).__reduce__()


def _reduce_buffer(buffer: Any, survey: Survey) -> Any:
    first = survey.arrow_buffers.setdefault((buffer.address, buffer.size), buffer)
    return NotImplemented if first is buffer else (operator.getitem, ((first,), 0))


def _reduce_tensor(tensor: Any, survey: Survey) -> Any:
    return rebuild_tensor, (tensor.to_numpy(), tensor.dim_names or None)


def rebuild_tensor(array: Any, dim_names: list[str] | None) -> Any:
    import pyarrow

    return pyarrow.Tensor.from_numpy(array, dim_names)


def ipc_stream(value: Any) -> list[Any] | None:
    """The pieces of the stream, unless this is no table or record batch, or IPC would change it."""
    arrow: Any = sys.modules.get("pyarrow")  # Perhaps half imported, by another thread.
    if type(value) not in (getattr(arrow, "Table", None), getattr(arrow, "RecordBatch", None)):
        return None
    kinds = [kind for column_type in value.schema.types for kind in types_within(column_type)]
    if not all(map(_suits_ipc, kinds)):
        return None
    sink = _Pieces()
    dictionaries: Dictionaries = {}
    try:
        batches = _batches(value, any(isinstance(kind, arrow.DictionaryType) for kind in kinds))
        if batches is None:
            return None
        is_scattered = any(map(has_scattered_parts, value.schema.types))
        options = arrow.ipc.IpcWriteOptions(allow_64bit=True)
        with arrow.ipc.new_stream(sink, value.schema, options=options) as writer:
            for batch in batches:
                if is_scattered or not batch.num_rows:  # IPC cuts neither loose from its parent.
                    columns = [trimmed(column, dictionaries) for column in batch.columns]
                    writer.write_batch(arrow.RecordBatch.from_arrays(columns, schema=value.schema))
                else:
                    writer.write_batch(batch)
    except (arrow.ArrowInvalid, arrow.ArrowNotImplementedError):
        return None  # Such as types nested too deeply.
    return sink.pieces


def _suits_ipc(kind: Any) -> bool:
    """IPC forgets an extension type that the reader has not registered. It cannot hold a
    dictionary directly inside another."""
    arrow = sys.modules["pyarrow"]
    if isinstance(kind, arrow.DictionaryType):
        return not isinstance(kind.value_type, arrow.DictionaryType)
    return not isinstance(kind, arrow.ExtensionType)


def _batches(value: Any, has_dictionaries: bool) -> list[Any] | None:
    """Arrow's own way skips a table's empty chunks, whose dictionaries would go with them. They
    can be kept only if all columns are cut alike."""
    arrow = sys.modules["pyarrow"]
    if type(value) is arrow.RecordBatch:
        return [value]
    chunks = [column.chunks for column in value.columns] if has_dictionaries else []
    cuts = {tuple(map(len, column)) for column in chunks}
    if all(map(all, cuts)):
        return list(value.to_batches())
    if len(cuts) > 1:
        return None
    rows = map(list, zip(*chunks, strict=True))
    return [arrow.RecordBatch.from_arrays(columns, schema=value.schema) for columns in rows]


class _Pieces:
    """A file that keeps what it is given. Arrow hands over column buffers by reference."""

    closed = False

    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.write = self.pieces.append
