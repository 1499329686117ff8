"""Random gets of data that outgrows the pool, and LMDB's beside them."""

import json
import os
from collections.abc import Set
from dataclasses import replace

from .model import KIB, MIB, PeerMissingError, Sample, Setup
from .pool_probes import samples_in
from .programs import compiled_driver, has_header, output_of

BLOCK_SIZES = {"1k": KIB, "16k": 16 * KIB, "150k": 150_000, "4m": 4 * MIB}
SLACK = 0.01  # Of the files' pages.


def as_cached(times: Sample, cache: str, share: float) -> Sample:
    """A figure counts only if the page cache was as `cache` says: "cold", or else warm."""
    if abs(share - (cache != "cold")) <= SLACK:
        return times
    return replace(times, flaw=f"the page cache held {share:.0%} of the files")


def _by_readers(cache: str, output: str) -> dict[str, Sample]:
    samples = samples_in(json.loads(output))
    share = samples.pop("cached").value
    return {readers: as_cached(times, cache, share) for readers, times in samples.items()}


def spillway_reads(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    """A case is such as "warm-1k", and its keys are the counts of readers."""
    cache, size = case.split("-")
    os.sync()
    name = f"{cache}-{BLOCK_SIZES[size]}"
    return _by_readers(cache, output_of([setup.probe, name, setup.spill_dir, setup.shrink]))


def lmdb_reads(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    if not has_header("lmdb.h"):
        raise PeerMissingError("liblmdb-dev is not installed")
    cache, size = case.split("-")
    driver = compiled_driver(setup.bin, "lmdb_reads", ["-llmdb"])
    with setup.disk_scratch() as directory:
        os.sync()
        output = output_of([driver, directory, BLOCK_SIZES[size], cache, setup.shrink])
    return _by_readers(cache, output)
