"""A result that the disk no longer has is computed again."""

import contextlib
import os

import distributed
import numpy as np
import pytest

import spillway
from dask_support import cluster_of, on
from support import MIB, TIMEOUT, eventually, pins

pytestmark = pytest.mark.usefixtures("loopback_only")
LENGTH = MIB // 8


@pytest.fixture(scope="module")
def cluster(loopback_only, tmp_path_factory):
    disk, scratch = (tmp_path_factory.mktemp(name) for name in ("disk", "scratch"))
    with (
        spillway.temporary_store("8m", spill_dir=disk, storage_fraction=0) as store,
        cluster_of({name: {"store": store.name} for name in "ab"}, scratch) as client,
    ):
        client.wait_for_workers(2, timeout=TIMEOUT)
        yield client, store, disk


def lose_all(store, disk):
    """Sends every block to disk, and cuts its file short."""
    names = list(store)
    eventually(lambda: pins(store) == 0)
    with store.start_task() as task, task.allocate(7 * MIB + MIB // 2):
        assert not any(store.info(name).in_memory for name in names)
    for path in disk.rglob("spill_*"):
        with contextlib.suppress(FileNotFoundError):  # An earlier test's, on its way out.
            os.truncate(path, 0)
    return names


def gather(client, arrays):
    return [array.sum() for array in client.gather(arrays)]


def use_on(worker):
    def use(client, arrays):
        sums = [on(client, worker, np.sum, array) for array in arrays for _ in range(3)]
        return [future.result(TIMEOUT) for future in sums][::3]

    return use


@pytest.mark.parametrize("replicated", [False, True])
@pytest.mark.parametrize("use", [gather, use_on("a"), use_on("b")])
def test_a_lost_result_is_computed_again(cluster, use, replicated):
    client, store, disk = cluster
    eventually(lambda: len(store) == 0)
    arrays = [on(client, "a", np.full, LENGTH, number) for number in range(3)]
    distributed.wait(arrays)
    if replicated:
        client.gather([on(client, "b", len, array) for array in arrays])
    lost = lose_all(store, disk)

    assert use(client, arrays) == [number * LENGTH for number in range(3)]
    assert len(lost) == 3
    assert not set(lost) & set(store)

    def transfers(dask_worker):
        return dask_worker.transfer_outgoing_count

    eventually(lambda: not any(client.run(transfers).values()))
