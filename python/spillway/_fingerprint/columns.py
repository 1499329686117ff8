"""The strings in an array or a table, which is hashed as raw memory, that could name a file."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from spillway import _native
from spillway._fingerprint import data

# Gives the strings whose first component is among those that it is given, or all if none is.
Strings: TypeAlias = Callable[[Collection[str]], list[str]]

_WIDE = f"utf-32-{sys.byteorder[0]}e", "surrogatepass"


def _of_array(value: Any) -> list[Strings]:
    if value.dtype.kind not in "SU":
        return []

    def strings(heads: Collection[str]) -> list[str]:
        array = sys.modules["numpy"].require(value, value.dtype.newbyteorder("="), ["C", "A", "E"])
        cells, joined = array.ravel().view("u1"), "\0".join(heads)
        if array.dtype.kind == "S":
            names = _native.names_in_cells(cells, array.itemsize, os.fsencode(joined))
            return [*map(os.fsdecode, names)]
        names = _native.names_in_wide_cells(cells, array.itemsize // 4, joined.encode(*_WIDE))
        return [name.decode(*_WIDE) for name in names]

    return [strings] if value.size else []


def _of_table(table: Any) -> list[Strings]:
    def strings(heads: Collection[str]) -> list[str]:
        names = _native.names_in_stream(table.__arrow_c_stream__(), os.fsencode("\0".join(heads)))
        return [*map(os.fsdecode, names)]

    return [strings]


def _of_arrow(value: Any) -> list[Strings]:
    return _of_table(data.arrow_table(value))


def _of_polars(value: Any) -> list[Strings]:
    """Only of the columns that can hold strings, as an export may copy."""
    polars, frame = sys.modules["polars"], data.polars_frame(value)
    if polars.Object in frame.dtypes:  # Hashed by its rows.
        return []
    columns = [column for column in frame.get_columns() if not column.dtype.is_numeric()]
    return _of_table(polars.DataFrame(columns)) if columns else []


# By the package and the name of a class, which covers its subclasses.
FINDERS: dict[tuple[str, str], Callable[[Any], list[Strings]]] = {
    ("numpy", "ndarray"): _of_array,
    **dict.fromkeys(data.OF_ARROW, _of_arrow),
    **dict.fromkeys(data.OF_POLARS, _of_polars),
}
