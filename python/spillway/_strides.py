"""Packs a strided array without its gaps and its repeats, such as broadcasting and windows make."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple


class Packing(NamedTuple):
    # A view from the array's lowest address, with each of its elements and little else.
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    # The array as a view of a copy of that in C order, counted in elements.
    packed_strides: tuple[int, ...]
    packed_offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def packing_of(shape: Sequence[int], strides: Sequence[int]) -> Packing:
    """For an array that is not empty. Axes that run over the same memory are merged into one."""
    moving = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis]]
    lengths: list[int] = []
    steps: list[int] = []
    merged_into = {}
    for axis in sorted(moving, key=lambda axis: abs(strides[axis])):
        length, step = shape[axis], abs(strides[axis])
        if steps:
            common = math.gcd(steps[-1], step)
            merged = ((lengths[-1] - 1) * steps[-1] + (length - 1) * step) // common + 1
            if merged < lengths[-1] * length:
                length, step = merged, common
                del lengths[-1], steps[-1]
        merged_into[axis] = len(steps)
        lengths.append(length)
        steps.append(step)

    packed = [int(length == 1) for length in shape]
    for axis, into in merged_into.items():
        packed[axis] = strides[axis] // steps[into] * math.prod(lengths[:into])
    offset = -sum((length - 1) * min(step, 0) for length, step in zip(shape, packed, strict=True))
    return Packing(tuple(lengths[::-1]), tuple(steps[::-1]), tuple(packed), offset)
