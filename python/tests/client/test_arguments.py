"""A wrong argument, or a stopped store, is reported in the user's terms."""

import asyncio

import numpy as np
import pytest

import spillway
from support import command

WAITING = {
    "get": lambda store, wait: store.get("a", wait=wait),
    "get_bytes": lambda store, wait: store.get_bytes("a", wait=wait),
    "get_many": lambda store, wait: store.get_many(["a"], wait=wait),
    "get_or_compute": lambda store, wait: store.get_or_compute("a", int, wait=wait),
    "pop": lambda store, wait: store.pop("a", wait=wait),
    "hold": lambda store, wait: store.hold("a", wait=wait),
    "open_stream": lambda store, wait: store.open_stream("a", wait=wait),
    "aget": lambda store, wait: asyncio.run(store.aget("a", wait=wait)),
}
WITH_A_NAME = {
    "put": [1],
    "put_bytes": [b"1"],
    "get_or_compute": [int],
    "create": [1],
    "expect_blocks": [1],
    **{name: [] for name in ["get", "get_bytes", "pop", "create_stream", "open_stream", "hold"]},
    **{name: [] for name in ["remove", "remove_group", "remove_prefix", "own", "disown", "info"]},
}


def test_a_time_must_be_a_number_of_seconds(store):
    for call in WAITING.values():
        for wait in (None, "1"):
            with pytest.raises(TypeError, match=r"^wait must be a number of seconds, or math\.inf"):
                call(store, wait)
        with pytest.raises(ValueError, match=r"^wait cannot be -1 seconds"):
            call(store, -1)
    with store.start_task() as task:
        for call in (task.allocate, task.reserve_up_to):
            with pytest.raises(TypeError, match=r"^wait must be"):
                call(1, wait="1")
    for call in (spillway.attach, spillway.temporary_store, spillway.open_store):
        with pytest.raises(TypeError, match=r"^timeout must be a number of seconds"):
            call(timeout=None)
    for call in (lambda ttl: store.put("a", 1, ttl=ttl), lambda ttl: store.memoize(ttl=ttl)(abs)):
        for ttl, error in [("1h", TypeError), (-1, ValueError), (0, ValueError)]:
            with pytest.raises(error, match="ttl"):
                call(ttl)
    assert len(store) == 0


def test_a_name_must_be_a_str(store):
    for name in (None, 7, b"a"):
        for method, rest in WITH_A_NAME.items():
            with pytest.raises(TypeError, match=f"must be a str, not {type(name).__name__}$"):
                getattr(store, method)(name, *rest)
        for method in (store.get_many, store.remove_many, store.prefetch, store.put_many):
            with pytest.raises(TypeError, match="must be a str"):
                method({name: 1})


def test_put_bytes_points_to_put_for_what_is_not_bytes(store):
    for value in (None, "text", [1], np.array([object()]), np.zeros(1, [("a", "O")])):
        with pytest.raises(TypeError, match=f"this {type(value).__name__} is not; put stores"):
            store.put_bytes("a", value)
    store.put_bytes("a", np.zeros(1, [("One", "u1")]))
    assert store.get("a") == b"\0"
    with store.create_stream("b") as stream, pytest.raises(TypeError, match="bytes-like"):
        stream.write(None)
    with pytest.raises(TypeError, match="compute must be a function"):
        store.get_or_compute("c", 7)


def test_every_call_on_a_stopped_store_says_so(spill_dir):
    with spillway.temporary_store("4m", spill_dir=spill_dir) as store:
        store.put("a", 1)
        command("stop", "--store", store.name)
        calls = [
            lambda: "a" in store,
            lambda: len(store),
            store.keys,
            store.flush,
            lambda: store.get("a", 0),
        ]
        helper = {"get_or_compute"}
        calls += [lambda m=m: WAITING[m](store, 0) for m in WAITING.keys() - helper]
        calls += [
            lambda m=m: getattr(store, m)("a", *WITH_A_NAME[m]) for m in WITH_A_NAME.keys() - helper
        ]
        with pytest.warns(RuntimeWarning, match="stopped"):
            assert store.get_or_compute("a", int) == 0
        for call in calls:
            with pytest.raises(spillway.NoStoreError, match="stopped"):
                call()
