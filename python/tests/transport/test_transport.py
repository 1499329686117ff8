"""`Store.transport`: which channels carry blocks, and what their receivers get."""

import copyreg
import datetime
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Client, Listener
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import spillway
from support import KIB, MIB, computations, storage_used
from transport_support import (
    METHODS,
    SLACK,
    empties,
    in_the_pool,
    itself,
    large,
    negate,
    puts_nothing,
    roomy_pipe,
    through_a_pipe,
)


def assert_negates(send):
    sent = large()
    was_in_the_pool, reply = send({"arrays": [sent]})
    (received,) = reply["arrays"]
    assert was_in_the_pool
    assert in_the_pool(received)
    assert np.array_equal(sent, large())
    assert np.array_equal(received, -sent)


def serve_each(queue, simple, end, replies):
    replies.put(negate(queue.get()))
    replies.put(negate(simple.get()))
    end.send(negate(end.recv()))


@pytest.mark.parametrize("method", METHODS)
def test_queues_and_pipes_carry_blocks_both_ways(store, method):
    context = multiprocessing.get_context(method)
    with store.transport():
        queue, simple, replies = context.JoinableQueue(), context.SimpleQueue(), context.Queue()
        ours, theirs = context.Pipe()
        child = context.Process(target=serve_each, args=(queue, simple, theirs, replies))
        child.start()
        assert_negates(lambda message: queue.put(message) or replies.get())
        assert_negates(lambda message: simple.put(message) or replies.get())
        assert_negates(lambda message: ours.send(message) or ours.recv())
        child.join()
    empties(store)


@pytest.mark.parametrize("method", METHODS)
def test_pools_carry_blocks_both_ways(store, method):
    context = multiprocessing.get_context(method)
    with store.transport(), context.Pool(1) as pool, ProcessPoolExecutor(1, context) as executor:
        assert_negates(lambda message: pool.apply(negate, [message]))
        assert_negates(lambda message: executor.submit(negate, message).result())
    empties(store)


def own_pipe_carries_blocks():
    return in_the_pool(through_a_pipe(large(size=256 * KIB)))


@pytest.mark.parametrize("method", METHODS)
def test_a_child_is_under_its_parent_s_transport(store, method):
    with store.transport(), multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(own_pipe_carries_blocks)


def test_a_pool_keeps_its_transport_after_the_with(store):
    with store.transport():
        pool = multiprocessing.Pool(1, maxtasksperchild=1)
    with pool:
        for _ in range(3):
            assert_negates(lambda message: pool.apply(negate, [message]))
    empties(store)


def echo_into(end):
    end.send(negate(end.recv()))


def test_a_pipe_serves_a_process_that_is_under_no_transport(store):
    with multiprocessing.get_context("spawn").Pool(1) as pool, store.transport():
        ours, theirs = multiprocessing.Pipe()
        served = pool.apply_async(echo_into, [theirs])
        assert_negates(lambda message: ours.send(message) or ours.recv())
        served.get()


def test_other_channels_and_pickles_are_left_alone(store, tmp_path):
    def send_each():
        earlier.put(large())
        assert np.array_equal(earlier.get(), large())
        with Listener(str(tmp_path / "s")) as listener, Client(listener.address) as client:
            sender = threading.Thread(target=client.send, args=[large()])
            sender.start()
            with listener.accept() as accepted:
                assert len(accepted.recv_bytes()) > MIB
            sender.join()
        assert len(ForkingPickler.dumps(large())) > MIB
        assert np.array_equal(manager.list([large()])[0], large())

    earlier = multiprocessing.Queue()
    with store.transport(), multiprocessing.Manager() as manager:
        puts_nothing(store, send_each)
    later = multiprocessing.Queue()
    puts_nothing(store, lambda: later.put(large()) or later.get())


def test_small_values_do_not_touch_the_store(store):
    small = np.arange(100)
    small.flags.writeable = False
    with store.transport():
        number, array = puts_nothing(store, lambda: through_a_pipe([1, small]))
    assert number == 1
    assert np.array_equal(array, small)
    assert array.flags.writeable == pickle.loads(ForkingPickler.dumps(small)).flags.writeable


def test_the_innermost_transport_counts_for_all_threads(store, spill_dir):
    with spillway.temporary_store("8m", spill_dir=spill_dir) as inner, store.transport():
        with inner.transport():
            thread = threading.Thread(target=through_a_pipe, args=[large()])
            thread.start()
            thread.join()
        assert (computations(store), computations(inner)) == (0, 1)
        with store.transport(min_size=KIB):
            through_a_pipe(large(size=2 * KIB))
        through_a_pipe(large(size=2 * KIB))
        through_a_pipe(large())
        assert (computations(store), computations(inner)) == (2, 1)


class Tagged(np.ndarray):
    pass


def read_only(array):
    array.flags.writeable = False
    return array


GRID = large().reshape(256, -1)
ARRAYS = {
    "fortran": np.asfortranarray(GRID),
    "strided": GRID[::2, ::-1],
    "permuted": GRID.reshape(16, 16, -1).transpose(1, 0, 2),
    "broadcast": np.broadcast_to(np.arange(512), (256, 512)),
    "unaligned": np.frombuffer(bytearray(b"\1" * (MIB + 1)), np.int64, offset=1),
    "big-endian": large().astype(">i8"),
    "dates": large().astype("datetime64[s]"),
    "text": large().astype("U6"),
    "records": np.ones(100_000, [("a", "i4"), ("b", "f8")]),
    "objects": np.array([datetime.date.fromordinal(1 + day) for day in range(30_000)]),
    "subclass": large().view(Tagged),
    "masked": np.ma.masked_less(large(), 10),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_an_array_arrives_as_it_would_have(store, kind):
    expected = pickle.loads(ForkingPickler.dumps(ARRAYS[kind]))
    with store.transport():
        received = through_a_pipe(ARRAYS[kind])
    assert computations(store) == 1
    assert type(received) is type(expected)
    assert (received.dtype, received.strides) == (expected.dtype, expected.strides)
    assert received.tolist() == expected.tolist()
    assert received.flags.writeable
    assert received.flags.aligned


def test_aliases_stay_aliases_and_views_come_apart(store):
    store.put("stored", large())
    for array in (read_only(large()), store.get("stored")):
        with store.transport():
            first, again, view = through_a_pipe([array, array, array[:]])
        first[0] = -1
        assert again is first
        assert view[0] == array[0] == 0


def test_a_change_after_the_send_does_not_arrive(store):
    store.put("stored", large())
    with store.transport():
        reader, writer = multiprocessing.Pipe(duplex=False)
    for array in (large(), store.get("stored", writable=True)):
        writer.send(array)
        array[:] = 0
        assert np.array_equal(reader.recv(), large())


def test_large_bytes_and_many_small_arrays_take_one_block(store):
    arrays = [large(seed, KIB) for seed in range(500)]
    with store.transport():
        data, received = through_a_pipe((b"x" * MIB, arrays))
    assert computations(store) == 1
    assert data == b"x" * MIB
    assert np.array_equal(received, arrays)
    empties(store)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_travels_as_blocks_and_then_without_a_copy(store, library):
    module = pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    # Polars copies its strings with an old pyarrow.
    some = [1 if library == "polars" else "x", None]
    frame = make({"a": large(), "b": large(1) / 2, "c": some * (MIB // 16)})
    with store.transport():
        (received,) = through_a_pipe([frame])
        held = storage_used(store)
        forwarded = through_a_pipe(received)
    assert held >= 2 * MIB
    assert storage_used(store) < held + SLACK
    assert received.equals(frame)
    assert forwarded.equals(frame)
    if library == "pandas":
        forwarded.loc[0, "a"] = 7
        assert received.equals(frame)


@pytest.mark.parametrize("how", [{}, {"writable": True}])
def test_a_stored_value_travels_without_a_copy_and_survives_its_removal(store, how):
    store.put("stored", large())
    with store.transport():
        reader, writer = roomy_pipe()
    for start in range(20):
        writer.send(store.get("stored", **how)[start:])
    assert storage_used(store) < MIB + SLACK
    store.put("stored", large(1), replace=True)
    store.remove("stored")
    store.put("over it", large(2))
    for start in range(20):
        received = reader.recv()
        assert np.array_equal(received, large()[start:])
        received[:] = 0
    del received, store["over it"]
    empties(store)


def test_a_worker_returns_its_argument_without_a_copy(store):
    with store.transport(), multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        store.put("stored", large())
        stored = store.get("stored")
        results = pool.map(itself, [stored] * 4, chunksize=1)
    assert storage_used(store) < MIB + SLACK
    assert all(np.array_equal(result, stored) for result in results)


def test_a_stored_value_that_was_changed_is_copied(store):
    store.put("stored", large())
    changed = store.get("stored", writable=True)
    changed[-1] = -1
    with store.transport():
        assert np.array_equal(through_a_pipe(changed), changed)


def test_a_reducer_of_the_program_s_own_is_used(store, monkeypatch):
    with store.transport():
        through_a_pipe(large())
        monkeypatch.setitem(copyreg.dispatch_table, np.ndarray, lambda array: (str, ("mine",)))
        assert through_a_pipe(large()) == "mine"


def test_a_pickler_of_the_program_s_own_is_used(store, monkeypatch):
    cloudpickle = pytest.importorskip("cloudpickle")
    monkeypatch.setattr(ForkingPickler, "dumps", staticmethod(cloudpickle.dumps))
    with store.transport():
        assert through_a_pipe(lambda: 7)() == 7


def test_a_value_that_does_not_pickle_fails_as_ever_and_leaves_nothing(store):
    with store.transport(), pytest.raises(TypeError, match="cannot pickle"):
        through_a_pipe([large(), threading.Lock()])
    assert computations(store) == 0


def test_bad_arguments_are_refused(store):
    with pytest.raises(TypeError, match="min_size must be a number of bytes, not str"):
        store.transport(min_size="1m")
    with pytest.raises(ValueError, match="at least 1 byte"):
        store.transport(min_size=0)
    with pytest.raises(ValueError, match="allow_pickle=False"):
        spillway.attach(allow_pickle=False).transport()
    closed = spillway.attach()
    closed.close()
    with pytest.raises(ValueError, match="is closed"), closed.transport():
        pass
