"""The Python package beside Ray, Dask and PySpark."""

import json
import sys
from collections.abc import Set
from dataclasses import dataclass

from .model import PeerMissingError, Sample, Setup
from .programs import ROOT, SPARK_JAR, Command, output_of


@dataclass(frozen=True)
class PythonWork:
    """Calls `run_SIDE` of a module in `python/`, whose figures are the keys.

    It gets a process of its own, which can enter a network namespace and starts with clean memory.
    """

    module: str
    side: str
    engine: str | None = None  # A package that it needs, and that uses the network.

    def __call__(self, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
        package = setup.bin.parent / "python"
        if not any(package.glob("spillway/_native*.so")):
            raise PeerMissingError(f"the Python package is not built in {package}")
        python: Command = ["env", f"PYTHONPATH={package}:{ROOT / 'bench'}", sys.executable]
        engines = [self.engine] if self.engine else []
        with setup.disk_scratch() as directory:
            work: Command = [self.module, self.side, directory, setup.shrink, *engines]
            outcome = json.loads(output_of([*python, "-m", "comparison.python", *work]))
        if "skipped" in outcome:
            raise PeerMissingError(outcome["skipped"])
        setup.results.versions.update(outcome["versions"])
        return {key: Sample(value) for key, value in outcome["figures"].items()}


class SparkCacheWork(PythonWork):
    def __call__(self, setup: Setup, wanted: Set[str]) -> dict[str, Sample]:
        if not SPARK_JAR.exists():
            raise PeerMissingError("the plug-in is not built: run ./dev jar")
        return super().__call__(setup, wanted)
