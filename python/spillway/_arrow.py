"""Arrow's containers in a pickle.

Arrow's own pickling shares buffers, and all its containers come down to arrays. Those need only be
trimmed, and a few types need what it forgets of them.
"""

from __future__ import annotations

import contextlib
import operator
import pickle
import sys
from typing import Any

from spillway._arrow_ipc import survives_ipc
from spillway._arrow_trimming import trimmed, types_within
from spillway._survey import Reducer, Survey


def reducer_for(kind: type, arrow: Any) -> Reducer | None:
    if issubclass(kind, arrow.Array) and kind.__reduce__ is arrow.Array.__reduce__:
        return _reduce_array
    if issubclass(kind, arrow.Scalar):
        return _reduce_scalar
    reducers: dict[type, Reducer] = {
        arrow.Tensor: _reduce_tensor,
        arrow.Buffer: _reduce_buffer,
        arrow.Table: _reduce_table,
        arrow.RecordBatch: _reduce_table,
        arrow.MapType: _reduce_map_type,
        arrow.FixedSizeListType: _reduce_fixed_size_list_type,
        arrow.DataType: _reduce_named_type,
        arrow.BaseExtensionType: _reduce_named_type,
    }
    return reducers.get(kind)


def _reduce_array(array: Any, survey: Survey) -> Any:
    return trimmed(array, survey.arrow_dictionaries).__reduce__()


def _reduce_scalar(scalar: Any, survey: Survey) -> Any:
    """Arrow pickles its Python value, from which many types cannot be made again."""
    arrow = sys.modules["pyarrow"]
    with contextlib.suppress(Exception):
        if pickle.loads(pickle.dumps(scalar)).equals(scalar):
            return NotImplemented
    _, *inner = types_within(scalar.type)
    # Arrow may crash as it builds an array around one of these.
    if not any(isinstance(one, arrow.BaseExtensionType | arrow.RunEndEncodedType) for one in inner):
        with contextlib.suppress(arrow.ArrowException):
            return operator.getitem, (arrow.repeat(scalar, 1), 0)
    raise pickle.PicklingError(f"cannot store a scalar of {scalar.type}; store a slice of one row")


def _reduce_buffer(buffer: Any, survey: Survey) -> Any:
    first = survey.arrow_buffers.setdefault((buffer.address, buffer.size), buffer)
    return NotImplemented if first is buffer else (operator.getitem, ((first,), 0))


def _reduce_tensor(tensor: Any, survey: Survey) -> Any:
    return rebuild_tensor, (tensor.to_numpy(), tensor.dim_names or None)


def rebuild_tensor(array: Any, dim_names: list[str] | None) -> Any:
    import pyarrow

    return pyarrow.Tensor.from_numpy(array, dim_names)


def _reduce_table(table: Any, survey: Survey) -> Any:
    """Without a column, nothing else would say how many rows there are."""
    if table.num_columns:
        return NotImplemented
    return rebuild_without_columns, (type(table), table.num_rows, table.schema.metadata)


def rebuild_without_columns(kind: Any, rows: int, metadata: dict[bytes, bytes] | None) -> Any:
    import pyarrow

    return kind.from_arrays([pyarrow.nulls(rows)], ["rows"], metadata=metadata).select([])


def _reduce_map_type(kind: Any, survey: Survey) -> Any:
    return sys.modules["pyarrow"].map_, (kind.key_field, kind.item_field, kind.keys_sorted)


def _reduce_fixed_size_list_type(kind: Any, survey: Survey) -> Any:
    return sys.modules["pyarrow"].list_, (kind.value_field, kind.list_size)


def _reduce_named_type(kind: Any, survey: Survey) -> Any:
    """Arrow pickles these by name, and cannot look up those that only its C++ can make."""
    arrow = sys.modules["pyarrow"]
    with contextlib.suppress(ValueError):
        arrow.type_for_alias(str(kind))
        return NotImplemented
    schema = arrow.schema([("", kind)])
    if not survives_ipc(schema):
        raise pickle.PicklingError(f"cannot store Arrow's type {kind}, as it could not be read")
    return rebuild_type, (schema.serialize().to_pybytes(),)


def rebuild_type(schema: bytes) -> Any:
    import pyarrow

    return pyarrow.ipc.read_schema(pyarrow.py_buffer(schema)).field(0).type
