"""What probes measure, and what they measure it with."""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

Figures = dict[str, float]


class BenchmarkError(Exception):
    """Something went wrong, so the run has no figures to give."""


class PeerMissingError(Exception):
    """A peer is not installed or cannot run here. Its figures are reported as skipped."""


@dataclass(frozen=True)
class Sample:
    value: float
    reached_device: bool | None = None  # None for work that stays in memory.
    flaw: str | None = None  # Why it cannot count towards a target.
    histogram: dict[int, int] = field(default_factory=dict)  # Counts by upper bound in ns.
    max_ns: int = 0  # The longest time in the histogram.


@dataclass(frozen=True)
class Figure:
    """One of the values that a probe yields."""

    probe: str
    key: str
    unit: str
    label: str = ""


@dataclass
class Results:
    samples: dict[tuple[str, str], list[Sample]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # The reason, by probe.
    versions: dict[str, str] = field(default_factory=dict)  # Of the Python packages that ran.

    def of(self, probe: str, key: str) -> list[Sample]:
        return self.samples.get((probe, key), [])


@dataclass(frozen=True)
class Setup:
    bin: Path
    spill_dir: Path
    plasma_prefix: Path | None
    shrink: int  # Divides every size on disk, and Python's large arrays.
    results: Results = field(default_factory=Results)

    @property
    def spillway(self) -> Path:
        return self.bin / "spillway"

    @property
    def probe(self) -> Path:
        return self.bin / "spillway_probe"

    def shrunk(self, size: int) -> int:
        return size // self.shrink

    @contextmanager
    def disk_scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="spillway-compare-", dir=self.spill_dir) as directory:
            yield Path(directory)


# Runs one piece of work once, and returns at least the wanted keys.
Probe = Callable[[Setup, Set[str]], dict[str, Sample]]
