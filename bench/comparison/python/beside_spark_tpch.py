"""TPC-H's queries on tables that are cached in a store, or in one of Spark's two formats."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from ..model import Figures
from ..programs import ROOT, TPCH_QUERIES
from .spark_application import application

MEMORY_MIB = 4096
QUERIES = range(1, 23)
PASSES = 3  # After one to warm up.
REPEATS = 10  # Of Q1 and Q6, after as many more to warm up.


def generate(directory: Path, scale: float) -> list[Path]:
    generator = ROOT / "build" / "venv" / "bin" / "tpchgen-cli"
    subprocess.run([generator, "parquet", "-s", str(scale), "-o", directory], check=True)
    return sorted(directory.glob("*.parquet"))


def fill(spark: Any, tables: list[Path]) -> None:
    for table in tables:
        spark.read.parquet(str(table)).createOrReplaceTempView(table.stem)
        spark.sql(f"cache table {table.stem}")


def run(cache: str, scratch: Path, shrink: int) -> Figures:
    with zipfile.ZipFile(TPCH_QUERIES) as jar:
        texts = {query: jar.read(f"tpch/q{query}.sql").decode() for query in QUERIES}
    tables = generate(scratch / "tpch", 1 / shrink)
    with application(cache, scratch, MEMORY_MIB) as app:

        def milliseconds_of(query: int) -> float:
            start = time.perf_counter()
            app.spark.sql(texts[query]).collect()
            return (time.perf_counter() - start) * 1000

        figures = {"fill_cpu_s": app.cpu_s_of(partial(fill, app.spark, tables))}
        figures["cached_mib"] = app.cached_mib()
        passes = [[*map(milliseconds_of, QUERIES)] for _ in range(1 + PASSES)][1:]
        medians = [statistics.median(times) for times in zip(*passes, strict=True)]
        print("Each query's ms:", *map(round, medians), file=sys.stderr)
        figures["queries_s"] = sum(medians) / 1000
        for query in (1, 6):
            times = [milliseconds_of(query) for _ in range(2 * REPEATS)][REPEATS:]
            figures[f"q{query}_ms"] = statistics.median(times)
            figures[f"q{query}_slowest_ms"] = max(times)
        return figures


run_spillway = partial(run, "spillway")
run_default = partial(run, "default")
run_arrow = partial(run, "arrow")
