"""Defaults, pop, prefixes and time to live."""

import math
import multiprocessing
import pickle
import threading

import numpy as np
import pytest

import spillway
from support import MIB, eventually, fill, pins, storage_used


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


class ReplacesItsBlock:
    """When it is unpickled: after a pop has read its block, and before the removal."""

    def __init__(self, store):
        self.store = store

    def __reduce__(self):
        return spillway.Store.__setitem__, (self.store, "slot", "newer")


@pytest.mark.parametrize("call", ["get", "pop"])
def test_a_default_stands_in_for_a_miss_only(store, call):
    read = getattr(store, call)
    assert read("absent", None) is None
    assert read("absent", default=7, wait=0.01) == 7
    with pytest.raises(KeyError, match="absent"):
        read("absent")
    with pytest.raises(TimeoutError, match="absent"):
        read("absent", wait=0.01)
    with pytest.raises(ValueError, match="255"):
        read("", 7)
    store.put("none", None)
    assert read("none", 7) is None


@pytest.mark.parametrize("level", ["MEMORY_AND_DISK", "DISK_ONLY"])
def test_a_popped_array_outlives_its_name(store, level):
    store.put("array", np.arange(100_000), level=level)
    array = store.pop("array")
    assert "array" not in store
    fill(store)
    assert np.array_equal(array, np.arange(100_000))
    del array
    assert store.remove_prefix("filler/") == 24
    eventually(lambda: storage_used(store) == 0)


def test_a_value_that_does_not_load_is_not_popped(store):
    store.put("value", Unloadable())
    with pytest.raises(ValueError, match="not a number"):
        store.pop("value", None)
    assert (store.keys(), pins(store)) == (["value"], 0)


def test_pop_never_removes_a_replacement_unread(store):
    store.put("slot", ReplacesItsBlock(store))
    assert store.pop("slot") == "newer"
    assert len(store) == 0


def pop_all(store):
    return [value for index in range(300) if (value := store.pop(str(index), None)) is not None]


def test_each_block_is_popped_by_exactly_one_process(store):
    store.put_many({str(index): index for index in range(300)})
    with multiprocessing.get_context("fork").Pool(3) as pool:
        shares = pool.map(pop_all, [store] * 3)
    assert sorted(value for share in shares for value in share) == list(range(300))


def test_pop_waits_for_a_block(store):
    writer = threading.Thread(target=store.put, args=("late", 1))
    writer.start()
    assert store.pop("late", wait=math.inf) == 1
    writer.join()


def hand_over(store, index):
    store.put(f"result/{index}", np.full(MIB // 8, index), ttl=3600)
    return f"result/{index}"


def test_results_handed_over_as_in_the_manual_outlive_their_workers(store):
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        names = pool.starmap(hand_over, [(store, index) for index in range(20)], chunksize=1)
    eventually(lambda: len(store.status()["workers"]) == 1)
    assert [store.pop(name)[-1] for name in names] == list(range(20))
    assert len(store) == 0


def test_a_prefix_is_plain_text(store):
    store.put_many(dict.fromkeys(["a/1", "a/2", "ab", "*", "é/1"], 0))
    store.put("a/3", 0, group="g")
    assert store.keys(prefix="a/") == ["a/1", "a/2", "a/3"]
    assert store.keys("g", prefix="a") == ["a/3"]
    assert (store.keys(prefix="*"), store.keys(prefix="é")) == (["*"], ["é/1"])
    assert store.keys(prefix="") == store.keys()
    with pytest.raises(ValueError, match="every block"):
        store.remove_prefix("")
    assert store.remove_prefix("a") == 4
    assert store.keys() == ["*", "é/1"]


def write_in_every_way(store, prefix, ttl):
    store.put(f"{prefix}put", 1, ttl=ttl)
    store.put(f"{prefix}large", bytes(2 * MIB), ttl=ttl)
    store.put_bytes(f"{prefix}bytes", b"1", ttl=ttl)
    store.put_many({f"{prefix}many": 1}, ttl=ttl)
    store.get_or_compute(f"{prefix}computed", lambda: 1, ttl=ttl)
    store.create(f"{prefix}created", 1, ttl=ttl).seal()
    store.create_stream(f"{prefix}streamed", ttl=ttl).close()


def test_every_way_of_writing_takes_a_ttl(store):
    write_in_every_way(store, "long/", 3600)
    write_in_every_way(store, "short/", 0.05)
    eventually(lambda: store.keys(prefix="short/") == [])
    assert store.get("short/put", "gone") == store.pop("short/many", "gone") == "gone"
    assert len(store.keys()) == 7
    assert all(0 < store.info(name).ttl <= 3600 for name in store)


def test_a_leased_group_goes_unless_any_attachment_renews_it(store):
    for group in ("lapsing", "renewed"):
        store.lease_group(group, 3600)
        store.put(f"{group}/result", 1, group=group)
    with spillway.attach(store.name) as other:
        other.lease_group("renewed", math.inf)
        other.lease_group("lapsing", 0.01)
    eventually(lambda: store.keys() == ["renewed/result"])
    assert store.status()["counters"]["expirations"] == 1
    with pytest.raises(spillway.InvalidArgumentError):
        store.lease_group("renewed", 0)
    with pytest.raises(TypeError, match="duration must be a number of seconds"):
        store.lease_group("renewed", "1h")


def test_info_has_the_type_and_the_age(store):
    store.put("raw", b"1", ttl=math.inf)
    store.put("array", np.ones(3))
    assert (store.info("raw").type, store.info("raw").ttl) == ("raw", None)
    assert store.info("array").type == "numpy"
    eventually(lambda: store.info("raw").age > 0)
    assert pickle.loads(pickle.dumps(store.info("raw"))) == store.info("raw")
