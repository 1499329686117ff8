"""Whatever becomes of the store, a query is right. Spark runs in local mode, with no retries."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

import spillway
from comparison.python.spark_cluster import spark_session
from spark_support import assert_wide_is_right, needs_the_jar, served, settings, wide
from support import MIB, command, eventually, pins, stalled

pyspark = pytest.importorskip("pyspark")
pytestmark = needs_the_jar

Level = pyspark.StorageLevel
LEVELS = [Level.MEMORY_ONLY, Level.MEMORY_AND_DISK, Level.DISK_ONLY]
ROWS = 300_000  # 57 MiB.


def session(store, scratch):
    return spark_session("local[2]", scratch, settings(spark_spillway_store=store))


def assert_every_level_is_right(spark, partitions):
    for level in LEVELS:
        frame = wide(spark, ROWS, partitions).persist(level)
        assert_wide_is_right(frame, ROWS)
        frame.unpersist()


def test_a_disk_that_fills_in_the_middle_of_a_partition(tmp_path):
    with (
        spillway.temporary_store(40 * MIB, spill_dir=tmp_path, spill_limit="24m") as store,
        session(store.name, tmp_path) as spark,
    ):
        assert_every_level_is_right(spark, 1)
        assert_every_level_is_right(spark, 12)

        # Another's blocks fill both pool and disk, so nothing can be evicted.
        with contextlib.suppress(spillway.NoSpaceError):
            for number in range(100):
                store.put_bytes(f"other-{number}", bytes(2 * MIB))
        for name in sorted(store, key=lambda name: not store.info(name).in_memory)[:10]:
            store.remove(name)
        assert_every_level_is_right(spark, 1)
        eventually(lambda: pins(store) == 0)
        command("check", "--store", store.name)


@contextlib.contextmanager
def killed(store):
    os.kill(store.status()["coordinator_pid"], signal.SIGKILL)
    yield


@pytest.mark.parametrize("harm", [killed, stalled])
def test_a_coordinator_that_does_nothing(tmp_path, harm):
    with (
        spillway.temporary_store(24 * MIB, spill_dir=tmp_path / "spill") as store,
        session(store.name, tmp_path) as spark,
    ):
        before = wide(spark, ROWS + 1, 6).cache()
        assert_wide_is_right(before, ROWS + 1)
        with harm(store):
            assert_every_level_is_right(spark, 2)
            assert_wide_is_right(before, ROWS + 1)


def test_a_store_that_is_stopped_in_the_middle_of_a_write(tmp_path):
    name = f"stopped-{os.getpid()}"
    stop = [Path(spillway.__file__).parent / "bin" / "spillway", "stop", "--store", name]

    def stop_at(row):
        marker = tmp_path / f"stopped-{row}"

        def rows(_):
            for number in range(60_000):
                if number == row and not marker.exists():
                    marker.touch()
                    subprocess.run(stop, check=True)
                yield number, f"{number:01000}"

        return rows

    with session(name, tmp_path) as spark:
        for row in (100, 55_000):
            command("serve", "--store", name, "--memory", "128m", "--detach")
            source = spark.sparkContext.parallelize([0], 1).mapPartitions(stop_at(row))
            frame = spark.createDataFrame(source, "id long, text string").cache()
            assert frame.where("id = bigint(text)").count() == 60_000
        with served(name) as store:
            assert frame.where("id = bigint(text)").count() == 60_000
            assert len(store) == 1


def test_damage_on_disk_is_never_read(tmp_path):
    with (
        spillway.temporary_store(24 * MIB, spill_dir=tmp_path / "spill") as store,
        session(store.name, tmp_path) as spark,
    ):
        frame = wide(spark, ROWS, 1).persist(Level.DISK_ONLY)
        assert frame.count() == ROWS
        files = [path for path in (tmp_path / "spill").rglob("*") if path.is_file()]
        file = max(files, key=lambda path: path.stat().st_blocks)
        with file.open("r+b") as spilled:
            spilled.seek(file.read_bytes().index(b"x" * 100 + b"%010d" % (ROWS * 0.7)))
            spilled.write(b"7")
        assert_wide_is_right(frame, ROWS)
        assert_wide_is_right(frame, ROWS)
        assert len(store) == 1
