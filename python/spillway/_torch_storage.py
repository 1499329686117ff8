"""Tensors over our memory that can be resized, as those that torch has unpickled can.

`resize_` on a tensor from `torch.frombuffer` changes its shape before it fails, and the next use
runs off the end. Only a storage that torch has filled itself has an allocator to move to, and no
call gives it other memory. So two new storages, one of each kind, exchange their memory in place.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

# The first members of a c10::StorageImpl: its data, deleter, context, device and size.
_Members = ctypes.c_size_t * 5
_MemberBytes = ctypes.c_char * ctypes.sizeof(_Members)
_WORD = ctypes.sizeof(ctypes.c_size_t)

# A smaller tensor is not worth a pin on its whole block.
_SMALLEST_SHARED = 4096


def tensor_over(data: Any, dtype: Any) -> Any:
    """A tensor whose storage is `data`, which is not empty. Its shape is the caller's to set.

    It is a copy if it is small, or with a torch that lays a storage out in some other way.
    """
    import torch

    offset = _offset_of_members()
    if offset is None or memoryview(data).nbytes < _SMALLEST_SHARED:
        return torch.frombuffer(data, dtype=torch.uint8).clone().view(dtype)
    borrowed = torch.frombuffer(data, dtype=dtype)
    own = borrowed.new_empty(0)
    first = _MemberBytes.from_address(own.untyped_storage()._cdata + offset)
    second = _MemberBytes.from_address(borrowed.untyped_storage()._cdata + offset)
    first.raw, second.raw = second.raw, first.raw
    return own


@functools.cache
def _offset_of_members() -> int | None:
    """Where a sample of each kind has those members, just after its reference counts."""
    import torch

    own = torch.UntypedStorage(1234, device="cpu")
    borrowed = torch.frombuffer(bytearray(5678), dtype=torch.uint8).untyped_storage()

    def has_members_at(offset: int, storage: Any) -> bool:
        data, _, context, _, size = _Members.from_address(storage._cdata + offset)[:]
        expected = (storage.data_ptr(), storage.nbytes(), storage is own)
        return (data, size, context == data) == expected

    for offset in range(_WORD, 4 * _WORD, _WORD):
        if has_members_at(offset, own) and has_members_at(offset, borrowed):
            return offset
    return None
