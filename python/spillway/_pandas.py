"""The parts of a frame that pandas' own pickling would copy before we see them."""

from __future__ import annotations

from typing import Any

from spillway._survey import Reducer, Survey


def reducer_for(kind: type, pandas: Any) -> Reducer | None:
    if kind.__module__ == "pandas.core.internals.blocks":
        return _reduce_block
    return _reduce_column if kind is pandas.arrays.ArrowExtensionArray else None


def _reduce_block(block: Any, survey: Survey) -> Any:
    """Its `__reduce_ex__` makes the array dense, even a broadcast one."""
    return block.__reduce__()


def _reduce_column(column: Any, survey: Survey) -> Any:
    """pandas would join the chunks of this Arrow column, which changes some."""
    return type(column), (column.__arrow_array__(),)
