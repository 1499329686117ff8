"""A DataLoader's worker stacks its samples in the pool, so the batch is sent without a copy."""

from __future__ import annotations

import functools
import sys
from typing import Any

from spillway._torch_storage import tensor_over
from spillway._transport import scope
from spillway._transport.reducers import is_plain_tensor

MODULE = "torch.utils.data._utils.collate"


@functools.cache
def install() -> None:
    module, kind = sys.modules[MODULE], sys.modules["torch"].Tensor
    if module.default_collate_fn_map[kind] is module.collate_tensor_fn:
        module.default_collate_fn_map[kind] = _collate


def _collate(batch: Any, *, collate_fn_map: Any = None) -> Any:
    import torch

    first, under, stacked = batch[0], scope.current(), None
    in_worker = torch.utils.data.get_worker_info() is not None
    if under and in_worker and type(first) is torch.Tensor and is_plain_tensor(first):
        stacked = _stack(batch, under)
    if stacked is None:
        return sys.modules[MODULE].collate_tensor_fn(batch, collate_fn_map=collate_fn_map)
    return stacked


def _stack(batch: Any, under: scope.Scope) -> Any:
    import torch

    first = batch[0]
    shape = (len(batch), *first.shape)
    size = len(batch) * first.numel() * first.element_size()
    if size < under.min_size:
        # Not in a shared file of its own, so that labels can go in the same message as the rest.
        return torch.stack(batch, out=first.new_empty(shape))

    def write(buffer: memoryview) -> None:
        torch.stack(batch, out=torch.frombuffer(buffer, dtype=first.dtype).view(shape))

    memory = under.job.fill(size, write)
    if memory is None:
        return None
    stacked = tensor_over(memory, first.dtype)
    return stacked.set_(stacked.untyped_storage(), 0, shape)
