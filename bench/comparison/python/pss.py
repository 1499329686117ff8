"""What the benchmarks share: contenders, repeats, medians and memory readings."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
GIB = 1 << 30
# Every contender spills here, so that all use one disk.
SCRATCH = "/var/tmp"

Figures = dict[str, float]


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[], Figures]  # One repeat, on a store or cluster of its own.
    engine: str | None = None  # A package that it needs, and that uses the network.

    def obstacle(self, not_isolated: str | None) -> str | None:
        if self.engine is None:
            return None
        if importlib.util.find_spec(self.engine) is None:
            return f"{self.engine} is not installed"
        return not_isolated


def compare(contenders: list[Contender], repeats: int, not_isolated: str | None) -> dict[str, Any]:
    """Interleaves the repeats, so that a slow spell of the machine falls on all alike."""
    obstacles = {each.name: each.obstacle(not_isolated) for each in contenders}
    ready = [each for each in contenders if obstacles[each.name] is None]
    runs: dict[str, list[Figures]] = {each.name: [] for each in ready}
    for _ in range(repeats):
        for each in ready:
            runs[each.name].append(each.run())
    return {
        "repeats": repeats,
        "versions": {
            each.engine: importlib.metadata.version(each.engine) for each in ready if each.engine
        },
        "results": {name: _summarise(figures) for name, figures in runs.items()},
        "skipped": {name: reason for name, reason in obstacles.items() if reason},
    }


def _summarise(runs: list[Figures]) -> dict[str, Figures]:
    samples = {figure: [run[figure] for run in runs] for figure in runs[0]}
    return {
        figure: {"median": statistics.median(values), "min": min(values), "max": max(values)}
        for figure, values in samples.items()
    }


def pss_mib(pids: Iterable[int]) -> float:
    """Proportional set size: a page counts once, split among the processes that map it."""
    total_kib = 0
    for pid in set(pids):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total_kib += next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return total_kib / 1024
