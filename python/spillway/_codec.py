"""Turns values into the buffers of a block, and back.

No library is imported to encode a value: a program that has one has imported it. Stored pickles
name the `rebuild_` functions of the modules for each library, so those must stay as they are.
"""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from spillway import _arrays, _arrow_ipc, _native, _npy, _tensors
from spillway._arrays import rebuild_array as rebuild_array
from spillway._errors import WrongTypeError
from spillway._native import private_copy
from spillway._pickling import Pickler
from spillway._survey import Survey

# Type tags. They and the layouts they stand for are shared with other programs and releases.
RAW = 0
ARROW_IPC = int.from_bytes(b"ARROWIPC", "big")
ARROW_IPC_BATCH = int.from_bytes(b"ARROWBAT", "big")  # A stream of exactly one batch.
NPY = int.from_bytes(b"NUMPYNPY", "big")
PICKLE = int.from_bytes(b"PYPICKLE", "big")  # Framed: a pickle, then its out-of-band buffers.

_ARROW_TAGS = {"Table": ARROW_IPC, "RecordBatch": ARROW_IPC_BATCH}

# The tag, whether the buffers are framed or just joined, and the buffers.
Encoded: TypeAlias = tuple[int, bool, list[Any]]

rebuild_array.__module__ = __name__  # Where the first release's pickles look for it.
# A pickle is of a bare array if it first names that function, and last calls what it first named.
_AFTER_FRAME_HEADER = 11
_NAMES_REBUILD_ARRAY = b"\x8c\x0fspillway._codec\x94\x8c\x0drebuild_array"
_FIRST_NAME = slice(_AFTER_FRAME_HEADER, _AFTER_FRAME_HEADER + len(_NAMES_REBUILD_ARRAY))
_ENDS_IN_A_CALL = pickle.REDUCE + pickle.MEMOIZE + pickle.STOP


def encode(value: Any, new_pickler: Callable[..., Any] = Pickler) -> Encoded:
    """Refers to the value's large buffers without copying them."""
    kind = type(value)
    if (
        kind is getattr(sys.modules.get("numpy"), "ndarray", None)
        and value.flags.c_contiguous
        and _npy.is_number(value.dtype)
    ):
        return NPY, False, [_npy.header(value.dtype, value.shape), value]
    if kind is bytes or kind is memoryview:
        return encode_bytes(value)
    if kind.__name__ in _ARROW_TAGS and (pieces := _arrow_ipc.ipc_stream(value)):
        return _ARROW_TAGS[kind.__name__], False, pieces
    survey = Survey()
    parts = _dump(value, new_pickler, survey)
    if len(survey.tensors) > 1 and _tensors.find_ties(survey):
        del parts  # They may be copies.
        parts = _dump(value, new_pickler, survey)
    return PICKLE, True, parts


def _dump(value: Any, new_pickler: Callable[..., Any], survey: Survey) -> list[Any]:
    stream = io.BytesIO()
    parts: list[Any] = [None]
    pickler = new_pickler(stream, 5, buffer_callback=parts.append)
    pickler.survey = survey
    pickler.dump(value)
    parts[0] = stream.getvalue()
    return parts


def encode_bytes(data: Any) -> Encoded:
    view = memoryview(data)
    return RAW, False, [view if view.c_contiguous else view.tobytes()]


def decode(
    name: str,
    tag: int,
    block: memoryview,
    copy: bool,
    writable: bool = False,
    allow_pickle: bool = True,
    keep_repeats: bool = False,
) -> Any:
    """Takes `block` over: if it is private memory, the value's writes may go straight to it.

    `copy` and `writable` expand a broadcast array, unless `keep_repeats` leaves it as it was put.
    """
    if tag == NPY:
        return _npy.load(_as_asked(block, copy) if copy or writable else block)
    if tag == PICKLE:
        if not allow_pickle:
            raise WrongTypeError(
                f"block {name!r} holds a pickle, which could run code, and the store was attached"
                " with allow_pickle=False; attach without that, or read it with get_bytes"
            )
        return _unpickle(block, copy, writable, keep_repeats)
    if tag == RAW:
        return _native.to_bytes(block)
    if tag in (ARROW_IPC, ARROW_IPC_BATCH):
        import pyarrow

        reader = pyarrow.ipc.open_stream(_as_asked(block, copy) if copy or writable else block)
        if tag == ARROW_IPC:
            return reader.read_all()
        if len(batches := list(reader)) == 1:
            return batches[0]
        raise WrongTypeError(
            f"block {name!r} is tagged as one record batch, but holds {len(batches)};"
            " read it with get_bytes"
        )
    raise WrongTypeError(
        f"block {name!r} holds a typed value (tag {tag:#x}) that Python cannot decode;"
        " read it with get_bytes"
    )


def _as_asked(block: memoryview, copy: bool) -> memoryview:
    return private_copy(block) if copy else _native.writable(block)


def _unpickle(block: memoryview, copy: bool, writable: bool, keep_repeats: bool) -> Any:
    if not (copy or writable):
        program, *buffers = _native.split_parts(block)
        if buffers and not _is_bare_array(program):
            program, buffers = _native.writable_parts(block, False)
        return pickle.loads(program, buffers=buffers)
    program, buffers = _native.writable_parts(block, bool(copy))
    token = _arrays.expands_repeats.set(not keep_repeats)
    try:
        return pickle.loads(program, buffers=buffers)
    finally:
        _arrays.expands_repeats.reset(token)


def _is_bare_array(program: memoryview) -> bool:
    return program[-3:] == _ENDS_IN_A_CALL and program[_FIRST_NAME] == _NAMES_REBUILD_ARRAY
