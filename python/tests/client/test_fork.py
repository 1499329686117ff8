"""Views and buffers that a child inherits."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spillway
from support import KIB, MIB, TIMEOUT, command, eventually, fill, pins, storage_used

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

NUMBERS = np.arange(MIB // 4)
# What is put, how it is got, and how the numbers are read from that.
KINDS = {
    "array": (NUMBERS, "get", lambda array: array),
    "fortran": (NUMBERS.reshape(512, -1).T, "get", lambda array: array.T.ravel()),
    "nested": ({"a": [NUMBERS]}, "get", lambda value: value["a"][0]),
    "table": (pa.table({"a": NUMBERS}), "get", lambda table: table["a"].to_numpy()),
    "frame": (pd.DataFrame({"a": NUMBERS}), "get", lambda frame: frame["a"].to_numpy()),
    "bytes": (NUMBERS.tobytes(), "get_bytes", lambda view: np.frombuffer(view, NUMBERS.dtype)),
    "batch": (NUMBERS, "get_many", lambda values: values["value"]),
    "computed": (NUMBERS, "get_or_compute", lambda array: array),
}


def borrow(store, value, call):
    if call == "get_or_compute":
        return store.get_or_compute("value", lambda: value)
    store.put("value", value)
    return getattr(store, call)(["value"] if call == "get_many" else "value")


@contextlib.contextmanager
def forked(work):
    """Runs `work(pipe)` in a forked child, and gives a way to ask it for its next answer."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=work, args=(theirs,))
    child.start()
    theirs.close()

    def ask():
        ours.send(None)
        assert ours.poll(TIMEOUT)
        return ours.recv()

    try:
        yield ask
    finally:
        child.kill()
        child.join()
        ours.close()


@pytest.mark.parametrize("kind", KINDS)
def test_an_inherited_view_lasts_until_the_child_drops_it(store, kind):
    value, call, numbers_of = KINDS[kind]
    held = [borrow(store, value, call)]

    def child(pipe):
        pipe.recv()
        pipe.send(np.array_equal(numbers_of(held[0]), NUMBERS))
        pipe.recv()
        pipe.send(held.clear())
        pipe.recv()

    with forked(child) as ask:
        held.clear()
        store.remove("value")
        fill(store)
        assert pins(store) == 1
        assert ask()
        ask()
        assert pins(store) == 0
        store.remove_many(store)
        eventually(lambda: storage_used(store) == 0)


def test_a_killed_child_s_views_are_released(store):
    held = [borrow(store, NUMBERS, "get")]
    with forked(lambda pipe: pipe.recv()):
        held.clear()
        assert pins(store) == 1
    eventually(lambda: pins(store) == 0)


@pytest.mark.parametrize("ending", ["sys.exit()", "os.kill(os.getpid(), 9)"])
def test_a_view_outlives_the_parent_and_passes_to_a_grandchild(store, ending):
    script = f"""
import os, sys, numpy, spillway
store = spillway.attach()
array = store.get("value")
unsealed = store.create("unsealed", 1 << 20)
for _ in range(2):
    if os.fork():
        {ending}
print(os.getpid(), flush=True)
sys.stdin.read()
print(numpy.array_equal(array, numpy.arange(len(array))), store.get("filler/23")[0])
"""
    store.put("value", NUMBERS)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert parent.stdout.readline()
        parent.wait(TIMEOUT)
        eventually(lambda: len(store.status()["workers"]) == 2)
        store.put("unsealed", b"the parent's writer has gone")
        store.remove("value")
        fill(store)
        parent.stdin.close()
        assert parent.stdout.read() == "True 23\n"
    eventually(lambda: pins(store) == 0)


def test_a_child_without_views_takes_no_slot(store):
    with forked(lambda pipe: pipe.recv()):
        assert len(store.status()["workers"]) == 1


def test_a_subprocess_takes_no_slot(spill_dir, capfd):
    with spillway.temporary_store("4m", spill_dir=spill_dir, max_workers=1) as store:
        array = borrow(store, NUMBERS, "get")
        subprocess.run(["true"], check=True)
        assert os.system("true") == 0
        assert array[-1] == NUMBERS[-1]
    assert capfd.readouterr().err == ""  # With no slot left, a try for one would warn.


@pytest.mark.parametrize("kind", KINDS)
def test_with_no_slot_left_the_child_has_a_copy_and_the_parent_warns(spill_dir, capfd, kind):
    value, call, numbers_of = KINDS[kind]
    with spillway.temporary_store("16m", spill_dir=spill_dir, max_workers=1) as store:
        held = [borrow(store, value, call)]

        def child(pipe):
            pipe.recv()
            pipe.send(np.array_equal(numbers_of(held[0]), NUMBERS))

        with forked(child) as ask:
            assert np.array_equal(numbers_of(held.pop()), NUMBERS)
            store.remove("value")
            fill(store)
            assert ask()
    assert "--max-workers" in capfd.readouterr().err


def scribbler(array):
    """A child that says what the array holds, and then overwrites it."""

    def child(pipe):
        pipe.recv()
        found = set(array.tobytes())
        array[:] = 9
        pipe.send(found)
        pipe.recv()

    return child


@pytest.mark.parametrize("size", [64 * KIB, 12 * MIB, 17 * MIB])
def test_a_child_fills_a_buffer_where_it_lies(store, size):
    """A copy of 12 MiB would have no room in the pool."""
    with store.create("raw", size) as buffer:
        with forked(scribbler(np.frombuffer(buffer, "u1"))) as ask:
            ask()
        assert buffer[-1] == 9
    assert store.info("raw").in_memory == (size < 16 * MIB)
    assert store.get("raw") == b"\x09" * size


@pytest.mark.parametrize("max_workers", [1, 8])
@pytest.mark.parametrize("size", [100, MIB, 17 * MIB])
def test_a_child_cannot_change_a_block_that_is_sealed(spill_dir, size, max_workers):
    with spillway.temporary_store("16m", spill_dir=spill_dir, max_workers=max_workers) as store:
        writer = store.create("raw", size, group="group", ttl=3600)
        array = np.frombuffer(writer.buffer, "u1")
        array[:] = 7
        with forked(scribbler(array)) as ask:
            writer.seal()
            assert ask() == {7}
            assert store.get("raw") == b"\x07" * size
        assert store.info("raw").group == "group"
        assert store.info("raw").ttl
        store.remove("raw")
        eventually(lambda: storage_used(store) == 0)


@pytest.mark.parametrize("ending", ["abort", "free", "end"])
def test_memory_that_a_child_can_write_is_not_reused(store, ending):
    store.put("a name so long that it needs a row of its own", 1)
    store.remove_many(store)
    task = store.start_task()
    lent = store.create("raw", MIB) if ending == "abort" else task.allocate(MIB)
    array = np.frombuffer(lent.buffer, "u1")
    array[:] = 7
    with forked(scribbler(array)) as ask:
        getattr(task if ending == "end" else lent, ending)()
        store.put("next", b"\x01" * 15 * MIB, level="MEMORY_ONLY")
        assert ask() == {7}
        assert store.pop("next") == b"\x01" * 15 * MIB
        command("check", "--store", store.name)
    eventually(lambda: storage_used(store) == 0)


def test_the_orphan_of_a_killed_writer_harms_no_block(store):
    script = """
import os, sys, spillway
store = spillway.attach()
task = store.start_task()
lent = [store.create("raw", 1 << 20), task.allocate(1 << 20)]
buffers = [each.buffer for each in lent]
if os.fork():
    os.kill(os.getpid(), 9)
print(flush=True)
sys.stdin.read()
for buffer in buffers:
    buffer[:] = bytes(len(buffer))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert parent.stdout.readline()
        parent.wait(TIMEOUT)
        eventually(lambda: len(store.status()["workers"]) == 2)
        store.put("raw", b"\x01" * 14 * MIB, level="MEMORY_ONLY")
        parent.stdin.close()
        parent.stdout.read()
    assert store.pop("raw") == b"\x01" * 14 * MIB
    eventually(lambda: storage_used(store) == 0)


def test_forks_beside_busy_threads(store):
    array = borrow(store, NUMBERS, "get")
    done = threading.Event()

    def churn():
        while not done.is_set():
            store.put_many({str(i): NUMBERS for i in range(10)}, replace=True)
            store.get_many(["0", "9", "value"])

    def child(pipe):
        pipe.recv()
        pipe.send(np.array_equal(array, store.get("value")))

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(20):
            with forked(child) as ask:
                assert ask()
    finally:
        done.set()
        thread.join()
