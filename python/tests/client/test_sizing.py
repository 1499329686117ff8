"""Stores that size themselves, and resizing from Python."""

import numpy as np
import pytest

import spillway
from support import MIB, eventually


def test_a_store_with_no_size_starts_small_holds_what_it_gets_and_gives_it_back(spill_dir):
    with spillway.temporary_store(spill_dir=spill_dir) as store:
        assert store.status()["segment_bytes"] <= 32 * MIB
        for index in range(6):
            store.put(str(index), np.full(20 * MIB, index, np.uint8))
        kept = store.pop("5")
        status = store.status()
        assert status["on_heap"]["given"] is None
        assert status["on_heap"]["backed"] >= 120 * MIB
        assert status["counters"]["evictions"] == 0
        for name in list(store):
            del store[name]
        eventually(lambda: store.status()["segment_bytes"] <= 52 * MIB)
        assert (kept == 5).all()


def test_values_stay_readable_and_writable_through_resizes(spill_dir):
    with spillway.temporary_store("8m", spill_dir=spill_dir) as store:
        store.put("first", np.arange(200_000))
        first = store["first"]
        store.resize("100m", spill_limit="1g", when_full="evict")
        for index in range(9):
            store.put(str(index), np.full(10 * MIB, index, np.uint8))
        last = store.get("8", writable=True)
        last[0] = 99
        assert store.status()["counters"]["evictions"] == 0

        store.resize(24 * MIB)
        status = store.status()
        assert status["on_heap"]["unified"] == status["on_heap"]["given"] == 24 * MIB
        assert (status["disk"]["limit_bytes"], status["disk"]["when_full"]) == (1024 * MIB, "evict")
        assert (first == np.arange(200_000)).all()
        assert (last[0], last[1:].min(), last[1:].max()) == (99, 8, 8)
        assert [store[str(index)][0] for index in range(9)] == list(range(9))


def test_a_resize_that_cannot_be_done_says_why(spill_dir):
    with spillway.temporary_store("16m", spill_dir=spill_dir) as store:
        with pytest.raises(spillway.NoSpaceError, match="Nothing has changed"):
            store.resize("900t")
        for wrong in ({}, {"memory": "lots"}, {"when_full": "--help"}):
            with pytest.raises(spillway.InvalidArgumentError):
                store.resize(**wrong)
        assert store.status()["on_heap"]["unified"] == 16 * MIB

        store.put("held", bytes(10 * MIB))
        with store.hold("held"), pytest.raises(spillway.NoSpaceError, match="pid"):
            store.resize("4m")
        eventually(lambda: store.status()["on_heap"]["unified"] == 4 * MIB)
