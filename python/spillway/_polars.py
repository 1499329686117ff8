"""Polars frames and series in a pickle, as Arrow tables: their own pickling copies them twice."""

from __future__ import annotations

import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

from spillway._survey import Reducer, Survey

# Arrow has no such types.
_NOT_IN_ARROW = ("Int128", "UInt128", "Object")


def reducer_for(kind: type, polars: Any) -> Reducer | None:
    if kind is polars.DataFrame:
        return _reduce_frame
    return _reduce_series if kind is polars.Series else None


@cache
def _have_arrow() -> bool:
    return find_spec("pyarrow") is not None


def _suits_arrow(dtype: Any) -> bool:
    if hasattr(dtype, "fields"):
        return bool(dtype.fields) and all(
            "\0" not in field.name and _suits_arrow(field.dtype) for field in dtype.fields
        )
    if hasattr(dtype, "inner"):
        return _suits_arrow(dtype.inner)
    if hasattr(dtype, "ext_storage"):
        return _suits_arrow(dtype.ext_storage())
    return dtype.base_type().__name__ not in _NOT_IN_ARROW


def _reduce_frame(frame: Any, survey: Survey) -> Any:
    polars = sys.modules["polars"]
    if frame.width == 0 or not _have_arrow():
        return NotImplemented
    # On the way through Arrow, an empty name is replaced and a NUL is fatal.
    if not all(
        name and "\0" not in name and _suits_arrow(dtype) for name, dtype in frame.schema.items()
    ):
        return rebuild_from_columns, (frame.get_columns(),)
    # Only at this level are strings laid out as in Polars itself, and so not converted.
    table = frame.to_arrow(compat_level=polars.CompatLevel.newest())
    descending = {
        index: flags["SORTED_DESC"]
        for index, flags in enumerate(frame.flags.values())
        if flags["SORTED_ASC"] or flags["SORTED_DESC"]
    }
    return rebuild_frame, (table, descending)


def _reduce_series(series: Any, survey: Survey) -> Any:
    if not (_have_arrow() and _suits_arrow(series.dtype)):
        return NotImplemented
    return rebuild_series, (series.alias("values").to_frame(), series.name)


def rebuild_frame(table: Any, descending: dict[int, bool]) -> Any:
    """`descending` has the columns that were known to be sorted, which some operations require."""
    import polars

    frame: Any = polars.from_arrow(table, rechunk=False)
    for index, backwards in descending.items():
        frame.replace_column(index, frame.to_series(index).set_sorted(descending=backwards))
    return frame


def rebuild_from_columns(columns: list[Any]) -> Any:
    import polars

    return polars.DataFrame({column.name: column for column in columns})


def rebuild_series(frame: Any, name: str) -> Any:
    return frame.to_series().alias(name)
