"""What Dask's memory limit is held against."""

from __future__ import annotations

from pathlib import Path


def unshared_rss(pid: int | str = "self") -> int:
    """RSS without shared memory. The store has its own bound, and no worker can free its pages."""
    lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
    kib = (int(line.split()[1]) for line in lines if line.startswith((b"RssAnon:", b"RssFile:")))
    return 1024 * sum(kib)
