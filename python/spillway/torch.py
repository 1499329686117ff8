"""A cache for a PyTorch data set, shared by its loader's workers and by all ranks on a machine."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import Dataset, IterableDataset, get_worker_info

from spillway._dataset.identity import length_of
from spillway._dataset.sample_cache import SampleCache
from spillway._errors import InvalidArgumentError
from spillway._store import Store

__all__ = ["CachedDataset"]


class CachedDataset(Dataset):  # type: ignore[misc]
    """Keeps each sample of a map-style data set in `store`, so that it is made once.

    Whoever gives the same `name` for the same data set shares the samples. It is the same while its
    class, length, attributes and files are, and a spot check agrees. `depends_on` adds what cannot
    be seen, as for `Store.memoize`. Random augmentation belongs in `transform`, which runs on every
    read and may change its sample in place.

    Samples that do not fit in the pool go to disk, or with `level="MEMORY_ONLY"` are made again
    each time. They never push out others of their `group`, which by default is this data set's own.
    """

    def __init__(
        self,
        dataset: Any,
        store: Store,
        name: str,
        transform: Callable[[Any], Any] | None = None,
        *,
        level: str | None = None,
        group: str | None = None,
        depends_on: object = None,
    ) -> None:
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__"):
            kind = type(dataset).__name__
            raise TypeError(f"only a data set with indices can be cached, and {kind} has none")
        if not isinstance(store, Store):
            raise TypeError(f"store must be a spillway.Store, not {type(store).__name__}")
        if not isinstance(name, str):
            raise TypeError(f"a data set's name must be a str, not {type(name).__name__}")
        if not name:
            raise InvalidArgumentError("a data set's name cannot be empty")
        self.dataset = dataset
        self.store = store
        self.name = name
        self.transform = transform
        self._cache = SampleCache(dataset, store, name, level, group, depends_on)

    def __len__(self) -> int:
        self._cache.may_begin_epoch = True  # A sampler asks as it starts.
        return len(self.dataset)

    def __iter__(self) -> Iterator[Any]:
        length = length_of(self)
        if length is not None:
            yield from map(self.__getitem__, range(length))
            return
        with contextlib.suppress(IndexError):
            yield from map(self.__getitem__, itertools.count())

    def __getitem__(self, index: Any) -> Any:
        return self._transformed([index])[0]

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        """What a DataLoader calls for a batch."""
        if type(self).__getitem__ is not CachedDataset.__getitem__:
            return [self[index] for index in indices]
        return self._transformed(indices)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dataset":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.dataset, name)

    def _transformed(self, indices: Sequence[Any]) -> list[Any]:
        worker = get_worker_info()
        workers = worker.num_workers if worker else 0
        samples = self._cache.read(self.dataset, indices, workers, self.transform is not None)
        return samples if self.transform is None else list(map(self.transform, samples))
