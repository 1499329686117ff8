"""Blocks that have no room in the pool: private bytes, and shared_only."""

import numpy as np
import pytest

import spillway
from support import KIB, MIB

TOO_LARGE = 20 * MIB


def private_bytes(store):
    return sum(worker["private_bytes"] for worker in store.status()["workers"])


def test_private_bytes_are_reported_while_they_live(store):
    store.put("large", np.zeros(TOO_LARGE, np.uint8))
    array = store.get("large")
    assert private_bytes(store) >= TOO_LARGE
    del array
    assert private_bytes(store) == 0
    with store.create("written", TOO_LARGE):
        assert private_bytes(store) >= TOO_LARGE
    assert private_bytes(store) == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda store: store.get("large", shared_only=True),
        lambda store: store.get_bytes("large", shared_only=True),
        lambda store: store.pop("large", shared_only=True),
        lambda store: store.get_many(["large"], shared_only=True),
        lambda store: store.get_or_compute("large", int, shared_only=True),
        lambda store: store.get_or_compute("new", lambda: bytes(TOO_LARGE), shared_only=True),
        lambda store: store.create("new", TOO_LARGE, shared_only=True),
    ],
)
def test_shared_only_refuses_private_memory(store, call):
    store.put_bytes("large", bytes(TOO_LARGE))
    with pytest.raises(spillway.NoMemoryError):
        call(store)
    assert store.keys() == ["large"]
    assert private_bytes(store) == 0


def test_what_went_to_disk_for_want_of_room_comes_back_shared(store):
    values = {str(size): np.arange(size) for size in (1, KIB, 64 * KIB, MIB)}
    with store.start_task() as task:
        assert task.reserve_up_to(16 * MIB) == 16 * MIB
        store.put_many(values)
        store.put("single", {"a": np.arange(9)})
    assert store.get("single", shared_only=True)["a"][8] == 8
    found = store.get_many(values, shared_only=True)
    assert all(np.array_equal(found[name], value) for name, value in values.items())
