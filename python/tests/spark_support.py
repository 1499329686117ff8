"""For the tests of the Spark plug-in, which `./dev test-spark` runs."""

import os
from pathlib import Path

import pytest

from comparison.python.spark_cluster import plugin_settings

JAR = os.environ.get("SPILLWAY_SPARK_JAR")
needs_the_jar = [
    pytest.mark.skipif(not JAR, reason="needs Spark and the jar: run ./dev test-spark"),
    pytest.mark.usefixtures("loopback_only"),
]
# Compiling less makes a short-lived JVM start sooner.
BRISK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"


def settings(**more):
    """The plug-in's. Underscores in a keyword stand for dots."""
    return {
        **plugin_settings(Path(JAR)),
        "spark.driver.extraJavaOptions": BRISK,
        "spark.executor.extraJavaOptions": BRISK,
        "spark.sql.shuffle.partitions": "2",
        **{key.replace("_", "."): str(value) for key, value in more.items()},
    }


def stamped(spark, rows, partitions):
    """A row's stamp changes if it is computed again."""
    stamp = "cast(java_method('java.lang.System', 'nanoTime') as long) % 1000000007 as stamp"
    return spark.range(rows, numPartitions=partitions).selectExpr("id", stamp)


def totals(frame):
    return tuple(frame.selectExpr("count(*)", "sum(id)", "sum(stamp)").first())


def right_totals(frame, rows):
    found = totals(frame)
    assert found[:2] == (rows, rows * (rows - 1) // 2)
    return found


def groups(store):
    return store.status()["groups"]


def is_empty(store):
    return not len(store) and not groups(store)
