"""One standalone executor with two cores, and one of the three caches."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import spillway

from ..model import MIB
from ..programs import SPARK_JAR
from .spark_cluster import Cluster, Worker, await_executors, plugin_settings, spark_session

STOCK_ARROW = "org.apache.spark.sql.execution.columnar.ArrowCachedBatchSerializer"


@dataclass
class Application:
    spark: Any
    worker: Worker
    store: spillway.Store | None

    def cached_mib(self) -> float:
        """What Spark holds, which with a store is the tickets, and what the store holds."""
        context = self.spark.sparkContext._jsc.sc()
        context.listenerBus().waitUntilEmpty()
        size = sum(rdd.memSize() + rdd.diskSize() for rdd in context.getRDDStorageInfo())
        if self.store is not None:
            size += sum(self.store.info(name).size for name in self.store)
        return float(size) / MIB

    def cpu_s_of(self, work: Callable[[], object]) -> float:
        """That of the driver's JVM, the executor and the coordinator."""
        pids = [self.spark.sparkContext._gateway.proc.pid]
        if self.store is not None:
            pids.append(self.store.status()["coordinator_pid"])
        processes = [*map(psutil.Process, pids), *self.worker.executors()]

        def so_far() -> float:
            return float(sum(sum(process.cpu_times()[:2]) for process in processes))

        before = so_far()
        work()
        return so_far() - before


@contextlib.contextmanager
def application(cache: str, scratch: Path, memory_mib: int) -> Iterator[Application]:
    """The memory is all heap for stock Spark. With a store, half is its pool."""
    settings = {"spark.executor.memory": f"{memory_mib}m", "spark.sql.shuffle.partitions": "2"}
    store = None
    with contextlib.ExitStack() as stack:
        if cache == "spillway":
            pool = memory_mib // 2
            store = stack.enter_context(spillway.temporary_store(pool * MIB, spill_dir=scratch))
            settings |= plugin_settings(SPARK_JAR) | {
                "spark.spillway.store": store.name,
                "spark.executor.memory": f"{memory_mib - pool}m",
            }
        elif cache == "arrow":
            settings["spark.sql.cache.serializer"] = STOCK_ARROW
        cluster = stack.enter_context(Cluster(scratch / "cluster"))
        worker = cluster.add_worker(cores=2)
        spark = stack.enter_context(spark_session(cluster.url, scratch / "driver", settings))
        await_executors(spark, 1)
        yield Application(spark, worker, store)
