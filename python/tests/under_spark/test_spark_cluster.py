"""The plug-in on real standalone workers, each with a store of its own."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass

import pytest

import spillway
from comparison.python.spark_cluster import (
    Cluster,
    Worker,
    await_executors,
    kill_tree,
    spark_session,
    wait_until,
)
from spark_support import (
    JAR,
    groups,
    is_empty,
    needs_the_jar,
    right_totals,
    served,
    settings,
    stamped,
)
from support import MIB, ROOT, command, python

pyspark = pytest.importorskip("pyspark")
pytestmark = needs_the_jar

ROWS = 200_000
PARTITIONS = 6
KRYO = {"spark_serializer": "org.apache.spark.serializer.KryoSerializer"}


@dataclass
class Host:
    store: spillway.Store
    worker: Worker

    def blocks(self):
        return set(self.store)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def add_host(cluster, spill_dir):
    with contextlib.ExitStack() as stack:

        def add(executors=1):
            store = stack.enter_context(spillway.temporary_store(64 * MIB, spill_dir=spill_dir))
            worker = cluster.add_worker(executors, store.name)
            stack.callback(worker.kill)
            return Host(store, worker)

        yield add


@contextlib.contextmanager
def application(cluster, scratch, executors, without=(), **more):
    chosen = settings(spark_executor_cores=1, spark_executor_memory="600m", **more)
    chosen = {key: value for key, value in chosen.items() if key not in without}
    chosen["spark.ui.liveUpdate.period"] = "0"  # For `tickets`.
    with spark_session(cluster.url, scratch, chosen) as spark:
        if executors:  # Dynamic allocation refuses the job that this runs.
            await_executors(spark, executors)
        yield spark


def executor_ids(spark):
    known = spark.sparkContext._jsc.sc().schedulerBackend().getExecutorIds()
    return {known.apply(i) for i in range(known.size())}


def kill_executors(spark, host):
    before = executor_ids(spark)
    host.worker.kill_executors()
    wait_until(lambda: before - executor_ids(spark), "Spark misses an executor")


def test_a_host_s_executors_share_a_copy_that_outlives_them(cluster, add_host, tmp_path):
    near, far = add_host(executors=2), add_host()
    with application(cluster, tmp_path, 3, spark_spillway_lease="120s") as spark:
        frame = stamped(spark, ROWS, PARTITIONS).cache()
        first = right_totals(frame, ROWS)
        placed = near.blocks(), far.blocks()
        assert all(placed)
        assert sum(map(len, placed)) == PARTITIONS

        # One task reads all partitions, so some of them from afar.
        assert right_totals(frame.coalesce(1), ROWS) == first
        assert (near.blocks(), far.blocks()) == placed

        kill_executors(spark, near)
        assert right_totals(frame, ROWS) == first
        assert (near.blocks(), far.blocks()) == placed

        # Spark still has the ticket of this one.
        far.store.remove(min(placed[1]))
        assert right_totals(frame.coalesce(1), ROWS) != first

        await_executors(spark, 3)
        frame.unpersist(blocking=True)
        assert is_empty(near.store)
        assert is_empty(far.store)
        right_totals(frame.cache(), ROWS)
    wait_until(lambda: is_empty(near.store) and is_empty(far.store), "the end frees the blocks")


@pytest.mark.parametrize("options", [{}, {**KRYO, "spark_jars": JAR}], ids=["java", "kryo-jars"])
def test_replicas_land_in_separate_stores_and_outlive_a_host(cluster, add_host, tmp_path, options):
    doomed, other = add_host(executors=1 if options else 2), add_host()
    without = ["spark.driver.extraClassPath", "spark.executor.extraClassPath"] if options else []
    with application(cluster, tmp_path, 2 if options else 3, without, **options) as spark:
        levels = ["MEMORY_AND_DISK_2", "MEMORY_ONLY_2", "DISK_ONLY_2", "DISK_ONLY_3"]
        frames = [
            stamped(spark, ROWS + i, PARTITIONS).persist(getattr(pyspark.StorageLevel, level))
            for i, level in enumerate(levels)
        ]
        first = [right_totals(frame, ROWS + i) for i, frame in enumerate(frames)]
        assert doomed.blocks() == other.blocks()
        assert len(other.blocks()) == len(levels) * PARTITIONS
        assert sorted(group["cached_blocks"] for group in groups(other.store)) == [0, 0, 6, 6]

        single = stamped(spark, 1000, PARTITIONS).cache()
        assert right_totals(single, 1000) == right_totals(single.coalesce(1), 1000)

        doomed.worker.kill()
        os.kill(doomed.store.status()["coordinator_pid"], signal.SIGKILL)
        wait_until(lambda: len(executor_ids(spark)) == 1, "Spark misses the host")
        assert [right_totals(frame, ROWS + i) for i, frame in enumerate(frames)] == first


def test_a_speculative_task_overtakes_one_that_is_writing(cluster, add_host, tmp_path):
    def rows(index, _):
        yield index, 0
        if index == 0 and pyspark.TaskContext.get().attemptNumber() == 0:
            time.sleep(600)

    near = add_host()
    cluster_mate = cluster.add_worker(1, near.store.name)  # Spark speculates only on another host.
    speculation = {"spark_speculation": "true", "spark_speculation_quantile": 0.5}
    try:
        with application(cluster, tmp_path, 2, **speculation) as spark:
            spark.conf.set("spark.sql.adaptive.enabled", "false")
            source = spark.sparkContext.parallelize([], 4).mapPartitionsWithIndex(rows)
            frame = spark.createDataFrame(source, "id long, stamp long").cache()
            right_totals(frame, 4)
            assert len(near.blocks()) == 3

            # A killed driver's executors free its blocks as they leave.
            spark.sparkContext._gateway.proc.kill()
            spark.sparkContext._gateway.proc.wait()
            wait_until(lambda: is_empty(near.store), "the driver's death frees the blocks")
    finally:
        cluster_mate.kill()


def test_blocks_go_when_all_die_and_other_applications_never_see_them(cluster, add_host, tmp_path):
    host = add_host()
    with application(
        cluster, tmp_path, 1, spark_app_name="orders", spark_spillway_lease=9
    ) as spark:
        right_totals(spark.range(100).selectExpr("id", "-id as stamp").cache(), 100)
        ours = host.blocks()
        script = ROOT / "examples" / "pyspark_cache.py"
        output = python(script, "--jar", JAR, "--rows", "100", "--store", host.store.name)
        assert "100 orders" in output
        assert "8 of 8 partitions" in output
        assert host.blocks() == ours

        driver = spark.sparkContext._gateway.proc
        driver.send_signal(signal.SIGSTOP)
        time.sleep(12)  # A pause that outlasts the lease.
        driver.send_signal(signal.SIGCONT)
        assert host.blocks() == ours

        host.worker.kill()
        kill_tree(spark.sparkContext._gateway.proc.pid)
        spark.sparkContext._gateway.proc.wait()
        wait_until(lambda: is_empty(host.store), "the lease ends")
    command("check", "--store", host.store.name)


def tickets(spark):
    """How many each executor has."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    known = context.statusStore().executorList(True)
    executors = [known.apply(i) for i in range(known.size())]
    return {executor.id(): executor.rddBlocks() for executor in executors if executor.rddBlocks()}


def test_a_host_without_a_store_computes_says_so_once_and_takes_one_later(cluster, tmp_path):
    name = f"late-{os.getpid()}"
    worker = cluster.add_worker(1, name)
    try:
        with application(cluster, tmp_path, 1, spark_spillway_lease=2) as spark:
            frame = stamped(spark, ROWS, PARTITIONS).cache()
            assert right_totals(frame, ROWS) != right_totals(frame, ROWS)
            (log,) = worker.directory.glob("app-*/*/stderr")
            assert log.read_text().count("Nothing is cached") == 1
            assert f"{name}" in log.read_text().split("Nothing is cached")[1].splitlines()[0]
            with served(name):
                assert right_totals(frame, ROWS) == right_totals(frame, ROWS)
    finally:
        worker.kill()


def decommission(spark, executor):
    jvm, backend = spark.sparkContext._jvm, spark.sparkContext._jsc.sc().schedulerBackend()
    reason = jvm.org.apache.spark.scheduler.ExecutorDecommissionInfo(
        "a test", jvm.scala.Option.empty()
    )
    assert backend.decommissionExecutor(executor, reason, True, False)
    wait_until(lambda: executor not in executor_ids(spark), "the executor has left")


@pytest.mark.parametrize("is_last", [False, True], ids=["shared-store", "last-of-its-store"])
def test_a_decommissioned_executor_copies_only_what_it_must(cluster, add_host, tmp_path, is_last):
    hosts = [add_host(), add_host()] if is_last else [add_host(executors=2)]
    migration = {
        "spark_decommission_enabled": "true",
        "spark_storage_decommission_enabled": "true",
        "spark_storage_decommission_shuffleBlocks_enabled": "false",
    }

    def puts():
        return sum(host.store.status()["counters"]["puts"] for host in hosts)

    with application(cluster, tmp_path, 2, **migration) as spark:
        frame = stamped(spark, ROWS, PARTITIONS).cache()
        first = right_totals(frame, ROWS)
        (leaver, held), (other, _) = tickets(spark).items()
        before = puts()
        decommission(spark, leaver)
        assert tickets(spark)[other] == PARTITIONS
        assert puts() - before == (held if is_last else 0)
        assert right_totals(frame, ROWS) == first


def test_dynamic_allocation_keeps_one_executor_for_a_store_s_blocks(cluster, add_host, tmp_path):
    host = add_host(executors=2)
    allocation = {
        "spark_dynamicAllocation_enabled": "true",
        "spark_dynamicAllocation_initialExecutors": 2,
        "spark_dynamicAllocation_executorIdleTimeout": "10s",
        "spark_dynamicAllocation_shuffleTracking_timeout": "1s",
        "spark_spillway_lease": 2,
    }
    with application(cluster, tmp_path, 0, **allocation) as spark:
        wait_until(lambda: len(executor_ids(spark)) == 2, "two executors run")
        spark.sparkContext.parallelize([3] * 2, 2).foreach(time.sleep)  # Both are then up to speed.
        frame = stamped(spark, ROWS, PARTITIONS).cache()
        first = right_totals(frame, ROWS)
        assert len(tickets(spark)) == 2
        wait_until(lambda: len(executor_ids(spark)) == 1, "an executor is released")
        time.sleep(3)  # Longer than the lease.
        assert tickets(spark) == {executor_ids(spark).pop(): PARTITIONS}
        assert right_totals(frame, ROWS) == first
        frame.unpersist(blocking=True)
        wait_until(lambda: not executor_ids(spark), "the last one is released")
    assert is_empty(host.store)


def test_replicas_are_made_again_in_a_store_that_comes_back(cluster, add_host, tmp_path):
    steady, name = add_host(), f"returning-{os.getpid()}"
    worker = cluster.add_worker(1, name)
    try:
        with application(cluster, tmp_path, 2, spark_spillway_lease=2) as spark:
            with served(name) as store:
                frame = stamped(spark, ROWS, PARTITIONS).persist(pyspark.StorageLevel.MEMORY_ONLY_2)
                first = right_totals(frame, ROWS)
                wait_until(lambda: len(store) == len(steady.store) == PARTITIONS, "it has replicas")
            wait_until(lambda: len(tickets(spark)) == 1, "the lost store's tickets are withdrawn")
            with served(name) as store:
                wait_until(lambda: set(store) == steady.blocks(), "it has replicas again")
                steady.worker.kill()
                wait_until(lambda: len(executor_ids(spark)) == 1, "Spark misses the host")
                assert right_totals(frame, ROWS) == first
    finally:
        worker.kill()


def test_a_partition_whose_block_and_shuffle_are_lost_is_computed(cluster, add_host, tmp_path):
    host = add_host()
    with application(cluster, tmp_path, 1) as spark:
        frame = stamped(spark, ROWS, 2).repartition(PARTITIONS, "id").cache()
        right_totals(frame, ROWS)
        for lose in (lambda: host.store.remove(min(host.store)), lambda: kill_store(host)):
            for file in host.worker.directory.rglob("shuffle_*"):
                file.unlink(missing_ok=True)
            lose()
            right_totals(frame, ROWS)


def kill_store(host):
    command("stop", "--store", host.store.name)


def test_the_serializer_alone_names_the_missing_setting(tmp_path):
    chosen = {key: value for key, value in settings().items() if key != "spark.plugins"}
    refusal = pytest.raises(Exception, match=r"needs spark\.plugins=spillway\.spark\.Plugin")
    with spark_session("local", tmp_path, chosen) as spark, refusal:
        spark.range(3).cache().count()
