"""Work on a persistent store, and LMDB's load beside it."""

import json
import os
from collections.abc import Set

from .model import GIB, KIB, MIB, PeerMissingError, Sample, Setup
from .programs import compiled_driver, has_header, output_of

ROWS = 1_000_000
# The program's case, how many blocks, and their size.
CASES = {
    "load": ("load", ROWS, KIB),
    "spill": ("spill", 4 * GIB // (64 * KIB), 64 * KIB),
    "spill-scratch": ("spill-scratch", 4 * GIB // (64 * KIB), 64 * KIB),
    "replace-1k": ("replace", 256 * MIB // KIB, KIB),
    "replace-64k": ("replace", 256 * MIB // (64 * KIB), 64 * KIB),
    "cache-100k": ("cache", GIB // 100_000, 100_000),
    "cache-1m": ("cache", GIB // MIB, MIB),
}


def spillway(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    work, blocks, size = CASES[case]
    with setup.disk_scratch() as directory:
        os.sync()
        program = setup.bin / "spillway_persistence"
        figures = json.loads(output_of([program, work, directory, setup.shrunk(blocks), size]))
    reached = bool(figures.pop("reached_device", True))
    return {key: Sample(value, reached) for key, value in figures.items()}


def lmdb(mode: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    if not has_header("lmdb.h"):
        raise PeerMissingError("liblmdb-dev is not installed")
    driver = compiled_driver(setup.bin, "lmdb_load", ["-llmdb"])
    with setup.disk_scratch() as directory:
        os.sync()
        seconds = float(output_of([driver, directory, setup.shrunk(ROWS), KIB, mode]))
    return {"load": Sample(seconds)}
