"""Writers, streams and tasks, and what becomes of buffers that outlive them."""

import codecs
import contextlib
import gzip
import io
import os

import numpy as np
import pyarrow as pa
import pytest

from support import KIB, MIB, in_shared_memory, pins, storage_used

# Copied in at the seal, mapped, and too large for the pool.
SIZES = [100, MIB + 1, 17 * MIB]
BORROWERS = {
    "frombuffer": lambda buffer: np.frombuffer(buffer, "u1"),
    "ndarray": lambda buffer: np.ndarray(len(buffer), "u1", buffer),
    "slice": lambda buffer: np.asarray(buffer[:]),
    "arrow": lambda buffer: np.frombuffer(pa.py_buffer(buffer), "u1"),
}


@pytest.mark.parametrize("size", [0, *SIZES])
def test_a_writer_seals_on_success(store, size):
    data = os.urandom(size)
    with store.create("raw", size) as buffer:
        assert io.BytesIO(data).readinto(buffer) == size
    assert store.get_bytes("raw") == data
    with pytest.raises(ValueError, match="released"):
        buffer[:1] = b"x"


@pytest.mark.parametrize("size", SIZES)
def test_buffers_start_as_zeroes(store, size):
    def soil():
        store.put_bytes("earlier", b"\xff" * 16 * MIB)
        store.remove("earlier")

    soil()
    with store.create("raw", size) as buffer:
        buffer[0] = 1
    assert store.pop("raw") == b"\x01" + bytes(size - 1)
    soil()
    with store.start_task() as task, task.allocate(min(size, 16 * MIB)) as buffer:
        assert not np.frombuffer(buffer, "u1").any()


def test_a_large_buffer_is_the_store_s_own_memory(store):
    with store.create("raw", 64 * KIB) as buffer:
        assert in_shared_memory(np.frombuffer(buffer).ctypes.data)


def test_a_writer_can_be_sealed_or_dropped_by_hand(store):
    store.create("raw", 2)
    writer = store.create("raw", 2)
    writer.buffer[:] = b"ab"
    writer.seal()
    writer.abort()
    assert store.get("raw") == b"ab"
    with pytest.raises(ValueError, match="already sealed"):
        writer.seal()


@pytest.mark.parametrize("size", SIZES)
def test_an_array_that_outlives_the_seal_is_a_private_copy(store, size):
    for name, borrow in BORROWERS.items():
        with store.create(name, size) as buffer:
            array = borrow(buffer)
            array[:] = 7
        assert (array == 7).all()
        array[:] = 9
        assert store.get(name) == b"\x07" * size


@pytest.mark.parametrize("size", SIZES[:2])
def test_an_array_that_outlives_an_abort_cannot_touch_the_next_block(store, size):
    survivors = []

    def fail():
        with store.create("raw", size) as buffer:
            survivors.append(np.frombuffer(buffer, "u1"))
            raise LookupError

    with pytest.raises(LookupError):
        fail()
    dropped = store.create("dropped", size)
    survivors.append(np.frombuffer(dropped.buffer, "u1"))
    del dropped
    assert storage_used(store) == 0
    store.put("raw", b"\x01" * size)
    for array in survivors:
        array[:] = 9
    assert store.get("raw") == b"\x01" * size


def test_streams_are_files(store):
    with store.create_stream("lines") as stream, gzip.open(stream, "wt") as text:
        text.writelines(f"line {number}\n" for number in range(1000))
    with store.open_stream("lines") as stream, gzip.open(stream, "rt") as text:
        assert list(text)[-1] == "line 999\n"
    assert pins(store) == 0
    with pytest.raises(ValueError, match="closed"):
        stream.read()


def test_a_stream_larger_than_the_pool_can_be_read_anywhere(store):
    data = os.urandom(20 * MIB)
    with store.create_stream("large") as stream:
        for start in range(0, len(data), 3 * MIB):
            stream.write(data[start : start + 3 * MIB])
        assert stream.tell() == len(data)
    with store.open_stream("large") as stream:
        stream.seek(-5, io.SEEK_END)
        assert stream.read(100) == data[-5:]
        assert stream.seek(len(data) + 7) == len(data) + 7
        assert stream.read() == b""
        stream.seek(1)
        assert stream.read() == data[1:]
        with pytest.raises(ValueError, match="seek"):
            stream.seek(-1)


def test_an_unfinished_stream_is_never_sealed(store):
    def fail():
        with store.create_stream("name") as stream:
            stream.write(b"half")
            stream.write("text")

    with pytest.raises(TypeError):
        fail()
    store.create_stream("name").write(b"dropped")
    stream = store.create_stream("name")
    stream.abort()
    stream.close()
    with pytest.raises(ValueError, match="aborted"):
        stream.write(b"late")
    assert (len(store), storage_used(store)) == (0, 0)


WRAPPERS = {
    "text": lambda stream: (io.TextIOWrapper(stream), "line"),
    "buffered": lambda stream: (io.BufferedWriter(stream), b"line"),
    "both": lambda stream: (io.TextIOWrapper(io.BufferedWriter(stream)), "line"),
    "codec": lambda stream: (codecs.getwriter("utf-8")(stream), "line"),
    "closing": lambda stream: (contextlib.closing(stream), b"line"),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_wrapper_seals_its_stream_only_on_success(store, kind):
    def write(name, error=None):
        wrapper, line = WRAPPERS[kind](store.create_stream(name))
        with contextlib.ExitStack() as stack:
            stack.enter_context(wrapper).write(line)
            if error:
                raise error

    class Reporter(contextlib.AbstractContextManager):
        def __exit__(self, *exception):
            write("report")

    write("whole")
    with pytest.raises(LookupError), Reporter():
        write("half", LookupError)
    assert store.get_many(store) == {"report": b"line", "whole": b"line"}


@pytest.mark.parametrize("kind", ["text", "buffered", "both"])
def test_a_dropped_wrapper_leaves_its_stream_as_it_is(store, kind):
    def write(stream):
        wrapper, line = WRAPPERS[kind](stream)
        wrapper.write(line)

    write(store.create_stream("dropped"))
    with store.create_stream("kept") as stream:
        write(stream)
        write(stream)
    assert store.get_many(store) == {"kept": b"lineline"}


def test_a_wrapper_whose_last_flush_is_refused_seals_nothing(store):
    wrapper = io.BufferedWriter(store.create_stream("name", level="MEMORY_ONLY"), 32 * MIB)
    wrapper.write(b"start")
    wrapper.flush()
    with pytest.raises(MemoryError), wrapper:
        wrapper.write(bytes(17 * MIB))
    assert (len(store), storage_used(store)) == (0, 0)


def test_a_stream_that_is_closed_in_a_handler_is_sealed(store):
    stream = store.create_stream("name", level="MEMORY_ONLY")
    stream.write(b"what fits")
    try:
        stream.write(bytes(17 * MIB))
    except MemoryError:
        stream.close()
    assert store.get("name") == b"what fits"


def test_a_task_draws_on_the_same_budget_as_blocks(store):
    store.put("block", bytes(12 * MIB))
    with store.start_task() as task:
        with task.allocate(6 * MIB) as buffer:
            assert len(buffer) == task.held() == 6 * MIB
            assert not store.info("block").in_memory
        assert task.reserve_up_to(20 * MIB, pool="on_heap") == 16 * MIB
        task.release(MIB)
        with pytest.raises(MemoryError):
            task.allocate(2 * MIB, wait=0)
        with pytest.raises(ValueError, match="on_heap or off_heap"):
            task.held(pool="heap")
    assert store.status()["on_heap"]["execution_used"] == 0
    with pytest.raises(ValueError, match="spent"):
        task.allocate(1)


def test_a_task_keeps_a_minimum_above_its_share(store):
    with store.start_task() as task, store.start_task() as other:
        other.reserve_up_to(MIB)
        assert task.share() == 8 * MIB
        task.require(12 * MIB)
        assert task.share(pool="on_heap") == 12 * MIB
        with pytest.raises(TimeoutError, match="a minimum of"):
            other.require(5 * MIB, wait=0)
        with pytest.raises(MemoryError, match="no task can have"):
            other.require(17 * MIB)
        assert task.reserve_up_to(16 * MIB) == 12 * MIB


@pytest.mark.parametrize("ending", ["free", "end", "drop"])
def test_an_array_that_outlives_its_page_is_a_private_copy(store, ending):
    task = store.start_task()
    page = task.allocate(16 * MIB)
    array = np.frombuffer(page.buffer, "u1")
    array[:] = 7
    if ending == "free":
        page.free()
    elif ending == "end":
        task.end()
    else:
        del task, page
    store.put("next", b"\x01" * 16 * MIB, level="MEMORY_ONLY")
    assert (array == 7).all()
    array[:] = 9
    assert store.get("next") == b"\x01" * 16 * MIB
