"""Percentiles of the single operations behind a figure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from .model import Sample


@dataclass(frozen=True)
class Latency:
    p50_ns: int
    p99_ns: int
    max_ns: int


def pooled_latency(samples: Sequence[Sample]) -> Latency | None:
    """Over the operations of all repeats. A percentile is the top of its bucket."""
    counts: Counter[int] = Counter()
    for sample in samples:
        counts.update(sample.histogram)
    if not counts:
        return None
    bounds = sorted(counts)
    longest = max(sample.max_ns for sample in samples)

    def percentile(percent: int) -> int:
        running = zip(bounds, accumulate(counts[bound] for bound in bounds), strict=True)
        bound = next(bound for bound, seen in running if 100 * seen >= percent * counts.total())
        return min(bound, longest)

    return Latency(percentile(50), percentile(99), longest)
