"""Names, levels, groups, ownership and errors."""

import math
import pickle

import pytest

import spillway
from support import MIB, eventually, fill, pins


def test_it_reads_like_a_dict(store):
    names = ["../../x", "%s%n", "<b>", "a\nb", "naïve"]
    for name in names:
        store[name] = name
    store["<b>"] = "again"
    assert list(store) == store.keys() == sorted(names)
    assert store["<b>"] == "again"
    del store["a\nb"]
    with store.create("unsealed", 1):
        assert len(store) == 4
        assert "unsealed" not in store
    assert "naïve" in store
    assert "a\nb" not in store
    assert 7 not in store


@pytest.mark.parametrize("call", ["get", "get_bytes", "remove", "info", "open_stream", "hold"])
def test_a_miss_is_a_key_error(store, call):
    with pytest.raises(KeyError, match="absent") as caught:
        getattr(store, call)("absent")
    assert type(pickle.loads(pickle.dumps(caught.value))) is spillway.NotFoundError


def test_a_taken_name_is_kept_unless_replaced(store):
    store.put("name", 1)
    with pytest.raises(FileExistsError, match="name"):
        store.put("name", 2)
    assert store.get("name") == 1
    store.put("name", 3, replace=True)
    assert store.get("name") == 3


def test_bad_arguments_get_clear_errors(store):
    for error, message, call in [
        (ValueError, "255", lambda: store.put("", 1)),
        (ValueError, "255", lambda: store.put("x" * 256, 1)),
        (ValueError, "surrogate", lambda: store.put("\udc80", 1)),
        (TypeError, "must be a str, not int", lambda: store.get(7)),
        (TypeError, "must be a str, not bytes", lambda: store.put("a", 1, group=b"g")),
        (ValueError, "MEMORY_ONLY", lambda: store.put("a", 1, level="RAM")),
        (ValueError, "not -1", lambda: store.create("a", -1)),
        (ValueError, "seconds", lambda: store.get("a", wait=-1)),
        (ValueError, "seconds", lambda: store.get("a", wait=math.nan)),
        (TypeError, "in a list", lambda: store.prefetch("name")),
        (TimeoutError, "late", lambda: store.get("late", wait=0.01)),
        (MemoryError, "MiB|bytes", lambda: store.put("a", bytes(17 * MIB), level="MEMORY_ONLY")),
        (spillway.NoStoreError, "none-such", lambda: spillway.attach(store.name + "-none-such")),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert len(store) == 0


def test_levels_decide_what_eviction_does(store):
    store.put("dropped", b"1", level="memory_only")
    store.put("spilled", b"2")
    store.put("disk", b"3", level="DISK_ONLY", group="g")
    assert store.info("disk") == spillway.BlockInfo("disk", "g", 1, "DISK_ONLY", False, True, False)
    fill(store)
    assert "dropped" not in store
    assert not store.info("spilled").in_memory
    assert store.prefetch(name for name in ["spilled", "unknown"]) == 1
    eventually(lambda: store.info("spilled").in_memory)
    assert store.get("spilled") == b"2"


def test_a_group_keeps_its_own_blocks_in_memory(store):
    store.expect_blocks("epoch", 20)
    for index in range(20):
        store.put(f"{index:02}", bytes(MIB), group="epoch")
    store.put("other", 1, level="DISK_ONLY")
    assert store.info("00").in_memory
    assert not store.info("19").in_memory
    assert store.keys("epoch") == [f"{index:02}" for index in range(20)]
    groups = {group["name"]: group for group in store.status()["groups"]}
    assert groups["epoch"]["expected_blocks"] == 20
    assert store.remove_group("epoch") == 20
    assert store.keys() == ["other"]


def test_a_hold_forbids_eviction_until_released(store):
    store.put("held", 1, level="MEMORY_ONLY")
    with store.hold("held") as hold:
        fill(store)
        assert "held" in store
    assert pins(store) == 0
    hold.release()


def test_an_owned_block_goes_with_its_last_owner(store):
    with spillway.attach() as writer:
        writer.put("shared", 1, owned=True)
        writer.put("alone", 2, owned=True)
        store.own("shared")
    eventually(lambda: "alone" not in store)
    assert store.get("shared") == 1
    store.disown("shared")
    assert "shared" not in store


def test_a_closed_handle_says_so_and_spares_the_others(store):
    first, second = (pickle.loads(pickle.dumps(store)) for _ in range(2))
    assert len(store.status()["workers"]) == 2
    first.close()
    with pytest.raises(ValueError, match="closed"):
        first.get("a")
    second.put("a", 1)
    assert (store["a"], second.id) == (1, store.id)


def test_a_failed_computation_leaves_the_name_free(store):
    with pytest.raises(ZeroDivisionError):
        store.get_or_compute("value", lambda: 1 / 0)
    inner = lambda: store.get_or_compute("inner", lambda: 20) + 1  # noqa: E731
    assert store.get_or_compute("value", inner, group="g") == 21
    assert store.get_or_compute("value", lambda: 1 / 0) == 21
    assert store.keys("g") == ["value"]


def test_a_replica_level_warns(store):
    with pytest.warns(RuntimeWarning, match="cop"):
        store.put("a", 1, level="MEMORY_ONLY_2")


@pytest.mark.parametrize("kind", spillway.Error.__subclasses__())
def test_an_error_can_be_rebuilt_as_dask_does_it(kind):
    assert type(kind.__new__(kind)) is kind
