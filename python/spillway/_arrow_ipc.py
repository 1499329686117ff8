"""A table or a record batch as an IPC stream, where that keeps all of it."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

from spillway._arrow_trimming import Dictionaries, has_scattered_parts, trimmed, types_within


def ipc_stream(value: Any) -> list[Any] | None:
    """The pieces of the stream, unless this is no table or record batch, or IPC would change it."""
    arrow: Any = sys.modules.get("pyarrow")  # Perhaps half imported, by another thread.
    if type(value) not in (getattr(arrow, "Table", None), getattr(arrow, "RecordBatch", None)):
        return None
    schema = value.schema
    kinds = [kind for column_type in schema.types for kind in types_within(column_type)]
    if not (all(map(_suits_ipc, kinds)) and survives_ipc(schema)):
        return None
    sink = _Pieces()
    dictionaries: Dictionaries = {}
    try:
        batches = _batches(value, any(isinstance(kind, arrow.DictionaryType) for kind in kinds))
        if batches is None:
            return None
        is_scattered = has_scattered_parts(kinds)
        options = arrow.ipc.IpcWriteOptions(allow_64bit=True)
        with arrow.ipc.new_stream(sink, schema, options=options) as writer:
            for batch in batches:
                if is_scattered or not batch.num_rows:  # IPC cuts neither loose from its parent.
                    columns = [trimmed(column, dictionaries) for column in batch.columns]
                    batch = arrow.RecordBatch.from_arrays(columns, schema=schema)
                if _garbles_late_starts() and any(map(_starts_late, map(_data_of, batch.columns))):
                    return None
                writer.write_batch(batch)
    except (arrow.ArrowInvalid, arrow.ArrowNotImplementedError):
        return None  # Such as types nested too deeply.
    return sink.pieces


def _suits_ipc(kind: Any) -> bool:
    """A reader forgets an extension type that it has not registered. Older writers garble one
    around a type that has no validity bitmap."""
    arrow = sys.modules["pyarrow"]
    if not isinstance(kind, arrow.BaseExtensionType):
        return True
    if isinstance(kind, arrow.ExtensionType) or kind.storage_type == arrow.null():
        return False
    return not isinstance(kind.storage_type, arrow.UnionType | arrow.RunEndEncodedType)


def survives_ipc(schema: Any) -> bool:
    """IPC writes more than it reads back. A field has room for one extension around one
    dictionary, and its own metadata can pass for an extension."""
    arrow = sys.modules["pyarrow"]
    try:
        return bool(arrow.ipc.read_schema(schema.serialize()).equals(schema))
    except (arrow.ArrowException, OSError):
        return False


@cache
def _garbles_late_starts() -> bool:
    """Older writers take an array that is no slice to have a first offset of zero."""
    arrow = sys.modules["pyarrow"]
    offsets = arrow.py_buffer(b"".join(one.to_bytes(4, sys.byteorder) for one in (1, 2)))
    late = arrow.Array.from_buffers(arrow.binary(), 1, [None, offsets, arrow.py_buffer(b"abc")])
    batch = arrow.record_batch([late], ["late"])
    return not arrow.ipc.read_record_batch(batch.serialize(), batch.schema).equals(batch)


def _data_of(array: Any) -> Any:
    _, (data,) = array.__reduce__()
    return data


def _starts_late(data: Any) -> bool:
    """Takes the parts of an array, as Arrow pickles them."""
    arrow = sys.modules["pyarrow"]
    kind, _, _, offset, buffers, children, dictionary = data
    kind = getattr(kind, "storage_type", kind)
    if isinstance(kind, arrow.ListType | arrow.MapType) or kind in (arrow.binary(), arrow.utf8()):
        width = 4
    elif isinstance(kind, arrow.LargeListType) or kind in (
        arrow.large_binary(),
        arrow.large_utf8(),
    ):
        width = 8
    else:
        width = 0
    if width and not offset and buffers[1] and any(memoryview(buffers[1])[:width]):
        return True
    return any(map(_starts_late, [dictionary] if dictionary else children))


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
