"""Real clusters of worker processes. Two stores stand for two hosts."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
import weakref

import distributed
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spillway
from dask_support import cluster_of, on
from support import MIB, TIMEOUT, eventually, fill, in_shared_memory, segment_of

POOL = 16 * MIB
pytestmark = pytest.mark.usefixtures("loopback_only")


@pytest.fixture(scope="module")
def hosts(loopback_only, spill_dir):
    with (
        spillway.temporary_store(POOL, spill_dir=spill_dir) as near,
        spillway.temporary_store(POOL, spill_dir=spill_dir) as far,
    ):
        workers = {"a": near, "b": near, "far": far}
        options = {name: {"store": store.name} for name, store in workers.items()}
        with cluster_of(options, spill_dir) as client:
            yield client, near, far


@pytest.fixture
def client(hosts):
    """Whatever a test did, the stores must be empty once its futures are gone."""
    client, near, far = hosts
    client.wait_for_workers(3, timeout=TIMEOUT)
    yield client
    client.cancel([distributed.Future(key, client) for key in list(client.futures)], force=True)
    eventually(lambda: len(near) == len(far) == 0)


@pytest.fixture
def near(hosts):
    return hosts[1]


@pytest.fixture
def far(hosts):
    return hosts[2]


def kill(client, worker):
    os.kill(client.cluster.workers[worker].pid, signal.SIGKILL)


def test_workers_on_one_store_share_a_block_and_others_get_bytes(client, near, far):
    def look(array):
        return array.sum(), in_shared_memory(array.ctypes.data)

    array = on(client, "a", np.ones, MIB // 8)
    assert on(client, "b", look, array).result() == (MIB // 8, True)
    assert (len(near), len(far)) == (1, 0)
    assert on(client, "far", look, array).result() == (MIB // 8, True)
    assert (len(near), len(far)) == (1, 1)
    result = array.result()
    result += 1
    assert result.sum() == 2 * MIB // 8


def test_replicate_leaves_one_copy_in_each_host_s_store(client, near, far):
    array = on(client, "a", np.ones, MIB // 8)
    client.replicate(array)
    assert len(client.who_has(array)[array.key]) == 3
    assert (len(near), len(far)) == (1, 1)


def test_a_spilled_result_is_handed_over_without_being_read(client, near):
    array = on(client, "a", np.ones, 2 * POOL // 8)
    distributed.wait(array)
    reads = near.status()["disk"]["restored_blocks"]
    client.replicate(array, n=2, workers=[client.cluster.workers[n].worker_address for n in "ab"])
    assert len(client.who_has(array)[array.key]) == 2
    assert (len(near), near.status()["disk"]["restored_blocks"]) == (1, reads)


def test_a_task_that_writes_to_its_input_changes_only_its_own(client):
    array = on(client, "a", np.zeros, MIB // 8)
    assert on(client, "b", np.ndarray.__iadd__, array, 1).result().all()
    assert not array.result().any()


def test_scattered_values_and_local_classes_are_shared_too(client, near):
    class Local:
        data = None

    value = Local()
    value.data = np.ones(MIB // 8)
    future = client.scatter(value, workers=["a"], hash=False)
    assert on(client, "b", lambda value: value.data.sum(), future).result() == MIB // 8
    assert len(near) == 1


def array_job():
    import dask.array as da

    x = da.random.default_rng(7).random((3072, 3072), chunks=512)  # 72 MiB.
    return x, lambda x: ((x + x.T) - x.mean(axis=0)).rechunk((3072, 128)).std(axis=0)


def frame_job():
    import dask.dataframe as dd

    def part(seed):
        generator = np.random.default_rng(seed)
        columns = {name: generator.integers(0, 1000, 65536) for name in "kvwxyz"}
        return pd.DataFrame(columns).assign(word=lambda frame: frame["k"].mod(7).astype(str))

    def query(frame):
        shuffled = frame[frame["w"] > 100].shuffle("k", shuffle_method="tasks", npartitions=4)
        return shuffled.groupby(["word", "k"], sort=True)[["v", "x", "y", "z"]].sum()

    return dd.from_map(part, range(20)), query  # 72 MiB.


@pytest.mark.parametrize("job", [array_job, frame_job])
def test_jobs_larger_than_the_pools_give_stock_results_also_after_a_kill(client, near, job):
    source, query = job()
    expected = query(source).compute(scheduler="sync")
    spilled = near.status()["disk"]["spilled_bytes"]
    kept = client.persist(source)
    distributed.wait(kept)
    np.testing.assert_allclose(query(kept).compute(), expected)
    assert near.status()["disk"]["spilled_bytes"] > spilled

    puts = near.status()["counters"]["puts"]
    result = client.compute(
        query(kept + kept) if job is array_job else query(kept.map_partitions(pd.DataFrame.copy))
    )
    eventually(lambda: near.status()["counters"]["puts"] > puts + 2)
    assert not result.done()
    kill(client, "a")
    np.testing.assert_allclose(result.result(TIMEOUT), expected * (2 if job is array_job else 1))


def test_a_result_outlives_its_maker_if_another_worker_has_claimed_it(client, near):
    shared, alone = (on(client, "a", np.ones, MIB // 8) for _ in range(2))
    on(client, "b", len, shared).result()
    distributed.wait(alone)
    names = set(near)
    kill(client, "a")
    eventually(lambda: len(names & set(near)) == 1)
    assert on(client, "b", np.sum, shared).result() == MIB // 8


def test_a_sender_that_dies_before_the_claim_costs_only_a_recomputation(client, near):
    def kill_sender_at_next_claim(pid):
        from spillway.dask._claims import Owner

        claim = Owner.claim

        def late_claim(owner, name, size):
            Owner.claim = claim
            os.kill(pid, signal.SIGKILL)
            eventually(lambda: name not in owner.store)
            return claim(owner, name, size)

        Owner.claim = late_claim

    array = client.submit(np.ones, MIB // 8, workers=["a"], allow_other_workers=True, pure=False)
    distributed.wait(array)
    [name] = near
    nannies = client.cluster.workers
    client.run(kill_sender_at_next_claim, nannies["a"].pid, workers=[nannies["b"].worker_address])
    assert on(client, "b", np.sum, array).result(TIMEOUT) == MIB // 8
    assert name not in near


def test_the_limit_is_held_against_unshared_memory_only(spill_dir):
    with (
        spillway.temporary_store("512m", spill_dir=spill_dir),
        cluster_of({"a": {"memory_limit": 400 * MIB}}, spill_dir) as client,
    ):
        pid = client.submit(os.getpid).result()
        arrays = [client.submit(np.ones, 2 * MIB, pure=False) for _ in range(28)]
        assert sum(client.gather(client.map(np.sum, arrays))) == 56 * MIB

        def monitored(dask_worker):
            return dask_worker.monitor.proc.memory_info().rss, dask_worker.status.name

        async def watch(dask_worker):
            await dask_worker.memory_manager.memory_monitor(dask_worker)

        nanny = client.cluster.workers["a"]
        client.run(watch)
        nanny.periodic_callbacks["memory_monitor"].callback()
        [(rss, status)] = client.run(monitored).values()
        assert (rss > 400 * MIB, status, nanny.pid) == (True, "running", pid)

        del arrays
        with contextlib.suppress(OSError):
            client.run(lambda dask_worker: setattr(dask_worker, "hog", np.ones(50 * MIB)))
        eventually(lambda: nanny.pid not in (pid, None))


def test_one_step_needs_no_running_store(spill_dir, monkeypatch):
    if segment_of("default").exists():
        pytest.skip("this user has a default store, which the cluster would use")
    monkeypatch.delenv("SPILLWAY_STORE", raising=False)
    monkeypatch.setenv("SPILLWAY_MEMORY", "16m")
    with (
        distributed.LocalCluster(
            worker_class=spillway.dask.Nanny,
            n_workers=2,
            dashboard_address="127.0.0.1:0",
            local_directory=str(spill_dir),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        [name] = {nanny.worker_kwargs["store"] for nanny in cluster.workers.values()}
        array = client.submit(np.ones, MIB)
        distributed.wait(array)
        assert len(spillway.attach(name)) == 1
    assert not segment_of(name).exists()


def test_one_flag_does_it_for_dask_worker(store, spill_dir):
    with cluster_of({}, spill_dir) as client:
        flags = ["--preload-nanny", "spillway.dask", "--no-dashboard", "--host", "127.0.0.1"]
        arguments = ["worker", client.scheduler.address, *flags, "--local-directory", spill_dir]
        with subprocess.Popen([sys.executable, "-m", "dask", *arguments]) as process:
            try:
                array = client.submit(np.ones, MIB)
                distributed.wait(array, timeout=TIMEOUT)
                assert len(store) == 1
            finally:
                process.terminate()
    eventually(lambda: len(store) == 0)


class Holder:
    def __init__(self, held):
        self.held = held


DEFAULT = Holder("nothing")


class TestResults:
    """The mapping and the serialization family on their own."""

    @pytest.fixture
    def results(self, store):
        from spillway.dask._claims import owner_of
        from spillway.dask._results import Results

        return Results(owner_of(store.name))

    def test_what_the_store_cannot_give_back_stays_local(self, store, results):
        class NeverLoads:
            def __reduce__(self):
                return int, ("x" * MIB,)

        values = {
            "tiny": [1, 2],
            "unpicklable": [np.ones(MIB), threading.Lock()],
            "unloadable": NeverLoads(),
            "broadcast": np.broadcast_to(1.0, (MIB, MIB)),
        }
        results.update(values)
        assert all(results[key] is value for key, value in values.items())
        assert len(store) == 0

    def test_what_stays_local_spills_as_on_a_stock_worker(self, store, tmp_path):
        from distributed.spill import SpillBuffer

        from spillway.dask._claims import owner_of
        from spillway.dask._results import Results

        results = Results(owner_of(store.name), SpillBuffer(str(tmp_path), target=MIB))
        results.update({key: [np.full(MIB // 8, key), object()] for key in range(3)})
        assert (len(store), results.spilled_total.disk > 2 * MIB) == (0, True)
        assert [results[key][0][-1] for key in results] == [0, 1, 2]

    @pytest.mark.parametrize(
        "contain",
        [
            np.asarray,
            pd.DataFrame,
            lambda numbers: pd.DataFrame({"x": numbers, "word": "w"}).set_index(numbers + 1),
            lambda numbers: pd.Series(pd.to_datetime(numbers, utc=True).tz_convert("Asia/Tokyo")),
            lambda numbers: pa.table({"x": numbers}),
            lambda numbers: pl.DataFrame({"x": numbers}),
        ],
    )
    def test_a_tiny_slice_does_not_pin_its_source(self, store, results, contain):
        results["large"] = contain(np.arange(MIB // 8))
        assert len(store) == 1
        results.update(bare=results["large"][:3], nested={"rows": results["large"][:6:2]})
        del results["large"]
        assert (len(results["bare"]), len(results["nested"]["rows"])) == (3, 3)
        eventually(lambda: store.status()["on_heap"]["storage_used"] == 0)

    def test_a_small_result_is_the_very_object_unless_it_is_only_rows_of_an_input(self, results):
        results["large"] = np.arange(MIB // 8)
        rows = results["large"][:3]
        values = [np.ones(3), {"state": np.ones(9)[::2]}, Holder(rows), [rows, random.Random()]]
        values.append(pd.DataFrame([1.5]))
        results.update(enumerate(values))
        assert all(results[key] is value for key, value in enumerate(values))

    def test_a_large_result_stays_if_others_know_it_by_its_identity(self, store, results, tmp_path):
        array = np.ones(MIB // 8)
        listed, referred = Holder(array), Holder(array)
        registry, reference = weakref.WeakSet([listed]), weakref.ref(referred)
        mapped = np.asarray(np.memmap(tmp_path / "file", "u1", "w+", shape=MIB))
        results.update(listed=listed, referred=referred, mapped=mapped, other=[array, DEFAULT])
        del listed, referred
        assert (results["listed"] in registry, results["referred"] is reference()) == (True, True)
        assert (results["mapped"] is mapped, results["other"][1] is DEFAULT) == (True, True)
        assert len(store) == 0
        results["plain"] = Holder(array)
        assert len(store) == 1

    def test_a_prefetch_brings_spilled_results_back(self, store, results):
        results.update(spilled=np.ones(MIB // 8), local=1)
        [name] = store
        fill(store)
        assert not store.info(name).in_memory
        eventually(lambda: results.prefetch(["local", "spilled"]) or store.info(name).in_memory)

    def test_a_full_store_loses_no_value(self, spill_dir, caplog):
        from spillway.dask._claims import owner_of
        from spillway.dask._results import Results

        with spillway.temporary_store("4m", spill_dir=spill_dir, spill_limit="4m") as store:
            results = Results(owner_of(store.name))
            results.update({key: np.full(MIB // 8, key) for key in range(16)})
            assert len(store) < 16
            assert [results[key][-1] for key in range(16)] == list(range(16))
        assert "until the store has room" in caplog.text

    def test_a_message_keeps_the_block_when_the_sender_drops_the_key(self, store, results):
        from distributed.protocol import deserialize, serialize

        from spillway.dask._results import wants_claims

        results["sent"] = np.ones(MIB // 8)
        token = wants_claims.set(True)
        message = results["sent"]
        wants_claims.reset(token)
        header, frames = serialize(message, serializers=["spillway"])
        del results["sent"]
        results["received"] = deserialize(header, frames)
        del message
        assert (frames, results["received"].sum()) == ([], MIB // 8)
        results.clear()
        assert len(store) == 0
        with pytest.raises(ConnectionError, match="cannot claim"):
            deserialize(header, frames)
