"""`Store.transport`: nothing is lost and nothing is left, whoever ends and whatever is full."""

import gc
import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np
import pytest

import spillway
from support import MIB, TIMEOUT, command, eventually, running, segment_of, storage_used
from transport_support import empties, in_the_pool, itself, large, roomy_pipe, through_a_pipe


def send_and_die(end, value):
    end.send(large() if value is None else value)
    os.kill(os.getpid(), signal.SIGKILL)


def run(target, *arguments):
    child = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    child.start()
    child.join()
    return child.exitcode


def reaped(store):
    return store.status()["counters"]["reaped_workers"]


def test_a_block_goes_when_its_receiver_drops_it(store):
    with store.transport():
        first, second = through_a_pipe([large(), large()])
        assert storage_used(store) == 2 * MIB
        del first
        assert storage_used(store) == MIB
        del second
        assert storage_used(store) == 0
    assert len(store.status()["workers"]) == 1


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_block_outlives_its_killed_sender(store, is_stored):
    store.put("stored", large())
    with store.transport():
        reader, writer = multiprocessing.Pipe(duplex=False)
        run(send_and_die, writer, store.get("stored") if is_stored else None)
        store.remove("stored")
        eventually(lambda: reaped(store) == 1)
        store.put("over it", large(1))
        assert np.array_equal(reader.recv(), large())
    store.remove("over it")
    empties(store)


def receive_and_die(end):
    held = end.recv()
    os.kill(os.getpid(), signal.SIGKILL if in_the_pool(held) else signal.SIGTERM)


def test_a_block_goes_with_its_killed_receiver(store):
    with store.transport():
        reader, writer = multiprocessing.Pipe(duplex=False)
        writer.send(large())
        assert run(receive_and_die, reader) == -signal.SIGKILL
        empties(store)


def test_unread_blocks_go_with_the_pipe_s_last_reader(store):
    with store.transport():
        reader, writer = multiprocessing.Pipe(duplex=False)
        writer.send([large(), through_a_pipe(large())])
        writer.send(large(1))
        elsewhere = os.dup(reader.fileno())
        reader.close()
        through_a_pipe(0)  # Closing any pipe sweeps.
        assert storage_used(store) == 3 * MIB
        os.close(elsewhere)
        through_a_pipe(0)
        empties(store)


def test_a_pool_that_is_terminated_leaves_nothing(store):
    with store.transport():
        with multiprocessing.Pool(1) as pool:
            results = pool.imap(itself, map(large, range(1000)))
            next(results)
        del pool, results
        gc.collect()
        empties(store)


def test_blocks_go_with_a_job_that_is_killed(store):
    script = """
import multiprocessing, numpy, spillway, time
with spillway.attach().transport():
    reader, writer = multiprocessing.Pipe(duplex=False)
    writer.send(numpy.ones(1 << 17))
    writer.send(numpy.ones(1 << 17))
    writer.send(reader.recv())
    print("sent")
    time.sleep(600)
"""
    with running(script) as job:
        assert job.stdout.readline() == "sent\n"
        assert storage_used(store) == 2 * MIB
    empties(store)


def test_the_children_of_a_killed_job_go_on_in_the_ordinary_way(store):
    script = """
import multiprocessing, numpy, os, spillway
with spillway.attach().transport():
    queue = multiprocessing.Queue()
    life, its_end = os.pipe()
    if os.fork():
        os.kill(os.getpid(), 9)
    os.close(its_end)
    os.read(life, 1)
    while spillway.attach().status()["counters"]["reaped_workers"] < 2:
        pass
    queue.put(numpy.ones(1 << 17))
    print(queue.get().sum())
"""
    with running(script) as job:
        assert job.stdout.read() == "131072.0\n"
    empties(store)


def test_a_quick_sender_is_held_back_by_its_pipe(store):
    with store.transport():
        reader, writer = multiprocessing.Pipe(duplex=False)
    os.set_blocking(writer.fileno(), False)
    store.put("stored", large(size=8 * MIB))
    stored = store.get("stored")
    for _ in range(3):
        writer.send(stored)
    with pytest.raises(BlockingIOError):  # noqa: PT012
        for _ in range(2):
            writer.send(stored)
    reader.close()


def test_blocks_in_flight_spill_and_are_never_dropped(spill_dir):
    flags = {"spill_dir": spill_dir, "spill_limit": "48m", "when_full": "evict"}
    with spillway.temporary_store("8m", **flags) as store, store.transport():
        reader, writer = roomy_pipe()
        sizes = [2 * MIB] * 6 + [10 * MIB]
        for seed, size in enumerate(sizes):
            writer.send(large(seed, size))
        for index in range(64):
            store.put(f"cached/{index}", bytes(MIB))
        assert "cached/0" not in store
        assert not any(store.info(name).in_memory for name in store.keys("transport"))
        received = [reader.recv() for _ in sizes]
        for seed, size in enumerate(sizes):
            assert np.array_equal(received[seed], large(seed, size))
            received[seed][:] = 0
        command("check", "--store", store.name)


def test_with_no_room_anywhere_values_travel_the_ordinary_way(spill_dir):
    flags = {"spill_dir": spill_dir, "spill_limit": "4m"}
    with spillway.temporary_store("4m", **flags) as store, store.transport():
        queue = multiprocessing.Queue()
        queue.put([large(), large(size=8 * MIB)])
        fits, too_large = queue.get()
        assert in_the_pool(fits)
        assert np.array_equal(too_large, large(size=8 * MIB))
        assert too_large.flags.writeable


def test_more_workers_than_the_store_has_slots_get_their_values(spill_dir):
    flags = {"spill_dir": spill_dir, "max_workers": 4}
    with spillway.temporary_store("16m", **flags) as store, store.transport():
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(6)
        with context.Pool(6, BARRIERS.append, [barrier]) as pool:
            results = pool.map(wait_for_all, map(large, range(6)), chunksize=1)
    assert np.array_equal(results, [*map(large, range(6))])


BARRIERS = []


def wait_for_all(value):
    BARRIERS[0].wait(TIMEOUT / 2)
    return value


def test_blocks_in_flight_are_not_persisted(tmp_path):
    name = f"transport-test-{os.getpid()}"
    store = spillway.open_store(name, "8m", persist=tmp_path)
    try:
        with store.transport():
            reader, writer = multiprocessing.Pipe(duplex=False)
        writer.send(large())
        store.put("kept", 1)
        store.flush()
        command("stop", "--store", name)
        store = spillway.open_store(name, "8m", persist=tmp_path)
        assert store.keys() == ["kept"]
        with pytest.raises(spillway.Error, match="cannot be received"):
            reader.recv()
        with store.transport():
            assert in_the_pool(through_a_pipe(large()))
    finally:
        command("stop", "--store", name)


def test_with_no_store_values_travel_the_ordinary_way(spill_dir):
    with spillway.temporary_store("8m", spill_dir=spill_dir) as store, store.transport():
        attached = spillway.attach()
        pool = multiprocessing.Pool(1)
        received = pool.apply(itself, [large(1)])
    with pool:
        assert np.array_equal(pool.apply(itself, [received]), large(1))
        assert np.array_equal(pool.apply(large), large())
    with pytest.warns(RuntimeWarning, match="will not pass through"), attached.transport():
        assert through_a_pipe(1) == 1


def test_a_closed_temporary_store_is_not_kept_mapped_by_a_pipe(spill_dir):
    with spillway.temporary_store("8m", spill_dir=spill_dir) as store, store.transport():
        reader, writer = multiprocessing.Pipe(duplex=False)
        writer.send(large())
        reader.recv()
    assert f"{segment_of(store.name)} " not in Path("/proc/self/maps").read_text()


def test_a_message_loads_once(store):
    with store.transport():
        reader, writer = multiprocessing.Pipe(duplex=False)
    writer.send(large())
    message = reader.recv_bytes()
    assert np.array_equal(pickle.loads(message), large())
    with pytest.raises(spillway.Error, match="can be received once"):
        pickle.loads(message)


class Sabotage:
    """Removes the blocks of the message that follows it, as a careless operator might."""

    def __reduce__(self):
        return remove_the_next, ()


def remove_the_next():
    store = spillway.attach()
    eventually(lambda: store.remove_group("transport") > 0)


def test_a_task_that_is_lost_fails_and_does_not_hang_its_pool(store):
    with store.transport(), multiprocessing.Pool(1) as pool:
        pool.apply_async(remove_the_next)
        with pytest.raises(spillway.Error, match="cannot be received"):
            pool.apply_async(itself, [large()]).get(TIMEOUT)
        assert np.array_equal(pool.apply(itself, [large()]), large())
    with store.transport(), ProcessPoolExecutor(1) as executor:
        executor.submit(remove_the_next)
        with pytest.raises(BrokenProcessPool):
            executor.submit(itself, large()).result(TIMEOUT)


def test_a_result_that_is_lost_fails_and_does_not_hang_its_pool(store):
    with store.transport(), multiprocessing.Pool(1) as pool:
        pool.apply_async(Sabotage)
        with pytest.raises(spillway.Error, match="cannot be received"):
            pool.apply_async(large).get(TIMEOUT)
        assert np.array_equal(pool.apply(large), large())
