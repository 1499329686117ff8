"""Turns values into the buffers of a block, and back. Most small ones are done in C++ instead.

No library is imported to encode a value: a program that has one has imported it. Stored pickles
name the `rebuild_` functions of the modules for each library, so those must stay as they are.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

from spillway import _arrow_ipc, _native, _npy, _tensors
from spillway._arrays import rebuild_array as rebuild_array
from spillway._errors import WrongTypeError
from spillway._native import private_copy
from spillway._pickling import Pickler, reducer_for
from spillway._survey import Survey

if TYPE_CHECKING:
    from spillway._native import _Decode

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

_LONGEST_BRIEF_PICKLE = 64 << 10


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
        view = memoryview(value)
        return RAW, False, [view if view.c_contiguous else view.tobytes()]
    if kind.__name__ in _ARROW_TAGS and (pieces := _arrow_ipc.ipc_stream(value)):
        return _ARROW_TAGS[kind.__name__], False, pieces
    survey = Survey()
    parts = _dump(value, new_pickler, survey)
    return encode_if_tied(value, survey, new_pickler) or (PICKLE, True, parts)


def encode_if_tied(
    value: Any, survey: Survey, new_pickler: Callable[..., Any] = Pickler
) -> Encoded | None:
    """A second pass, if the first has met tensors that share memory."""
    if len(survey.tensors) > 1 and _tensors.find_ties(survey):
        return PICKLE, True, _dump(value, new_pickler, survey)
    return None


def pickler_into(program: list[Any], buffers: list[Any]) -> Pickler:
    return Pickler(SimpleNamespace(write=program.append), 5, buffer_callback=buffers.append)


def _dump(value: Any, new_pickler: Callable[..., Any], survey: Survey) -> list[Any]:
    stream = io.BytesIO()
    parts: list[Any] = [None]
    pickler = new_pickler(stream, 5, buffer_callback=parts.append)
    pickler.survey = survey
    pickler.dump(value)
    parts[0] = stream.getvalue()
    return parts


class _NotBriefError(Exception):
    pass


class _BriefPickler(Pickler):
    """Gives up on a long pickle, and on a library's object, which may have to be copied."""

    def __init__(self, stream: io.BytesIO, *arguments: Any, **keywords: Any) -> None:
        def write(data: Any) -> None:
            if stream.tell() + memoryview(data).nbytes > _LONGEST_BRIEF_PICKLE:
                raise _NotBriefError
            stream.write(data)

        super().__init__(SimpleNamespace(write=write), *arguments, **keywords)

    def reducer_override(self, value: Any) -> Any:
        if reducer_for(type(value)) is not None:  # type: ignore[arg-type]
            raise _NotBriefError
        return NotImplemented


def encode_briefly(value: Any) -> Encoded | None:
    """None if it would hold up an event loop."""
    if type(value).__name__ in _ARROW_TAGS or (
        type(value) is memoryview and not value.c_contiguous
    ):
        return None
    try:
        return encode(value, _BriefPickler)
    except _NotBriefError:
        return None


def decoder(copy: bool, writable: bool, allow_pickle: bool, keep_repeats: bool = False) -> _Decode:
    return lambda name, block: decode(
        name, block[0], block[1], copy, writable, allow_pickle, keep_repeats
    )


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
        return _native.unpickle(block, bool(copy), bool(writable), keep_repeats)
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
