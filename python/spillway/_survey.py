"""What the parts of one value need to know of each other while it is pickled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from spillway._arrow_trimming import Dictionaries


class Survey:
    def __init__(self) -> None:
        # Every tensor met, which keeps its address from being used again.
        self.tensors: list[Any] = []
        # For the second pass: where in a common storage each tensor is that shares memory.
        self.ties: dict[Any, Any] = {}
        # By address and size, so that a buffer that several Arrow arrays use is stored once.
        self.arrow_buffers: dict[tuple[int, int], Any] = {}
        self.arrow_dictionaries: Dictionaries = {}
        # Whether to leave out an array's attribute that cannot be pickled, as NumPy does with all.
        self.may_drop_attributes = True


# Returns what `__reduce__` would, or NotImplemented to leave the value to its own.
Reducer: TypeAlias = Callable[[Any, Survey], Any]


def pickles_as(kind: type, base: type) -> bool:
    """Whether a subclass has left its base's way of pickling alone."""
    hooks = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
    return all(getattr(kind, hook, None) is getattr(base, hook, None) for hook in hooks)
