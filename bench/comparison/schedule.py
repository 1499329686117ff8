"""Which probes there are, and the order in which they run."""

import sys
from collections.abc import Iterable
from functools import partial

from . import (
    c_probes,
    disk_probes,
    heap_probes,
    memory_probes,
    outgrown_probes,
    persistence_probes,
    pool_probes,
)
from .disk_probes import LONG_RUN, SHORT_RUN, Spill
from .model import KIB, MIB, Figure, PeerMissingError, Probe, Setup
from .python_probes import PythonWork, SparkCacheWork

DISK_PROBES: dict[str, Probe] = {
    # fio goes first because the paced run needs its figure.
    "fio": disk_probes.fio,
    "fio-small-pages": partial(disk_probes.fio, huge=False),
    "spill-64k": Spill(64 * KIB, LONG_RUN),
    "spill-4m": Spill(4 * MIB, LONG_RUN),
    "spill-4k": Spill(4 * KIB, SHORT_RUN),
    "file-per-block": disk_probes.file_per_block,
    "random": Spill(128 * KIB, SHORT_RUN, workers=8),
    "paced": Spill(MIB, SHORT_RUN, share_of_disk_speed=0.5),
    "fio-small-reads": disk_probes.fio_small_reads,
    **{
        case: partial(disk_probes.spilled_gets, case)
        for case in ("spilled-get", "spilled-batch", "spilled-batch-private")
    },
    "threads": Spill(64 * KIB, SHORT_RUN, backend="threads"),
    "default": Spill(64 * KIB, SHORT_RUN),
    "buffered": Spill(64 * KIB, SHORT_RUN, direct=False),
}
PYTHON_PROBES: dict[str, Probe] = {
    "arrays": PythonWork("beside_ray", "spillway"),
    "arrays-ray": PythonWork("beside_ray", "ray", engine="ray"),
    "rows": PythonWork("rows_beside_lmdb", "spillway"),
    "rows-lmdb": PythonWork("rows_beside_lmdb", "lmdb", engine="lmdb"),
    "epoch": PythonWork("epochs_beside_lmdb", "resident", engine="torch"),
    "epoch-spilled": PythonWork("epochs_beside_lmdb", "spilled", engine="torch"),
    "epoch-lmdb": PythonWork("epochs_beside_lmdb", "lmdb", engine="torch"),
    "loader": PythonWork("epochs_beside_lmdb", "transport", engine="torch"),
    "loader-spilled": PythonWork("epochs_beside_lmdb", "transport_spilled", engine="torch"),
    "loader-lmdb": PythonWork("epochs_beside_lmdb", "lmdb_read", engine="torch"),
    **{
        f"transport-{side}{work}": PythonWork("transport_beside_stock", f"{side}{work}", engine)
        for work, engine in (
            ("executor", None),
            ("stages", None),
            ("joblib", "joblib"),
            ("small", None),
        )
        for side in ("", "stock_")
    },
    "memoize": PythonWork("beside_joblib", "spillway", engine="polars"),
    "memoize-joblib": PythonWork("beside_joblib", "joblib", engine="joblib"),
    "memoize-small": PythonWork("beside_diskcache", "spillway"),
    "memoize-diskcache": PythonWork("beside_diskcache", "diskcache", engine="diskcache"),
    "readers": PythonWork("eight_readers", "spillway"),
    "weights": PythonWork("model_weights", "spillway", engine="torch"),
    "weights-mmap": PythonWork("model_weights", "mmap", engine="torch"),
    "dask": PythonWork("beside_dask", "spillway", engine="distributed"),
    "dask-stock": PythonWork("beside_dask", "stock", engine="distributed"),
    "pyspark": PythonWork("beside_broadcast", "spillway", engine="pyspark"),
    "pyspark-broadcast": PythonWork("beside_broadcast", "broadcast", engine="pyspark"),
    **{
        f"spark-{work}-{cache}": SparkCacheWork("beside_spark_cache", f"{work}_{cache}", "pyspark")
        for work in ("fitting", "spilling", "killed", "tiny", "sizes")
        for cache in ("spillway", "default", "arrow")
    },
    **{
        f"spark-tpch-{cache}": SparkCacheWork("beside_spark_tpch", cache, "pyspark")
        for cache in ("spillway", "default", "arrow")
    },
}
NAMED_PROBES = DISK_PROBES | PYTHON_PROBES
FAMILIES = {
    "spillway": memory_probes.spillway,
    "plasma": memory_probes.plasma,
    "redis": memory_probes.redis,
    "lmdb": memory_probes.lmdb,
    "heap": heap_probes.side_by_side,
    "persist": persistence_probes.spillway,
    "lmdb-load": persistence_probes.lmdb,
    "reads": outgrown_probes.spillway_reads,
    "lmdb-reads": outgrown_probes.lmdb_reads,
    "pool": pool_probes.timed,
    "watch": pool_probes.lock_holds,
    "c": c_probes.beside_cpp,
    "callgrind": pool_probes.instructions,
}


def _probe(name: str) -> Probe:
    """A probe that is not named above is called FAMILY/CASE."""
    family, _, case = name.partition("/")
    return partial(FAMILIES[family], case) if case else NAMED_PROBES[name]


def _keys_by_probe(figures: Iterable[Figure]) -> dict[str, set[str]]:
    wanted: dict[str, set[str]] = {}
    for figure in figures:
        wanted.setdefault(figure.probe, set()).add(figure.key)
    if "paced" in wanted:
        wanted.setdefault("fio", set()).add("write")
    return wanted


def measure(setup: Setup, figures: Iterable[Figure], repeats: int) -> None:
    """Fills `setup.results`. Every other repeat runs backwards, so that drift favours no side."""
    wanted = _keys_by_probe(figures)
    order = [name for name in wanted if name not in NAMED_PROBES]
    order += [name for name in NAMED_PROBES if name in wanted]
    for repeat in range(repeats):
        for name in order if repeat % 2 == 0 else reversed(order):
            if name not in setup.results.skipped:
                print(f"[{repeat + 1}/{repeats}] {name}: ", end="", file=sys.stderr, flush=True)
                print(_run(setup, name, wanted[name]), file=sys.stderr)


def _run(setup: Setup, name: str, keys: set[str]) -> str:
    try:
        samples = _probe(name)(setup, keys)
    except PeerMissingError as missing:
        setup.results.skipped[name] = str(missing)
        return f"skipped, {missing}"
    for key, sample in samples.items():
        setup.results.samples.setdefault((name, key), []).append(sample)
    return ", ".join(f"{key} {samples[key].value:.2f}" for key in sorted(keys))
