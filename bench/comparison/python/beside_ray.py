"""Puts and gets of NumPy arrays from one process, through Spillway and through Ray's object store.

Both get the same calls, one array at a time, in a store of 256 MiB.
"""

from __future__ import annotations

import itertools
import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import spillway

from ..model import GIB, MIB, Figures
from .timing import mean_and_p99

STORE_BYTES = 256 * MIB
SMALL_ARRAYS = 2000
LARGE_ARRAYS = 40
# A contender that has not read everything back by then is rated on what it has read.
RESTORE_SECONDS = 8


@dataclass(frozen=True)
class Calls:
    put: Callable[[Any], Any]  # Returns a reference.
    get: Callable[[Any], Any]
    free: Callable[[list[Any]], None]  # Also empties the list.


def noise(size: int) -> Any:
    return np.random.default_rng(size).random(size // 8)


def timed_puts(calls: Calls, array: Any, count: int) -> tuple[list[Any], float]:
    start = time.perf_counter()
    references = [calls.put(array) for _ in range(count)]
    return references, time.perf_counter() - start


def small_arrays(calls: Calls) -> Figures:
    array = noise(1024)
    references: list[Any] = []
    lengths: list[int] = []
    puts = mean_and_p99(
        "put_1kib", lambda _: references.append(calls.put(array)), range(SMALL_ARRAYS)
    )
    gets = mean_and_p99("get_1kib", lambda each: lengths.append(len(calls.get(each))), references)
    assert lengths == [len(array)] * SMALL_ARRAYS
    calls.free(references)
    return puts | gets


def large_arrays(calls: Calls) -> Figures:
    """Into memory that the store has not used yet, and then into the same memory again."""
    array = noise(4 * MIB)
    figures = {}
    for memory in ("fresh", "reused"):
        references, seconds = timed_puts(calls, array, LARGE_ARRAYS)
        assert np.array_equal(calls.get(references[-1]), array)
        calls.free(references)
        figures[f"put_4mib_{memory}_mib_per_s"] = LARGE_ARRAYS * 4 / seconds
    return figures


def spilled_arrays(calls: Calls, shrink: int) -> Figures:
    total = STORE_BYTES + (GIB - STORE_BYTES) // shrink  # Only what goes to disk shrinks.
    array = noise(64 * 1024)
    references, put_seconds = timed_puts(calls, array, total // array.nbytes)
    start = time.perf_counter()
    restored = 0
    for reference in references:
        assert calls.get(reference)[-1] == array[-1]
        restored += array.nbytes
        if time.perf_counter() - start > RESTORE_SECONDS:
            break
    return {
        "spill_mib_per_s": total / MIB / put_seconds,
        "restore_mib_per_s": restored / MIB / (time.perf_counter() - start),
        "restored_mib": restored / MIB,
    }


def measure(calls: Calls, shrink: int) -> Figures:
    warm_up, _ = timed_puts(calls, noise(1024), 200)
    calls.get(warm_up[0])
    calls.free(warm_up)
    return small_arrays(calls) | large_arrays(calls) | spilled_arrays(calls, shrink)


def run_spillway(scratch: Path, shrink: int) -> Figures:
    names = map(str, itertools.count())
    with spillway.temporary_store(STORE_BYTES, spill_dir=scratch) as store:

        def put(array: Any) -> str:
            store.put(name := next(names), array)
            return name

        def free(references: list[Any]) -> None:
            while references:
                store.remove(references.pop())

        return measure(Calls(put, store.get, free), shrink)


def run_ray(scratch: Path, shrink: int) -> Figures:
    import ray

    def free(references: list[Any]) -> None:
        references.clear()
        time.sleep(1.5)  # Ray frees objects in batches, a second apart.

    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Or Ray leaves one in ~/.ray.
    ray.init(
        address="local",
        num_cpus=1,
        object_store_memory=STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        logging_level="error",
        _temp_dir=str(scratch),
    )
    try:
        return measure(Calls(ray.put, ray.get, free), shrink)
    finally:
        ray.shutdown()
