"""Warm, shuffled epochs of a DataLoader with two workers, over 150 kB tensors with labels.

LMDB has all its data in the page cache. It keeps each sample as a pickled NumPy array, which loads
many times faster than a pickled tensor, and reads a batch in one transaction.
"""

from __future__ import annotations

import pickle
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import spillway
from spillway.torch import CachedDataset

from ..model import GIB, MIB, Figures
from .timing import median_and_slowest

SHAPE = (3, 224, 224)
SAMPLE_BYTES = 3 * 224 * 224
SAMPLES = 6400
BATCH = 64
EPOCHS = 3
READ_EPOCHS = 5


class Images:
    def __init__(self, count: int) -> None:
        self.count = count
        self.noise = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return torch.from_numpy(self.noise + np.uint8(index % 256)), index


class LmdbImages:
    def __init__(self, directory: Path, count: int) -> None:
        self.directory = directory
        self.count = count
        self.database: Any = None

    def __len__(self) -> int:
        return self.count

    def __getitems__(self, indices: list[int]) -> list[tuple[Any, int]]:
        import lmdb

        if self.database is None:  # In the worker: an environment must not cross a fork.
            self.database = lmdb.open(str(self.directory), readonly=True, lock=False)
        with self.database.begin(buffers=True) as transaction:
            samples = [pickle.loads(transaction.get(b"%d" % index)) for index in indices]
        return [(torch.from_numpy(image), label) for image, label in samples]


def epoch_seconds(dataset: Any) -> float:
    loader = DataLoader(dataset, BATCH, shuffle=True, num_workers=2, multiprocessing_context="fork")
    start = time.perf_counter()
    labels = sum(int(labels.sum()) for _, labels in loader)
    seconds = time.perf_counter() - start
    assert labels == sum(range(len(dataset)))
    return seconds


def warm_seconds(dataset: Any) -> float:
    epoch_seconds(dataset)
    return statistics.median(epoch_seconds(dataset) for _ in range(EPOCHS))


def through_pool(scratch: Path, shrink: int, pool_share: float) -> Figures:
    count = SAMPLES // shrink
    pool = int(count * SAMPLE_BYTES * pool_share)
    with spillway.temporary_store(pool, spill_dir=scratch) as store:
        seconds = warm_seconds(CachedDataset(Images(count), store, "images"))
        missed = sum(not store.info(name).in_memory for name in store)
    return {
        "mib_per_s": count * SAMPLE_BYTES / MIB / seconds,
        "missed_mib_per_s": missed * SAMPLE_BYTES / MIB / seconds,
    }


def run_resident(scratch: Path, shrink: int) -> Figures:
    figures = through_pool(scratch, shrink, 1.1)
    assert figures["missed_mib_per_s"] == 0
    return figures


def run_spilled(scratch: Path, shrink: int) -> Figures:
    return through_pool(scratch, shrink, 1 / 2.5)


def in_lmdb(scratch: Path, shrink: int) -> LmdbImages:
    import lmdb

    images = Images(SAMPLES // shrink)
    with lmdb.open(str(scratch), map_size=4 * GIB) as database, database.begin(write=True) as puts:
        for index in range(len(images)):
            image, label = images[index]
            puts.put(b"%d" % index, pickle.dumps((image.numpy(), label), 5))
    return LmdbImages(scratch, len(images))


def run_lmdb(scratch: Path, shrink: int) -> Figures:
    images = in_lmdb(scratch, shrink)
    return {"mib_per_s": len(images) * SAMPLE_BYTES / MIB / warm_seconds(images)}


def read_epochs(dataset: Any) -> Figures:
    """The loader keeps its workers, and the training process reads every byte."""
    loader = DataLoader(dataset, BATCH, shuffle=True, num_workers=2, persistent_workers=True)

    def checksum(images: Any) -> int:
        return int(images.numpy().reshape(-1).view(np.uint64).sum())

    images = Images(len(dataset))
    expected = sum(checksum(images[index][0]) for index in range(len(images))) % 2**64

    def one_epoch() -> None:
        assert sum(checksum(batch) for batch, _ in loader) % 2**64 == expected

    one_epoch()  # Fills the cache.
    return median_and_slowest(one_epoch, READ_EPOCHS)


def through_transport(scratch: Path, shrink: int, pool_share: float) -> Figures:
    count = SAMPLES // shrink
    pool = int(count * SAMPLE_BYTES * pool_share)
    with spillway.temporary_store(pool, spill_dir=scratch) as store, store.transport():
        return read_epochs(CachedDataset(Images(count), store, "images"))


def run_transport(scratch: Path, shrink: int) -> Figures:
    return through_transport(scratch, shrink, 1.1)


def run_transport_spilled(scratch: Path, shrink: int) -> Figures:
    return through_transport(scratch, shrink, 1 / 2.5)


def run_lmdb_read(scratch: Path, shrink: int) -> Figures:
    return read_epochs(in_lmdb(scratch, shrink))
