"""The times of single calls."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

from ..model import Figures


def mean_and_p99(key: str, call: Callable[[Any], object], arguments: Iterable[Any]) -> Figures:
    """The figures KEY_us and KEY_p99_us. Each time includes a reading of the clock."""
    times = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append((time.perf_counter() - start) * 1e6)
    return {
        f"{key}_us": statistics.fmean(times),
        f"{key}_p99_us": statistics.quantiles(times, n=100, method="inclusive")[-1],
    }


def median_and_slowest(call: Callable[[], object], rounds: int) -> Figures:
    """The figures round_ms and slowest_ms, after a round to warm up."""
    times = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e3)
    return {"round_ms": statistics.median(times[1:]), "slowest_ms": max(times[1:])}
