"""A cache for a PyTorch data set, shared by its loader's workers and by all ranks on a machine."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch.utils.data import Dataset, IterableDataset

from spillway import _caching
from spillway._errors import CorruptError, InvalidArgumentError, NoMemoryError
from spillway._store import Store

__all__ = ["CachedDataset"]


class CachedDataset(Dataset):  # type: ignore[misc]
    """Keeps each sample of a map-style data set in `store`, as the block "NAME/INDEX".

    `name` stands for the data: whoever uses the same name gets the same samples, so change it when
    they change. Random augmentation belongs in `transform`, which runs on every read and may change
    its sample in place.

    Samples that do not fit in the pool go to disk, or with `level="MEMORY_ONLY"` are made again
    each time. They never push out others of their `group`, which by default is every data set.
    """

    def __init__(
        self,
        dataset: Any,
        store: Store,
        name: str,
        transform: Callable[[Any], Any] | None = None,
        *,
        level: str | None = None,
        group: str = "datasets",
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
        self._options = (level, group, False, False, False, None)
        self._warned = False

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        """What a DataLoader calls for a batch."""
        keys = [self._key(index) for index in indices]
        names = [f"{self.name}/{key!r}" for key in keys]
        found = self._get_many(names)
        missing = _Missing(
            self.dataset, [k for k, n in zip(keys, names, strict=True) if n not in found]
        )
        # A repeated index is read again, so that no two places in the batch share a sample.
        samples = [
            found.pop(name) if name in found else self._make(name, partial(missing.make, key))
            for key, name in zip(keys, names, strict=True)
        ]
        return samples if self.transform is None else list(map(self.transform, samples))

    def _key(self, index: Any) -> int | str:
        if isinstance(index, str):
            return str(index)
        if not hasattr(index, "__index__"):
            raise TypeError(f"an index must be an integer or a str, not {type(index).__name__}")
        number = operator.index(index)
        if number < 0 and (number := number + len(self)) < 0:
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        return number

    def _get_many(self, names: list[str]) -> dict[str, Any]:
        try:
            return self.store.get_many(names, writable=True)
        except CorruptError:  # The damaged blocks have lost their names, and are made again.
            return {}

    def _make(self, name: str, make: Callable[[], Any]) -> Any:
        client, decode = self.store._client, self.store._decoder(writable=True)
        return _caching.get_or_compute(
            client, name, make, self._options, math.inf, decode, self._not_stored
        )

    def _not_stored(self, name: str, reason: Exception) -> None:
        # A full pool is what a level without disk is chosen for.
        if not self._warned and not isinstance(reason, NoMemoryError):
            self._warned = True
            _caching.warn_unstored(name, reason)


class _Missing:
    """A batch's misses. The first that falls to us makes them all, if the data set can do that."""

    def __init__(self, dataset: Any, keys: list[int | str]) -> None:
        self._dataset = dataset
        self._keys = keys
        self._made: dict[int | str, Any] = {}

    def make(self, key: int | str) -> Any:
        if key in self._keys and (make_all := getattr(self._dataset, "__getitems__", None)):
            keys = list(dict.fromkeys(self._keys[self._keys.index(key) :]))
            self._made, self._keys = dict(zip(keys, make_all(keys), strict=True)), []
        return self._made.pop(key) if key in self._made else self._dataset[key]
