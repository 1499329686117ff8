"""With Spark's I/O encryption, no store's memory or files hold a plain row."""

import contextlib
import os

import pytest

import spillway
from comparison.python.spark_cluster import Cluster, await_executors, spark_session
from spark_support import needs_the_jar, settings, stamped, totals
from support import MIB, command, eventually, pins

pyspark = pytest.importorskip("pyspark")
pytestmark = needs_the_jar

MARKER = "plain-as-day"
ROWS = 3000


def marked(spark, rows, partitions):
    """200 bytes a row."""
    text = f"repeat('{MARKER}', 15) || id as text"
    return stamped(spark, rows, partitions).selectExpr("*", text)


def assert_right(frame, rows):
    assert frame.where(f"text = repeat('{MARKER}', 15) || id").count() == rows
    assert totals(frame)[:2] == (rows, rows * (rows - 1) // 2)


def holds_marker(path):
    return MARKER.encode() in path.read_bytes()


def plain_files(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) > 150 * ROWS
    return list(filter(holds_marker, files))


def plain_blocks(store):
    return [name for name in store if MARKER.encode() in bytes(store.get_bytes(name))]


@pytest.mark.parametrize("is_encrypted", [True, False])
def test_every_level_in_a_store_that_is_too_small(tmp_path, is_encrypted):
    with spillway.temporary_store(32 * MIB, spill_dir=tmp_path / "spill") as store:
        chosen = settings(spark_spillway_store=store.name, spark_io_encryption_enabled=is_encrypted)
        with spark_session("local[2]", tmp_path, chosen) as spark:
            levels = ["DISK_ONLY", "MEMORY_ONLY", "MEMORY_AND_DISK", "OFF_HEAP"]
            sizes = [(level, ROWS + index) for index, level in enumerate(levels)]
            for level, rows in [*sizes, ("MEMORY_AND_DISK", 200_000)]:
                frame = marked(spark, rows, 1).persist(getattr(pyspark.StorageLevel, level))
                first = totals(frame)
                assert_right(frame, rows)
                assert totals(frame) == first
            assert bool(plain_files(tmp_path / "spill")) != is_encrypted
            assert bool(plain_blocks(store)) != is_encrypted

            # The pool takes only its start, which is read back before the rest is computed.
            spark.catalog.clearCache()
            assert_right(
                marked(spark, 200_001, 1).persist(pyspark.StorageLevel.MEMORY_ONLY), 200_001
            )
            eventually(lambda: pins(store) == 0)
        command("check", "--store", store.name)


def test_replicas_and_remote_reads_in_persistent_stores(tmp_path):
    with contextlib.ExitStack() as stack:
        (tmp_path / "cluster").mkdir()
        cluster = stack.enter_context(Cluster(tmp_path / "cluster"))
        stores = {}
        for host in ("a", "b"):
            name = f"encrypted-{os.getpid()}-{host}"
            stores[tmp_path / host] = spillway.open_store(name, 32 * MIB, persist=tmp_path / host)
            stack.callback(command, "stop", "--erase", "--store", name)
            stack.callback(cluster.add_worker(1, name).kill)
        chosen = settings(
            spark_executor_cores=1, spark_executor_memory="600m", spark_io_encryption_enabled=True
        )
        spark = stack.enter_context(spark_session(cluster.url, tmp_path, chosen))
        await_executors(spark, 2)

        for index, level in enumerate(["MEMORY_AND_DISK_2", "DISK_ONLY_2", "MEMORY_ONLY"]):
            frame = marked(spark, ROWS + index, 4).persist(getattr(pyspark.StorageLevel, level))
            first = totals(frame)
            assert totals(frame.coalesce(1)) == first  # Some partitions are then read from afar.
            assert_right(frame.coalesce(1), ROWS + index)
        for directory, store in stores.items():
            store.flush()
            assert len(store) > 8
            assert (plain_files(directory), plain_blocks(store)) == ([], [])
