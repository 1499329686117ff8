"""put_many, get_many and remove_many."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from test_interruptions import SignalledError, handling, in_the_wait, throw

import spillway
from support import KIB, MIB, TIMEOUT, eventually, fill, in_shared_memory, pins, waiters


def test_a_batch_stores_what_single_puts_would(store):
    kinds = [
        b"",
        b"raw",
        {"a": np.arange(9)},
        np.arange(5.0),
        pa.table({"x": [1]}),
        np.ones(MIB // 4),
    ]
    values = {f"{turn}/{i}": value for turn in range(2) for i, value in enumerate(kinds)}
    values |= {f"array/{i}": np.full(KIB, i) for i in range(400)}
    store.put_many(values, group="batch")
    assert store.keys("batch") == sorted(values)
    for name, value in values.items():
        store.put("single", value, replace=True)
        assert store.get_bytes(name) == store.get_bytes("single")
    found = store.get_many(values)
    assert list(found) == list(values)
    assert found["1/2"]["a"][8] == 8
    assert found["1/4"] == kinds[4]
    assert found["array/399"][0] == 399


def test_get_many_gives_views_or_copies_and_leaves_out_misses(store):
    store.put_many({"a": np.arange(3), "none": None})
    found = store.get_many(iter(["none", "missing", "a", "a"]))
    assert list(found) == ["none", "a"]
    assert in_shared_memory(found["a"].ctypes.data)
    assert pins(store) == 1
    found = store.get_many(["a"], copy=True)
    assert found["a"].flags.writeable
    assert pins(store) == 0


def test_get_many_brings_spilled_blocks_back(store):
    values = {str(i): bytes([i]) * 64 * KIB for i in range(32)}
    store.put_many(values)
    fill(store)
    assert not store.info("0").in_memory
    assert store.get_many(values) == values
    assert store.info("0").in_memory


def test_put_many_goes_on_past_failures_and_names_them(store):
    store.put("taken", 0)
    values = {"a": 1, "taken": 2, "": 3, "huge": bytes(17 * MIB), "b": 4}
    with pytest.raises(FileExistsError, match="3 of 5 names failed, first 'taken'") as caught:
        store.put_many(values, level="MEMORY_ONLY")
    failures = pickle.loads(pickle.dumps(caught.value)).failures
    assert {name: type(error) for name, error in failures.items()} == {
        "taken": spillway.AlreadyExistsError,
        "": spillway.InvalidArgumentError,
        "huge": spillway.NoMemoryError,
    }
    assert store.get_many(store) == {"a": 1, "b": 4, "taken": 0}
    store.put_many({"a": 5, "taken": 6}, replace=True)
    assert store.get_many(["a", "taken"]) == {"a": 5, "taken": 6}


def test_bad_arguments_store_nothing(store):
    for values in ({"a": 1, 2: 3}, {"a": 1, "b": threading.Lock()}, [("a", 1)]):
        with pytest.raises(TypeError):
            store.put_many(values)
    for call in (store.get_many, store.remove_many):
        with pytest.raises(TypeError, match="several names"):
            call("a")
        assert not call([])
    store.put_many({})
    assert len(store) == 0


def test_get_many_waits_and_a_failure_pins_nothing(store):
    store.put("early", np.arange(3))
    with pytest.raises(TimeoutError) as caught:
        store.get_many(["early", "late"], wait=0.01)
    assert list(caught.value.failures) == ["late"]
    assert pins(store) == 0
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(store.get_many, ["early", "late"], wait=TIMEOUT)
        eventually(lambda: waiters(store) == 1)
        store.put("late", 7)
        assert waiting.result()["late"] == 7


def test_remove_many_returns_what_it_removed(store):
    store.put_many({"a": 1, "b": 2, "c": 3})
    assert store.remove_many(["c", "missing", "a", "c"]) == ["c", "a"]
    assert store.keys() == ["b"]


def test_a_stopped_store_fails_every_name(spill_dir):
    with spillway.temporary_store("4m", spill_dir=spill_dir):
        other = spillway.attach()
    for call in (other.put_many, other.get_many, other.remove_many):
        with pytest.raises(spillway.NoStoreError) as caught:
            call({"a": 1, "b": b"2"})
        assert list(caught.value.failures) == ["a", "b"]


@pytest.mark.parametrize("size", [16 * KIB, 3 * MIB])
def test_a_handler_s_exception_ends_put_many(store, size):
    values = {str(i): bytes(size) for i in range(24 * MIB // size)}
    with in_the_wait(store, throw), pytest.raises(SignalledError):
        store.put_many(values)
    stored = set(store)
    assert stored == set(list(values)[: len(stored)]) != set(values)


def test_a_handler_s_exception_ends_get_many(store):
    store.put("resident", np.arange(3))
    store.put("spilled", bytes(MIB), level="DISK_ONLY")
    with in_the_wait(store, throw), pytest.raises(SignalledError):
        store.get_many(["resident", "spilled"])
    eventually(lambda: pins(store) == 0)


def test_a_handler_can_empty_the_arguments_and_close_the_store(store):
    values = {str(i): np.full(KIB, i) for i in range(3000)}
    other = spillway.attach()
    with in_the_wait(store, lambda: (values.clear(), other.close())):
        other.put_many(values)
    assert len(store) == 3000
    assert store["2999"][-1] == 2999


def test_a_handler_runs_in_a_long_batch_that_never_waits(store):
    values = dict.fromkeys(map(str, range(200_000)), b"x")

    def throw_once_under_way():
        if "0" in store:
            signal.setitimer(signal.ITIMER_REAL, 0)
            throw()

    with handling(signal.SIGALRM, throw_once_under_way):
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        try:
            with pytest.raises(SignalledError):
                store.put_many(values)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.mark.parametrize("level", ["MEMORY_AND_DISK", "DISK_ONLY"])
def test_rows_of_one_shape_come_back_as_single_gets_would_give_them(store, level):
    kinds = [("<f4", (4, 6)), ("<i4", (4, 6)), (">i4", (6, 4)), ("?", ()), ("c16", (0, 3))]
    generator = np.random.default_rng(0)
    rows = {
        f"{kind}{copy}": np.asarray(generator.integers(0, 99, shape), kind)
        for kind, shape in kinds
        for copy in range(3)
    }
    store.put_many(rows, level=level)
    found = store.get_many(rows)
    store.remove_many(rows)
    fill(store)
    for name, row in rows.items():
        np.testing.assert_array_equal(found[name], row, strict=True)
        assert found[name].flags.c_contiguous
        assert found[name].flags.aligned
        with pytest.raises(ValueError, match="WRITEABLE"):
            found[name].setflags(write=True)
    part = found["<f42"][1:]
    del found
    assert pins(store) == (level != "DISK_ONLY")
    del part
    assert pins(store) == 0


def test_a_long_batch_of_every_kind_of_name_keeps_its_order_and_its_counts(store):
    for index in range(0, 200, 2):
        store.put(f"{index:040}", index, level="DISK_ONLY" if index % 6 == 0 else None)
    store.put("expired", 1, ttl=0.001)
    eventually(lambda: "expired" not in store)
    before = store.status()["counters"]
    names = [f"{index:040}" for index in range(200)]
    found = store.get_many([*names, "expired", names[0], names[1]])
    assert list(found.items()) == [(names[index], index) for index in range(0, 200, 2)]
    after = store.status()["counters"]
    counts = [after[key] - before[key] for key in ("memory_hits", "disk_hits", "misses")]
    assert counts == [66, 34, 101]
    with pytest.raises(ValueError, match="2 of 3 names failed"):
        store.get_many([names[2], "", "x" * 256, ""])
    assert pins(store) == 0
