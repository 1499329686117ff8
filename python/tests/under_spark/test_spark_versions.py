"""What rests on the parts of Spark that differ between versions. It runs on each of them."""

from pathlib import Path

import pytest

import spillway
from comparison.python.spark_cluster import end_spark, plugin_settings, spark_session, start_spark
from spark_support import JAR, configured, groups, needs_the_jar, right_totals, settings, stamped
from support import MIB, eventually

pyspark = pytest.importorskip("pyspark")
pytestmark = needs_the_jar


def planned(frame):
    """The rows and bytes that the planner takes a frame to have."""
    statistics = frame.select("*")._jdf.queryExecution().optimizedPlan().stats()
    return int(str(statistics.rowCount().get())), int(str(statistics.sizeInBytes()))


def test_blocks_land_in_the_store_and_the_planner_counts_each_once(tmp_path):
    with (
        spillway.temporary_store(32 * MIB, spill_dir=tmp_path) as store,
        spark_session("local[2]", tmp_path, settings(spark_spillway_store=store.name)) as spark,
    ):
        # A filter's estimate is its input's, so these figures can only come from the cache.
        frame = stamped(spark, 60_000, 4).where("id < 30000").repartition(4, "id").cache()
        with configured(spark, "adaptive.enabled", "false"):
            frame.take(1)
            assert len(store) == 1
            twice = frame.coalesce(1).union(frame)
            assert twice.count() == 60_000
        (group,) = groups(store)
        assert (group["cached_blocks"], group["expected_blocks"]) == (4, 4)
        assert group["memory_bytes"] > 30_000
        (in_spark,) = spark.sparkContext._jsc.sc().getRDDStorageInfo()
        assert in_spark.memSize() < 8000

        assert right_totals(frame, 30_000) == right_totals(frame, 30_000)
        store.remove(min(store))
        right_totals(frame, 30_000)
        assert planned(frame) == (30_000, 16 * 30_000)
        assert frame.where("id between 5 and 14").count() == 10
        assert spark.range(9).selectExpr("array(id) as a").cache().tail(1)[0].a == [8]

        # A source that has grown by the time that a lost partition is computed again.
        spark.catalog.clearCache()
        length = tmp_path / "length"
        length.write_text("0")
        source = spark.sparkContext.parallelize([0], 1)
        source = source.flatMap(lambda _: zip(range(int(length.read_text()))))
        frame = spark.createDataFrame(source, "id long").cache()
        assert frame.count() == 0
        length.write_text("3")
        eventually(lambda: len(store) == 1)
        store.remove(*store)
        with configured(spark, "adaptive.enabled", "false"):
            assert frame.count() == 3
        assert planned(frame)[0] == 3


def test_the_other_jar_is_refused_by_name(tmp_path):
    other = "spillway-spark.jar" if JAR.endswith("3.5.jar") else "spillway-spark-3.5.jar"
    refusal = pytest.raises(Exception, match=rf"this is Spark {pyspark.__version__} on Scala 2\.1")
    try:
        with refusal:
            start_spark("local", tmp_path, plugin_settings(Path(JAR).with_name(other)))
    finally:
        end_spark()
