"""Caches a DataFrame in a Spillway store, and queries it.

`./dev spark-example` builds the jar and the Python package, and runs this.
"""

import argparse
import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import spillway

PARTITIONS = 8


def run(store: spillway.Store, jar: Path, rows: int) -> None:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    spark = (
        SparkSession.builder.master("local[2]")
        .appName("orders")
        .config("spark.driver.extraClassPath", str(jar))
        .config("spark.plugins", "spillway.spark.Plugin")
        .config("spark.sql.cache.serializer", "spillway.spark.CacheSerializer")
        .config("spark.spillway.store", store.name)
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )
    with spark:
        orders = spark.range(rows, numPartitions=PARTITIONS).select(
            (F.col("id") % 4).alias("shop"), (F.col("id") * 7919 % 1000).alias("price")
        )
        print(f"{orders.cache().count()} orders")
        orders.groupBy("shop").sum("price").orderBy("shop").show()

        for group in store.status()["groups"]:
            if group["name"].startswith("orders-"):
                cached = f"{group['cached_blocks']} of {group['expected_blocks']} partitions"
                print(f"{group['name']}: {cached} in {group['memory_bytes']} bytes of the pool")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[1] / "build" / "spillway-spark.jar"
    parser.add_argument("--jar", type=Path, default=built)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--store", help="a running store; by default a temporary one")
    options = parser.parse_args()
    if not options.jar.is_file():
        parser.error(f"there is no {options.jar}; build it with ./dev jar")
    store = spillway.attach(options.store) if options.store else spillway.temporary_store("256m")
    with store:
        run(store, options.jar, options.rows)


if __name__ == "__main__":
    main()
