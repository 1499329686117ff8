"""For the tests of the Spark plug-in, which `./dev test-spark` runs."""

import contextlib
import os
from pathlib import Path

import pytest

import spillway
from comparison.python.spark_cluster import plugin_settings
from support import command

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


@contextlib.contextmanager
def served(name):
    """A store of a given name, which a test may stop and serve again."""
    command("serve", "--store", name, "--memory", "64m", "--detach")
    try:
        with spillway.attach(name) as store:
            yield store
    finally:
        command("stop", "--store", name)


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


def wide(spark, rows, partitions):
    """200 bytes a row, which no encoding makes less."""
    text = "repeat('x', 180) || lpad(id, 10, '0') as text"
    columns = "id", text, "-id as other", "xxhash64(id) as hash"
    return spark.range(rows, numPartitions=partitions).selectExpr(*columns)


def assert_wide_is_right(frame, rows):
    total = rows * (rows - 1) // 2
    found = frame.selectExpr(
        "sum(id)", "sum(bigint(string(substr(binary(text), 181))))", "-sum(other)"
    ).first()
    assert tuple(found) == (total, total, total)
    assert frame.selectExpr("sum(other)").first()[0] == -total


@contextlib.contextmanager
def configured(spark, key, value):
    spark.conf.set(f"spark.sql.{key}", value)
    yield
    spark.conf.unset(f"spark.sql.{key}")


def groups(store):
    return store.status()["groups"]


def is_empty(store):
    return not len(store) and not groups(store)
