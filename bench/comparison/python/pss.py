"""Memory readings."""

from collections.abc import Iterable
from pathlib import Path


def pss_mib(pids: Iterable[int], field: str = "Pss") -> float:
    """Proportional set size: a page counts once, split among the processes that map it."""
    total_kib = 0
    for pid in set(pids):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total_kib += next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
    return total_kib / 1024
