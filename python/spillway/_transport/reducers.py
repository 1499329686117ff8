"""What a message's pickler does with arrays, tensors and frames.

These are entries of a dispatch table, so other objects cost no call. pandas, SciPy and the like
come down to arrays, and Arrow keeps its buffers out of the pickle by itself.
"""

from __future__ import annotations

import contextlib
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from spillway import _pickling
from spillway._libraries import is_a
from spillway._survey import Survey

Reduce: TypeAlias = Callable[[Any], Any]

# multiprocessing's own: 4, and from Python 3.14 on 5.
_ORDINARY_PROTOCOL = pickle.DEFAULT_PROTOCOL


class Aside(bytearray):
    """An empty buffer that stands for a value, which is pickled after the rest of its message.

    Only then is it known whether the tensors are large together, and which of them share memory.
    The message itself cannot be pickled a second time, as that would duplicate its descriptors.
    """

    value: Any


def reducers_beside(ordinary: Mapping[type, Reduce], min_size: int) -> dict[type, Reduce]:
    """For the libraries that have been imported. A reducer that the program registered stays."""
    reducers: dict[type, Reduce] = {}
    for module, name, reduce in (
        ("numpy", "ndarray", partial(reduce_array, min_size)),
        ("pandas.arrays", "ArrowExtensionArray", partial(_reduce_arrow_column, min_size)),
        ("pandas.arrays", "ArrowStringArray", partial(_reduce_arrow_column, min_size)),
        ("polars", "DataFrame", partial(_reduce_polars, min_size)),
        ("polars", "Series", partial(_reduce_polars, min_size)),
    ):
        if (kind := getattr(sys.modules.get(module), name, None)) and kind not in ordinary:
            reducers[kind] = reduce
    for module, name in (("torch", "Tensor"), ("torch.nn.parameter", "Parameter")):
        if kind := getattr(sys.modules.get(module), name, None):
            shares = ordinary.get(kind)
            if shares is None or getattr(shares, "__module__", "").startswith("torch."):
                reducers[kind] = partial(_reduce_tensor, shares)
    return reducers


def is_large(array: Any, min_size: int) -> bool:
    """Or else the array is left to NumPy, which may also change the order of foreign bytes."""
    dtype = array.dtype
    is_plain = dtype.kind in "biufcmMSUV" and dtype.isnative and not dtype.hasobject
    return bool(array.nbytes >= min_size and is_plain)


def reduce_array(min_size: int, array: Any) -> Any:
    if array.nbytes < min_size or not is_large(array, min_size):
        return array.__reduce_ex__(_ORDINARY_PROTOCOL)
    if not _keeps_its_layout(array):
        array = array.copy("A")  # As NumPy's pickle would give it: dense, and without repeats.
    elif not array.flags.aligned:
        array = array.copy("K")
    return _pickling.reduce(array, Survey())


def _keeps_its_layout(array: Any) -> bool:
    """In NumPy's pickle. From protocol 5 on, a dense array does so with its axes in any order."""
    if array.flags.forc or _ORDINARY_PROTOCOL < 5:
        return bool(array.flags.forc)
    axes = sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True)
    return bool(array.transpose(axes).flags.c_contiguous)


def _reduce_arrow_column(min_size: int, column: Any) -> Any:
    """pandas copies it to join its chunks, even if it is a single one that fills its buffers."""
    chunks = column.__arrow_array__()
    buffered = chunks.get_total_buffer_size()
    with contextlib.suppress(sys.modules["pyarrow"].ArrowException):  # Some types have no nbytes.
        if chunks.num_chunks == 1 and min_size <= buffered < 2 * chunks.nbytes:
            state = {key: value for key, value in vars(column).items() if key != "_cache"}
            state |= {key: chunks.chunk(0) for key in state if state[key] is chunks}
            return object.__new__, (type(column),), state
    return column.__reduce_ex__(_ORDINARY_PROTOCOL)


def _reduce_polars(min_size: int, value: Any) -> Any:
    if value.estimated_size() < min_size:
        return value.__reduce_ex__(_ORDINARY_PROTOCOL)
    return _set_aside(value)


def _reduce_tensor(shares: Reduce | None, tensor: Any) -> Any:
    """`shares` is torch's reducer for multiprocessing, which leaves out a tensor's attributes."""
    if is_plain_tensor(tensor) and not (tensor.is_shared() if shares else vars(tensor)):
        return _set_aside(tensor)
    return shares(tensor) if shares else tensor.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def is_plain_tensor(tensor: Any) -> bool:
    return bool(
        tensor.is_cpu
        and tensor.layout is sys.modules["torch"].strided
        and tensor.is_leaf
        and not (tensor.is_quantized or tensor.is_nested or any(getattr(tensor, "names", ())))
    )


def _set_aside(value: Any) -> Any:
    aside = Aside()
    aside.value = value
    return itself, (pickle.PickleBuffer(aside),)


def itself(value: Any) -> Any:
    """The receiver gives the unpickler the finished value in the buffer's place."""
    return value


def tensors_among(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if is_a(value, "torch", "Tensor")]


def bare(value: Any) -> Any:
    """With no more than torch sends of a tensor."""
    if not is_a(value, "torch", "Tensor"):
        return value
    if is_a(value, "torch.nn.parameter", "Parameter"):
        return type(value)(value.detach(), value.requires_grad)
    return value.detach().requires_grad_() if value.requires_grad else value.detach()
