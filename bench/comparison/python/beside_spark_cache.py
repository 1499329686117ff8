"""A cached DataFrame in a store, beside Spark's two cache formats, on one standalone executor."""

from __future__ import annotations

import statistics
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

from ..model import MIB, Figures
from .spark_application import application
from .spark_cluster import Worker

MEMORY_MIB = 1280
FITTING_BYTES = 400 * MIB
COSTLY_ROWS = 2_000_000
COSTLY_HASHES = 32
ROW_BYTES = 64
COLUMNS = [
    "int(pmod(xxhash64(id, 1), 1000)) as shop",
    "int(pmod(xxhash64(id, 2), 50)) as quantity",
    "pmod(xxhash64(id, 3), 100000) / 100d as price",
    "pmod(xxhash64(id, 4), 1000) / 1000d as discount",
    "xxhash64(id, 5) as customer",
    "timestamp_micros(1700000000000000 + id * 1000) as sold",
    "lpad(hex(xxhash64(id, 6)), 20, 'order') as reference",
]
TINY_PARTITIONS = 2000
SHAPES = {
    "ints": (10_000, [f"pmod(hash(id, {column}), 100) as c{column}" for column in range(1000)]),
    "events": (
        1_000_000,
        [
            "timestamp_seconds(1700000000 + id div 50) as at",
            "element_at(array('view', 'click', 'buy'), pmod(hash(id), 3) + 1) as kind",
            "'country-' || pmod(hash(id, 1), 40) as country",
            "id div 20 as session",
            "cast(null as string) as coupon",
        ],
    ),
}
THREE_COLUMNS = "select shop, sum(quantity * price) from sales group by shop"
ALL_COLUMNS = (
    "select shop, sum(quantity * price * (1 - discount)), max(customer), max(sold),"
    " sum(octet_length(reference)) from sales group by shop"
)


def sales(spark: Any, rows: int, *more: str) -> Any:
    """In partitions of about 64 MiB, and at least eight."""
    partitions = max(8, rows * ROW_BYTES // (64 * MIB))
    return spark.range(rows, numPartitions=partitions).selectExpr(*COLUMNS, *more)


def fill(frame: Any) -> float:
    start = time.perf_counter()
    frame.cache().createOrReplaceTempView("sales")
    frame.count()
    return time.perf_counter() - start


def seconds_of(spark: Any, query: str) -> float:
    start = time.perf_counter()
    assert len(spark.sql(query).collect()) == 1000
    return time.perf_counter() - start


def repeat(spark: Any, query: str, warm_ups: int, times: int) -> list[float]:
    return [seconds_of(spark, query) * 1000 for _ in range(warm_ups + times)][warm_ups:]


def live_heap_mib(worker: Worker) -> float:
    (executor,) = worker.executors()
    histogram = subprocess.check_output(["jcmd", str(executor.pid), "GC.class_histogram"])
    return int(histogram.split()[-1]) / MIB


def gc_ms(spark: Any) -> float:
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(True)
    return float(sum(executors.apply(i).totalGCTime() for i in range(executors.size())))


def fitting(cache: str, scratch: Path, shrink: int) -> Figures:
    with application(cache, scratch, MEMORY_MIB) as app:
        spark, worker = app.spark, app.worker
        # So that the classes and the generated code are not counted as the cache's heap.
        fill(sales(spark, 100_000))
        seconds_of(spark, ALL_COLUMNS)
        spark.table("sales").unpersist(blocking=True)
        idle = live_heap_mib(worker)
        gc_before = gc_ms(spark)

        fill_s = fill(sales(spark, FITTING_BYTES // ROW_BYTES // shrink))
        heap = live_heap_mib(worker) - idle
        three = repeat(spark, THREE_COLUMNS, 10, 20)
        every = repeat(spark, ALL_COLUMNS, 5, 10)
        return {
            "fill_s": fill_s,
            "query_ms": statistics.median(three),
            "slowest_ms": max(three),
            "all_columns_ms": statistics.median(every),
            "heap_mib": heap,
            "gc_ms": gc_ms(spark) - gc_before,
        }


def spilling(cache: str, scratch: Path, shrink: int) -> Figures:
    with application(cache, scratch, MEMORY_MIB) as app:
        spark = app.spark
        fill_s = fill(sales(spark, 3 * MEMORY_MIB * MIB // ROW_BYTES // shrink))
        return {
            "fill_s": fill_s,
            "query_ms": statistics.median(repeat(spark, THREE_COLUMNS, 1, 3)),
            "all_columns_ms": statistics.median(repeat(spark, ALL_COLUMNS, 1, 2)),
            "gc_ms": gc_ms(spark),
        }


def tiny(cache: str, scratch: Path, shrink: int) -> Figures:
    with application(cache, scratch, MEMORY_MIB) as app:
        partitions = TINY_PARTITIONS // shrink
        figures = {}
        for name in ("cold", "warm"):  # In a new JVM, and once its code is compiled.
            frame = app.spark.range(100 * partitions, numPartitions=partitions).selectExpr(*COLUMNS)
            figures[f"{name}_cpu_s"] = app.cpu_s_of(partial(fill, frame))
            frame.unpersist(blocking=True)
        return figures


def sizes(cache: str, scratch: Path, shrink: int) -> Figures:
    with application(cache, scratch, MEMORY_MIB) as app:
        figures = {}
        for name, (rows, columns) in SHAPES.items():
            frame = app.spark.range(rows // shrink, numPartitions=2).selectExpr(*columns)
            fill(frame)
            figures[f"{name}_mib"] = app.cached_mib()
            frame.unpersist(blocking=True)
        return figures


def killed(cache: str, scratch: Path, shrink: int) -> Figures:
    """The time runs from the kill, so it includes the new executor's start."""
    digest = "string(id)"
    for _ in range(COSTLY_HASHES):
        digest = f"sha2({digest}, 512)"
    with application(cache, scratch, MEMORY_MIB) as app:
        spark, worker = app.spark, app.worker
        fill_s = fill(sales(spark, COSTLY_ROWS // shrink, f"crc32({digest}) as score"))
        query = "select shop, sum(score) from sales group by shop"
        seconds_of(spark, query)
        worker.kill_executors()
        return {"fill_s": fill_s, "query_s": seconds_of(spark, query)}


run_fitting_spillway = partial(fitting, "spillway")
run_fitting_default = partial(fitting, "default")
run_fitting_arrow = partial(fitting, "arrow")
run_spilling_spillway = partial(spilling, "spillway")
run_spilling_default = partial(spilling, "default")
run_spilling_arrow = partial(spilling, "arrow")
run_killed_spillway = partial(killed, "spillway")
run_killed_default = partial(killed, "default")
run_killed_arrow = partial(killed, "arrow")
run_tiny_spillway = partial(tiny, "spillway")
run_tiny_default = partial(tiny, "default")
run_tiny_arrow = partial(tiny, "arrow")
run_sizes_spillway = partial(sizes, "spillway")
run_sizes_default = partial(sizes, "default")
run_sizes_arrow = partial(sizes, "arrow")
