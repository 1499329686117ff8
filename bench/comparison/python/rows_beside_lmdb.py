"""Batches of 256 resident rows of 1 KiB, chosen at random, as arrays and as bytes.

LMDB reads a batch in one transaction, and makes its arrays without a copy, as we do.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sized
from pathlib import Path
from typing import Any

import numpy as np

import spillway

from ..model import GIB, Figures
from .timing import mean_and_p99

ROWS = 20_000
BATCH = 256
BATCHES = 2000
ROW = np.arange(256, dtype=np.float32)


def timed(kind: str, read: Callable[[list[Any]], Sized], keys: list[Any], shrink: int) -> Figures:
    generator = random.Random(0)
    batches = [generator.sample(keys, BATCH) for _ in range(BATCHES // shrink)]
    read(keys)
    lengths: list[int] = []
    figures = mean_and_p99(kind, lambda batch: lengths.append(len(read(batch))), batches)
    assert lengths == [BATCH] * len(batches)
    return figures


def run_spillway(scratch: Path, shrink: int) -> Figures:
    figures: Figures = {}
    for kind, row in (("arrays", ROW), ("bytes", ROW.tobytes())):
        with spillway.temporary_store("64m", spill_dir=scratch) as store:
            names = [f"row/{index}" for index in range(ROWS)]
            store.put_many(dict.fromkeys(names, row))
            figures |= timed(kind, store.get_many, names, shrink)
    return figures


def run_lmdb(scratch: Path, shrink: int) -> Figures:
    import lmdb

    keys = [f"row/{index}".encode() for index in range(ROWS)]
    with lmdb.open(str(scratch), map_size=GIB) as database:
        with database.begin(write=True) as transaction:
            for key in keys:
                transaction.put(key, ROW.tobytes())

        def as_arrays(batch: list[bytes]) -> list[Any]:
            with database.begin(buffers=True) as transaction:
                get: Any = transaction.get
                return [np.frombuffer(get(key), ROW.dtype) for key in batch]

        def as_bytes(batch: list[bytes]) -> list[Any]:
            with database.begin() as transaction:
                return list(map(transaction.get, batch))

        return timed("arrays", as_arrays, keys, shrink) | timed("bytes", as_bytes, keys, shrink)
