"""The memory of four PySpark workers that use one 256 MiB table: from a store, or broadcast."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import spillway

from ..model import MIB, Figures
from .pss import pss_mib

WORKERS = 4
LENGTH = 256 * MIB // 8


def spark_settings() -> Any:
    import pyspark

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    configuration = pyspark.SparkConf().setMaster(f"local[{WORKERS}]").setAppName("lookup")
    return configuration.setAll([*settings.items(), ("spark.log.level", "ERROR")])


def workers_pss(context: Any, table: Callable[[], Any], store_pids: list[int]) -> float:
    """Reads the memory of all workers at a moment when each has read the whole table."""

    def use(_: Any) -> list[float]:
        import pyspark

        task = pyspark.BarrierTaskContext.get()
        array = table()
        assert array.sum() == len(array)
        pids = [int(pid) for pid in task.allGather(str(os.getpid()))]
        total = pss_mib(pids + store_pids)
        task.barrier()
        return [total]

    totals = context.parallelize(range(WORKERS), WORKERS).barrier().mapPartitions(use).collect()
    return float(max(totals))


def measure(share: Callable[[Any], Callable[[], Any]], store_pids: list[int]) -> Figures:
    import pyspark

    with pyspark.SparkContext(conf=spark_settings()) as context:
        idle = workers_pss(context, lambda: np.ones(1), [])
        total = workers_pss(context, share(context), store_pids)
    return {"table_pss_mib": total - idle, "workers_pss_mib": total}


def run_spillway(scratch: Path, shrink: int) -> Figures:
    length = LENGTH // shrink
    with spillway.temporary_store(length * 8 + MIB, spill_dir=scratch) as store:

        def table() -> Any:
            return store.get_or_compute("table", lambda: np.ones(length))

        return measure(lambda _: table, [store.status()["coordinator_pid"]])


def run_broadcast(_scratch: Path, shrink: int) -> Figures:
    def share(context: Any) -> Callable[[], Any]:
        broadcast = context.broadcast(np.ones(LENGTH // shrink))
        return lambda: broadcast.value

    return measure(share, [])
