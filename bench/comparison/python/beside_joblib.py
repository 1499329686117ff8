"""A hit on a memoized function that returns a frame of 60 MiB, beside joblib.Memory.

It is timed until every column has been summed and the frame dropped. joblib maps its files, as its
`mmap_mode` lets it do with the arrays of pandas, but not with those of Polars.
"""

from __future__ import annotations

import importlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import spillway

from ..model import MIB, Figures

COLUMNS = 8
FRAME_BYTES = 60 * MIB
HITS = 21


def make_frame(library: str, rows: int) -> Any:
    generator = np.random.default_rng(0)
    columns = {f"column{index}": generator.random(rows) for index in range(COLUMNS)}
    return importlib.import_module(library).DataFrame(columns)


def total_of(frame: Any) -> float:
    return sum(float(frame[column].to_numpy().sum()) for column in frame.columns)


def measure(cached: Callable[[str, int], Any], shrink: int) -> Figures:
    rows = FRAME_BYTES // shrink // COLUMNS // 8
    figures = {}
    for library in ("pandas", "polars"):
        total = total_of(cached(library, rows))
        times = []
        for _ in range(HITS):
            start = time.perf_counter()
            assert total_of(cached(library, rows)) == total
            times.append(time.perf_counter() - start)
        figures[f"{library}_ms"] = statistics.median(times) * 1e3
    return figures


def run_spillway(scratch: Path, shrink: int) -> Figures:
    with spillway.temporary_store("256m", spill_dir=scratch) as store:
        return measure(store.memoize(make_frame), shrink)


def run_joblib(scratch: Path, shrink: int) -> Figures:
    import joblib

    return measure(joblib.Memory(scratch, mmap_mode="c", verbose=0).cache(make_frame), shrink)
