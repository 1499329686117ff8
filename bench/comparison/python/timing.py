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
