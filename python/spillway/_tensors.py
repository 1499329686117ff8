"""torch tensors in a pickle.

torch's own pickling copies a tensor's whole storage into the pickle itself, once for each tensor.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from spillway import _native
from spillway._strides import packing_of
from spillway._survey import Reducer, Survey
from spillway._torch_storage import tensor_over


def reducer_for(kind: type, torch: Any) -> Reducer | None:
    if kind is torch.UntypedStorage:
        return _reduce_storage
    if kind is torch.TypedStorage:
        return _reduce_typed_storage
    # A Parameter pickles as a plain tensor and the rest, so it comes back here.
    plain = issubclass(kind, torch.Tensor) and kind.__reduce_ex__ is torch.Tensor.__reduce_ex__
    return _reduce_tensor if plain else None


def _reduce_tensor(tensor: Any, survey: Survey) -> Any:
    torch = sys.modules["torch"]
    if type(tensor) is torch.Tensor and not vars(tensor) and _is_ordinary(tensor):
        return _reduce_ordinary(tensor, survey)
    function, arguments = tensor.__reduce_ex__(5)
    if function.__name__ != "_rebuild_from_type_v2":
        return _improve(function, arguments, tensor, survey)
    # A subclass, or a tensor with attributes.
    inner, kind, inner_arguments, state = arguments
    inner, inner_arguments = _improve(inner, inner_arguments, tensor, survey)
    return function, (inner, kind, inner_arguments, state)


def _is_ordinary(tensor: Any) -> bool:
    return bool(
        (tensor.is_cpu or tensor.is_cuda)
        and tensor.layout is sys.modules["torch"].strided
        and not (tensor.is_quantized or tensor.is_nested)
    )


def _improve(function: Any, arguments: Any, tensor: Any, survey: Survey) -> Any:
    """Takes torch's own reduction. Whatever is not known here stays as it is."""
    name = function.__name__
    if name in ("_rebuild_tensor_v2", "_rebuild_tensor_v3"):
        return _reduce_ordinary(function(*arguments), survey)
    if name == "_rebuild_sparse_tensor":
        # torch's would keep the tensor, and so the pin, in a list that only torch.load empties.
        layout, parts = arguments
        parts = tuple(part.detach() if hasattr(part, "detach") else part for part in parts)
        return rebuild_sparse, (_name_of(layout), parts, tensor.requires_grad)
    if name == "_rebuild_qtensor":
        plain = function(*arguments)
        if plain.untyped_storage().nbytes() > plain.numel() * plain.element_size():
            return plain.clone().__reduce_ex__(5)
    return function, arguments


def _reduce_ordinary(tensor: Any, survey: Survey) -> Any:
    requires_grad = tensor.requires_grad
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().resolve_conj().resolve_neg()
    survey.tensors.append(tensor)
    dtype, shape = _name_of(tensor.dtype), tuple(tensor.shape)
    if survey.ties and (tie := survey.ties.get(_identity(tensor))):
        return rebuild_tied, (tie.storage, dtype, tie.offset, shape, tie.strides, requires_grad)
    dense = _without_gaps(tensor)
    data, device = _contents(dense.untyped_storage(), *_extent(dense))
    return rebuild_tensor, (data, dtype, shape, dense.stride(), requires_grad, device)


def _name_of(constant: Any) -> str:
    return str(constant).removeprefix("torch.")


def _identity(tensor: Any) -> tuple[Any, ...]:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _extent(tensor: Any) -> tuple[int, int]:
    """Where in its storage a tensor's bytes start and end."""
    count = tensor.numel()
    if count == 0:
        return 0, 0
    if not tensor.is_contiguous():
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        count = 1 + sum((length - 1) * stride for length, stride in steps)
    start, item = tensor.storage_offset(), tensor.element_size()
    return start * item, (start + count) * item


def _own_size(tensor: Any) -> int:
    """Without the repeats that `expand` and `unfold` make."""
    return int(packing_of(tensor.shape, tensor.stride()).size * tensor.element_size())


def _without_gaps(tensor: Any) -> Any:
    if tensor.is_contiguous():
        return tensor
    start, end = _extent(tensor)
    if end - start <= _own_size(tensor):
        return tensor
    # As integers, since some types can only be viewed.
    bits = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}", tensor.dtype)
    packing = packing_of(tensor.shape, tensor.stride())
    packed = tensor.detach().view(bits).as_strided(packing.shape, packing.strides).contiguous()
    return packed.view(tensor.dtype).as_strided(tensor.shape, packing.packed_strides)


def _device_of(storage: Any) -> str | None:
    """None for this process's own memory. All that tells a GPU's tensors from others."""
    return None if storage.device.type == "cpu" else str(storage.device)


def _contents(storage: Any, start: int, end: int) -> tuple[pickle.PickleBuffer, str | None]:
    """A range of bytes, and the device that they are to go back to."""
    device, size = _device_of(storage), end - start
    if size == 0:
        return pickle.PickleBuffer(b""), device
    if end > storage.nbytes() or storage.data_ptr() == 0:
        raise pickle.PicklingError("cannot store a tensor whose storage has been freed or shrunk")
    if device:
        torch = sys.modules["torch"]
        whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        storage, start = whole[start:end].to("cpu", copy=True).untyped_storage(), 0
    # By address, as `numpy()` needs NumPy and forbids the original ever to be resized.
    return pickle.PickleBuffer(_native.memory_at(storage.data_ptr() + start, size, storage)), device


def _tensor_on(device: str | None, data: Any, dtype: Any) -> Any:
    import torch

    if not device:
        return tensor_over(data, dtype)
    return torch.frombuffer(data, dtype=torch.uint8).to(device, copy=True).view(dtype)


class _Tie(NamedTuple):
    storage: StorageRange
    offset: int
    strides: tuple[int, ...]


class StorageRange:
    """Part of a storage, which unpickles as a whole one, once however many tensors name it."""

    def __init__(self, storage: Any, start: int, end: int) -> None:
        self._range = (storage, start, end)

    def __reduce__(self) -> Any:
        return rebuild_storage, _contents(*self._range)


def find_ties(survey: Survey) -> bool:
    """Notes which of the tensors met share memory. If any do, the value must be pickled again."""
    by_storage: dict[tuple[Any, int], list[Any]] = {}
    for tensor in survey.tensors:
        if tensor.numel():
            place = (tensor.device, tensor.untyped_storage().data_ptr())
            by_storage.setdefault(place, []).append(tensor)
    for tensors in by_storage.values():
        for group in _overlapping(tensors) if len(tensors) > 1 else ():
            _tie(group, survey.ties)
    return bool(survey.ties)


def _overlapping(tensors: list[Any]) -> Iterator[list[Any]]:
    group: list[Any] = []
    reach = 0
    for tensor in sorted(tensors, key=_extent):
        start, end = _extent(tensor)
        if group and start >= reach:
            yield group
            group = []
        group.append(tensor)
        reach = max(reach, end)
    yield group


def _tie(group: list[Any], ties: dict[Any, Any]) -> None:
    if len(group) < 2:
        return
    views: dict[Any, list[Any]] = {}
    for tensor in group:
        views.setdefault(_identity(tensor), []).append(tensor)
    sizes = {identity: _own_size(same[0]) for identity, same in views.items()}
    last = max(group, key=lambda tensor: _extent(tensor)[1])
    start, end = _extent(group[0])[0], _extent(last)[1]
    if end - start <= sum(sizes.values()):
        start -= start % max(tensor.element_size() for tensor in group)
        shared = StorageRange(last.untyped_storage(), start, end)
        for identity, (tensor, *_) in views.items():
            offset = tensor.storage_offset() - start // tensor.element_size()
            ties[identity] = _Tie(shared, offset, tensor.stride())
        return

    # Some would bring along what lies between their elements, as a matrix's columns would. Those
    # stay tied only to their exact twins.
    spans = {identity: len(range(*_extent(same[0]))) for identity, same in views.items()}
    gapped = [identity for identity in views if spans[identity] > sizes[identity]]
    largest = max(sizes.values())
    for identity in [one for one in gapped if spans[one] > largest] or gapped:
        tensor, *twins = views.pop(identity)
        if twins:
            dense = _without_gaps(tensor)
            shared = StorageRange(dense.untyped_storage(), *_extent(dense))
            ties[identity] = _Tie(shared, 0, dense.stride())
    for rest in _overlapping([tensor for same in views.values() for tensor in same]):
        _tie(rest, ties)


def _reduce_storage(storage: Any, survey: Survey) -> Any:
    if storage.device.type == "meta":
        return NotImplemented
    return rebuild_storage, _contents(storage, 0, storage.nbytes())


def _reduce_typed_storage(storage: Any, survey: Survey) -> Any:
    """Quantized tensors pickle through this."""
    untyped = storage._untyped_storage
    if untyped.device.type == "meta":
        return NotImplemented
    return rebuild_typed_storage, (untyped, _name_of(storage.dtype))


def rebuild_tensor(
    data: Any,
    dtype: str,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
    device: str | None = None,
) -> Any:
    import torch

    kind = getattr(torch, dtype)
    if 0 in shape:
        tensor = torch.empty_strided(shape, strides, dtype=kind, device=device or "cpu")
    else:
        tensor = _tensor_on(device, data, kind)
        tensor.as_strided_(shape, strides)  # In place, since autograd restricts views.
    return tensor.requires_grad_() if requires_grad else tensor


def rebuild_tied(
    storage: Any,
    dtype: str,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
) -> Any:
    import torch

    tensor = torch.empty(0, dtype=getattr(torch, dtype), device=storage.device)
    return tensor.set_(storage, offset, shape, strides).requires_grad_(requires_grad)


def rebuild_storage(data: Any, device: str | None = None) -> Any:
    import torch

    if memoryview(data).nbytes == 0:
        return torch.UntypedStorage(0, device=device or "cpu")
    return _tensor_on(device, data, torch.uint8).untyped_storage()


def rebuild_typed_storage(storage: Any, dtype: str) -> Any:
    import torch

    return torch.TypedStorage(wrap_storage=storage, dtype=getattr(torch, dtype), _internal=True)


def rebuild_sparse(layout: str, parts: tuple[Any, ...], requires_grad: bool) -> Any:
    import torch

    options = {"device": parts[0].device, "requires_grad": requires_grad, "check_invariants": False}
    if layout == "sparse_coo":
        return torch.sparse_coo_tensor(*parts[:3], is_coalesced=parts[3], **options)
    return torch.sparse_compressed_tensor(*parts, layout=getattr(torch, layout), **options)
