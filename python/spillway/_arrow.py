"""Arrow's containers: a table as an IPC stream, and all of them in a pickle.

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


def ipc_stream(table: Any) -> list[Any] | None:
    """The pieces of the stream, unless this is no Arrow table or IPC would change it."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None or type(table) is not arrow.Table or not all(map(_suits_ipc, table.columns)):
        return None
    sink = _Pieces()
    dictionaries: Dictionaries = {}
    try:
        options = arrow.ipc.IpcWriteOptions(allow_64bit=True)
        with arrow.ipc.new_stream(sink, table.schema, options=options) as writer:
            if any(map(has_scattered_parts, table.schema.types)):
                for batch in table.to_batches():
                    columns = [trimmed(column, dictionaries) for column in batch.columns]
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
    for kind in types_within(column.type):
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
