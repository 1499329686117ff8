"""A plain array of numbers as a .npy file: several times quicker than a pickle, and standard.

NumPy's own reader and writer of the header would cost more than the rest of a small put or get.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from spillway._errors import CorruptError

_MAGIC = b"\x93NUMPY\x01\x00"
_PREFIX_SIZE = len(_MAGIC) + 2
_HEADER = re.compile(
    re.escape(_MAGIC) + rb"..{'descr': '([<>|][biufc]\d+)', 'fortran_order': False,"
    rb" 'shape': \(([\d, ]*)\), } *\n",
    re.DOTALL,
)
# The values of dtype.num from bool to clongdouble, and float16.
_NUMBER_TYPES = frozenset([*range(17), 23])


def is_number(dtype: Any) -> bool:
    """Whether `dtype.str` says all there is to say."""
    return dtype.num in _NUMBER_TYPES and dtype.metadata is None


@lru_cache(maxsize=1024)
def header(dtype: Any, shape: tuple[int, ...]) -> bytes:
    text = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': {shape}, }}"
    text += " " * (-(_PREFIX_SIZE + len(text) + 1) % 64) + "\n"
    return _MAGIC + len(text).to_bytes(2, "little") + text.encode()


def load(block: memoryview) -> Any:
    try:
        size = _PREFIX_SIZE + block[8] + (block[9] << 8)
        ndarray, shape, dtype = _parse(block[:size].tobytes())
        return ndarray(shape, dtype, block, size)
    except (IndexError, TypeError, ValueError) as error:
        raise CorruptError(
            f"a block of {len(block)} bytes is tagged as an array but is not one ({error});"
            " read it with get_bytes"
        ) from None


@lru_cache(maxsize=1024)
def _parse(header: bytes) -> tuple[Any, tuple[int, ...], Any]:
    import numpy

    match = _HEADER.fullmatch(header)
    if match is None:
        raise ValueError("no .npy header for numbers in C order")
    shape = tuple(int(length) for length in match[2].split(b",") if length)
    return numpy.ndarray, shape, numpy.dtype(match[1].decode())
