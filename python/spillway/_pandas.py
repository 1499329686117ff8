"""pandas' columns of Arrow types in a pickle.

Its own pickling joins their chunks, which copies them all and changes some.
"""

from __future__ import annotations

from typing import Any

from spillway._survey import Reducer, Survey


def reducer_for(kind: type, pandas: Any) -> Reducer | None:
    return _reduce_column if kind is pandas.arrays.ArrowExtensionArray else None


def _reduce_column(column: Any, survey: Survey) -> Any:
    return type(column), (column.__arrow_array__(),)
