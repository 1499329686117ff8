"""Store.update."""

import contextlib
import time
import uuid

import numpy as np
import pytest

import spillway
from support import MIB, command, eventually, fill, pins, running


def increment(count):
    return count + 1


def test_it_returns_what_it_stores(store):
    assert [store.update("n", increment, default=10) for _ in range(40)] == [*range(11, 51)]
    assert store["n"] == 50
    assert store.update("n", str) == store["n"] == "50"
    assert store.update("none", lambda value: [value], None) == [None]
    with pytest.raises(KeyError, match="absent"):
        store.update("absent", increment)
    with pytest.raises(TypeError, match="needs a function"):
        store.update("n", 1)
    with pytest.raises(ValueError, match="name"):
        store.update("", increment, 0)


def test_a_function_that_fails_changes_nothing(store):
    store["n"] = 1
    with pytest.raises(ZeroDivisionError):
        store.update("n", lambda count: count // 0)
    with pytest.raises(TypeError, match="pickle"):
        store.update("n", lambda count: (count for _ in ()))
    assert (store["n"], pins(store)) == (1, 0)


@pytest.mark.parametrize("size", [8, MIB, 20 * MIB])
def test_the_function_may_change_its_argument(store, size):
    def add_one(value):
        value["counts"][0] += 1
        return value

    default = {"counts": np.zeros(size // 8, int)}
    for _ in range(2):
        store.update("it", add_one, default)
    assert (store["it"]["counts"].sum(), default["counts"].sum()) == (2, 0)


@pytest.mark.parametrize(
    ("meanwhile", "seen"),
    [
        (lambda store: store.put("n", 5, replace=True), [1, 5]),
        (lambda store: store.put("n", 1, replace=True), [1, 1]),
        (lambda store: store.remove("n"), [1, 0]),
        (fill, [1]),
        (lambda store: (fill(store), store["n"]), [1]),
    ],
)
def test_it_starts_again_only_if_the_block_has_changed(store, meanwhile, seen):
    store["n"] = 1
    arguments = []

    def function(count):
        arguments.append(count)
        if len(arguments) == 1:
            meanwhile(store)
        return count + 1

    assert store.update("n", function, 0) == store["n"] == seen[-1] + 1
    assert arguments == seen


def test_a_rate_limit_s_window_ends_however_often_it_is_hit(store):
    options = {"default": 0, "ttl": 0.2, "group": "limits", "level": "MEMORY_ONLY"}
    store.update("hits", increment, **options)
    eventually(lambda: store.update("hits", increment, **options) == 1)


def test_options_pass_on_unless_they_are_given_or_renewed(store):
    store.put("n", 0, ttl=3600, group="limits", level="MEMORY_ONLY")
    time.sleep(0.01)
    left = store.info("n").ttl
    store.update("n", increment, ttl=7200)
    info = store.info("n")
    assert (info.group, info.level, info.ttl <= left) == ("limits", "MEMORY_ONLY", True)
    store.update("n", increment, ttl=7200, renew=True, group="other")
    assert (store.info("n").ttl > 3600, store.info("n").group) == (True, "other")
    store.update("n", increment, renew=True)
    assert store.info("n").ttl is None


def test_it_unpickles_only_if_that_is_allowed(store):
    store["n"] = 1
    with pytest.raises(spillway.WrongTypeError):
        spillway.attach(allow_pickle=False).update("n", increment)


COUNTER = """
import spillway, threading
store = spillway.attach()
store.get("go", wait=60)
def count():
    for _ in range(2000):
        store.update("n", lambda n: n + 1, default=0)
threads = [threading.Thread(target=count) for _ in range(2)]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""


@pytest.mark.parametrize("persists", [False, True])
def test_processes_and_threads_lose_nothing(tmp_path, persists, monkeypatch):
    with contextlib.ExitStack() as stack:
        name = f"update-{uuid.uuid4().hex}"
        place = {"persist" if persists else "spill_dir": tmp_path}
        store = stack.enter_context(spillway.open_store(name, "16m", **place))
        stack.callback(command, "stop", "--erase", "--store", name)
        monkeypatch.setenv("SPILLWAY_STORE", name)
        processes = [stack.enter_context(running(COUNTER)) for _ in range(4)]
        eventually(lambda: len(store.status()["workers"]) == 5)
        store["go"] = True
        assert [process.wait() for process in processes] == [0] * 4
        assert store["n"] == 16_000
        command("check", "--store", name)


def test_a_caller_that_hangs_or_is_killed_blocks_nobody(store):
    script = """
import spillway, time
spillway.attach().update("n", lambda n: print("inside") or time.sleep(600), default=0)
"""
    with running(script) as process:
        assert process.stdout.readline() == "inside\n"
        assert store.update("n", increment, 0) == 1
    assert store.update("n", increment, 0) == 2
