"""Signal handlers, finalizers, threads and forks that reach a handle in the middle of a call."""

import contextlib
import gc
import io
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spillway
from support import MIB, TIMEOUT, command, eventually, pins, stalled, storage_used, waiters

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

DATA = os.urandom(3 * MIB)
LARGE = 256 * MIB


class SignalledError(Exception):
    pass


def throw():
    raise SignalledError


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextlib.contextmanager
def in_the_wait(store, action):
    """Runs `action` in a signal handler, inside the body's wait for the disk."""

    def send():
        eventually(lambda: waiters(store) == 1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    def handler():
        try:
            action()
        finally:
            resume()

    with stalled(store) as resume, handling(signal.SIGUSR1, handler), ThreadPoolExecutor(1) as pool:
        pool.submit(send)
        yield


def ends_cleanly(child):
    """Whether a forked child exits with 0. One that hangs is killed."""
    watchdog = threading.Timer(TIMEOUT, os.kill, (child, signal.SIGKILL))
    watchdog.start()
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # Its pid stays ours until it is reaped.
    watchdog.cancel()
    watchdog.join()
    return os.waitpid(child, 0)[1] == 0


def succeeds_in_a_child(action):
    if (child := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return ends_cleanly(child)


def leave(handle):
    handle.__exit__(None, None, None)


@pytest.fixture(params=["evicting", "on disk"])
def waiting_write(request, store):
    """A stream, and a write to it that needs the coordinator."""
    level = "DISK_ONLY" if request.param == "on disk" else None
    with store.create_stream("stream", level=level) as stream:

        def write():
            store.put("victim", bytes(14 * MIB))
            stream.write(DATA)

        yield stream, write
        stream.abort()


def test_a_handler_can_abort_a_stream_that_is_being_written(store, waiting_write):
    stream, write = waiting_write
    with in_the_wait(store, stream.abort), pytest.raises(ValueError, match="aborted"):
        write()
    assert stream.closed
    store.put("stream", b"the name is free")
    assert store.get("stream") == b"the name is free"


@pytest.mark.parametrize("call", ["close", "tell", "write"])
def test_a_handler_cannot_enter_a_stream_that_is_being_written(store, waiting_write, call):
    stream, write = waiting_write

    def enter():
        with pytest.raises(ValueError, match="in use"):
            getattr(stream, call)(*[b"x"] * (call == "write"))

    with in_the_wait(store, enter):
        write()
    stream.close()
    assert store.get("stream") == DATA


def test_a_handler_can_close_the_store_under_a_call(store):
    other = spillway.attach()
    with in_the_wait(store, other.close):
        other.put("block", DATA, level="DISK_ONLY")
    assert store.get("block") == DATA


def test_a_handler_can_abort_a_writer_that_is_being_sealed(store):
    writer = store.create("block", MIB, level="DISK_ONLY")
    with in_the_wait(store, writer.abort), pytest.raises(ValueError, match="aborted"):
        writer.seal()
    assert "block" not in store


def test_a_handler_can_close_a_reader_but_not_enter_it(store):
    store.put("block", DATA, level="DISK_ONLY")
    reader = store.open_stream("block")

    def handler():
        with pytest.raises(ValueError, match="in use"):
            reader.raw.read(1)
        reader.raw.close()

    with in_the_wait(store, handler), pytest.raises(ValueError, match="closed"):
        reader.read()
    assert pins(store) == 0


def test_an_interrupted_read_leaves_the_position(store):
    store.put("block", DATA, level="DISK_ONLY")
    with store.open_stream("block") as reader:
        reader.seek(5)
        with in_the_wait(store, throw), pytest.raises(SignalledError):
            reader.read()
        assert reader.read() == DATA[5:]


def test_a_handler_can_end_a_task_that_is_allocating(store):
    def allocate():
        store.put("victim", bytes(14 * MIB))
        task.allocate(8 * MIB)

    task = store.start_task()
    with in_the_wait(store, task.end), pytest.raises(ValueError, match="task"):
        allocate()
    assert store.status()["on_heap"]["execution_used"] == 0


@contextlib.contextmanager
def at_a_collection(countdown, action):
    """Collects as often as can be, and runs `action` as a finalizer would in one of those."""

    def collected(*_):
        nonlocal countdown
        countdown -= 1
        if countdown == 0:
            action()

    threshold = gc.get_threshold()
    gc.callbacks.append(collected)
    gc.set_threshold(1)
    try:
        yield
    finally:
        gc.set_threshold(*threshold)
        gc.callbacks.remove(collected)


def test_a_finalizer_can_end_a_task_at_any_point_of_a_page_s_life(store):
    other = b"\x01" * 16 * MIB

    def reuse():
        task.end()
        store.put("next", other, level="MEMORY_ONLY")

    for countdown in range(1, 12):
        task = store.start_task()
        with at_a_collection(countdown, reuse), contextlib.suppress(ValueError):
            page = task.allocate(MIB)
            array = np.frombuffer(page.buffer, "u1")
            array[:] = 7
            page.free()
            assert (array == 7).all()
        task.end()
        if "next" in store:
            assert store.get("next") == other
            store.remove("next")
    assert store.status()["on_heap"]["execution_used"] == 0


def test_another_thread_can_abort_a_stream_that_is_being_written(store, waiting_write):
    stream, write = waiting_write
    with ThreadPoolExecutor(1) as pool, stalled(store):
        writing = pool.submit(write)
        eventually(lambda: waiters(store) == 1)
        stream.abort()
        with pytest.raises(ValueError, match="aborted"):
            writing.result()
    assert "stream" not in store


def test_threads_take_turns_at_a_stream(store):
    with store.create_stream("stream") as stream, ThreadPoolExecutor(4) as pool:
        list(pool.map(stream.write, [DATA] * 8))
    assert store.get("stream") == DATA * 8


def test_a_child_leaves_a_stream_that_a_thread_was_writing(store, waiting_write):
    stream, write = waiting_write

    def child():
        with pytest.raises(ValueError, match="fork"):
            stream.write(b"x")
        leave(stream)

    with ThreadPoolExecutor(1) as pool, stalled(store):
        writing = pool.submit(write)
        eventually(lambda: waiters(store) == 1)
        assert succeeds_in_a_child(child)
    writing.result()
    stream.close()
    assert store.get("stream") == DATA


def test_a_child_leaves_a_stream_that_a_thread_was_reading(store):
    store.put("block", DATA, level="DISK_ONLY")
    with store.open_stream("block") as reader, ThreadPoolExecutor(1) as pool:
        with stalled(store):
            reading = pool.submit(reader.read, len(DATA))
            eventually(lambda: waiters(store) == 1)
            assert succeeds_in_a_child(lambda: leave(reader))
        assert reading.result() == DATA


def test_a_child_leaves_a_writer_and_a_task_to_its_parent(store):
    writer, task = store.create("block", 2), store.start_task()
    writer.buffer[:] = b"ab"

    def child():
        writer.buffer[:] = b"cd"
        with pytest.raises(ValueError, match="fork"):
            writer.seal()
        leave(writer)
        leave(task)

    assert succeeds_in_a_child(child)
    writer.seal()
    assert store.get("block") == b"ab"
    assert task.reserve_up_to(MIB) == MIB


def test_a_child_forked_by_a_handler_drops_its_parent_s_call(store):
    parent = os.getpid()
    children = []

    def fork():
        if child := os.fork():
            children.append(ends_cleanly(child))

    with in_the_wait(store, fork):
        try:
            store.put("block", DATA, level="DISK_ONLY")
        finally:
            if os.getpid() != parent:
                os._exit(0 if isinstance(sys.exc_info()[1], ValueError) else 1)
    assert children == [True]
    assert store.get("block") == DATA


@pytest.fixture
def large_store(spill_dir):
    with spillway.temporary_store(LARGE + MIB, spill_dir=spill_dir) as store:
        yield store
        command("check", "--store", store.name)


@contextlib.contextmanager
def signalled_soon():
    with handling(signal.SIGALRM, throw), pytest.raises(SignalledError):  # noqa: PT012
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.mark.parametrize("level", ["MEMORY_ONLY", "DISK_ONLY"])
@pytest.mark.parametrize("form", [bytes, lambda size: np.zeros(size, "u1")], ids=["raw", "array"])
def test_an_interrupted_put_seals_nothing(large_store, level, form):
    value = form(LARGE)
    large_store.put("block", b"old")
    with signalled_soon():
        large_store.put("block", value, level=level, replace=True)
    assert large_store.get("block") == b"old"
    eventually(lambda: storage_used(large_store) == 64)


@pytest.mark.parametrize("level", ["MEMORY_ONLY", "DISK_ONLY"])
def test_an_interrupted_computation_seals_nothing(large_store, level):
    value = bytes(LARGE)
    with signalled_soon():
        large_store.get_or_compute("block", lambda: value, level=level)
    assert "block" not in large_store


def test_a_signal_ends_a_read_from_a_disk_that_keeps_up(store):
    with store.create_stream("block") as stream:
        for _ in range(2):
            stream.write(b"\x01" * LARGE)
    into = np.zeros(2 * LARGE, "u1")
    with store.open_stream("block") as reader:
        with signalled_soon():
            reader.readinto(into)
        assert (into[-1], reader.seek(0, io.SEEK_CUR)) == (0, 0)
