"""PySpark workers that share one large lookup table, where a broadcast gives each its own copy.

    python examples/pyspark_lookup.py --table-mib 256

The first worker that needs the table builds it, and the others wait and then read it in place.
On a cluster, run `spillway serve` on every host and call `spillway.attach()` in the task instead.
"""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pyspark import SparkConf, SparkContext

import spillway


def build_prices(products: int) -> NDArray[np.int64]:
    """Stands for your own slow step: reading a model, an index or a dimension table."""
    return np.arange(products, dtype=np.int64) % 1000


def revenue(store: spillway.Store, products: int, orders: Iterable[int]) -> Iterator[int]:
    # Put a version in the name: the table outlives the worker, and the job if the store does.
    prices = store.get_or_compute(f"prices/v1/{products}", partial(build_prices, products))
    ordered = np.fromiter(orders, np.int64) * 7919 % products
    yield int(prices[ordered].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description="Share a lookup table between PySpark workers.")
    parser.add_argument("--table-mib", type=int, default=256)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=4)
    arguments = parser.parse_args()
    products = (arguments.table_mib << 20) // 8

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = SparkConf().setMaster(f"local[{arguments.workers}]").set("spark.ui.enabled", "false")
    with (
        spillway.temporary_store(f"{arguments.table_mib + 1}m") as store,
        SparkContext(appName="lookup", conf=settings) as spark,
    ):
        orders = spark.range(arguments.orders, numSlices=4 * arguments.workers)
        total = orders.mapPartitions(partial(revenue, store, products)).sum()
        builds = store.status()["counters"]["puts"]
        print(f"revenue {total} from {orders.getNumPartitions()} tasks; tables built: {builds}")


if __name__ == "__main__":
    main()
