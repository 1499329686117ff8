"""Polars frames and series in a pickle, as Arrow tables: their own pickling copies them twice."""

from __future__ import annotations

import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

from spillway._arrow_trimming import has_views
from spillway._survey import Reducer, Survey

# Arrow has no such types.
_NOT_IN_ARROW = ("Int128", "UInt128", "Object")


def reducer_for(kind: type, polars: Any) -> Reducer | None:
    if _version() < (1, 20):
        return None  # It exports some slices wrongly.
    if kind is polars.DataFrame:
        return _reduce_frame
    return _reduce_series if kind is polars.Series else None


@cache
def _version() -> tuple[int, ...]:
    return tuple(map(int, sys.modules["polars"].__version__.split(".")[:2]))


@cache
def _have_arrow() -> bool:
    return find_spec("pyarrow") is not None


def _suits_arrow(series: Any) -> bool:
    dtype = series.dtype
    if _version() < (2,) and dtype.is_nested():
        # Polars 1 exports some slices of these wrongly.
        inner = (
            [field.dtype for field in dtype.fields] if hasattr(dtype, "fields") else [dtype.inner]
        )
        if any(one.is_nested() or _name_of(one) in ("Categorical", "Enum") for one in inner):
            return False
        if _name_of(dtype) != "List" and series.null_count():
            return False
    return _is_in_arrow(dtype)


def _is_in_arrow(dtype: Any) -> bool:
    if hasattr(dtype, "fields"):
        return bool(dtype.fields) and all(
            "\0" not in field.name and _is_in_arrow(field.dtype) for field in dtype.fields
        )
    if hasattr(dtype, "inner"):
        return _is_in_arrow(dtype.inner)
    if hasattr(dtype, "ext_storage"):
        return _is_in_arrow(dtype.ext_storage())
    return _name_of(dtype) not in _NOT_IN_ARROW


def _name_of(dtype: Any) -> str:
    return str(dtype.base_type().__name__)


def _reduce_frame(frame: Any, survey: Survey) -> Any:
    polars = sys.modules["polars"]
    if frame.width == 0 or not _have_arrow():
        return NotImplemented
    # On the way through Arrow, an empty name is replaced and a NUL is fatal.
    columns = frame.get_columns()
    if not all(one.name and "\0" not in one.name and _suits_arrow(one) for one in columns):
        return rebuild_from_columns, (columns,)
    # Only at this level are strings laid out as in Polars itself, and so not converted.
    level = polars.CompatLevel.newest() if has_views() else polars.CompatLevel.oldest()
    table = frame.to_arrow(compat_level=level)
    descending = {
        index: flags["SORTED_DESC"]
        for index, flags in enumerate(frame.flags.values())
        if flags["SORTED_ASC"] or flags["SORTED_DESC"]
    }
    return rebuild_frame, (table, descending)


def _reduce_series(series: Any, survey: Survey) -> Any:
    if not (_have_arrow() and _suits_arrow(series)):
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
