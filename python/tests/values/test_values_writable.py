"""Copy-on-write mappings: their pins, their number, and what a fork makes of them."""

import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import spillway
from support import KIB, MIB, fill, in_shared_memory, pins, python, running


def private_kib(address):
    """How much of the mapping at `address` this process has copied."""
    inside = False
    for line in Path("/proc/self/smaps").read_text().splitlines():
        first, second, *_ = line.split()
        if not first.endswith(":"):
            start, end = (int(bound, 16) for bound in first.split("-"))
            inside = start <= address < end
        elif inside and first == "Anonymous:":
            return int(second)
    raise AssertionError("nothing is mapped there")


@pytest.mark.parametrize("size", [64 * KIB, 5 * MIB])
def test_only_written_pages_are_private_and_only_to_their_value(store, size):
    store.put("it", np.ones(size, "u1"))
    mine, other = (store.get("it", writable=True) for _ in range(2))
    assert (mine.sum(), private_kib(mine.ctypes.data)) == (size, 0)
    mine[size // 2] = 9
    assert private_kib(mine.ctypes.data) * KIB == os.sysconf("SC_PAGE_SIZE")
    assert (mine.max(), other.max(), store.get("it").max()) == (9, 1, 1)


def test_the_pin_lasts_until_the_last_buffer_dies(store):
    store.put("it", {"a": np.arange(MIB // 8), "b": np.arange(MIB // 8)})
    tail = store.get("it")["b"][-1000:]
    del store["it"]
    fill(store)
    assert (pins(store), tail[-1]) == (1, MIB // 8 - 1)
    address = tail.ctypes.data
    del tail
    assert (pins(store), in_shared_memory(address)) == (0, False)


def test_a_small_value_is_a_copy_that_pins_nothing(store):
    store.put("nested", [np.arange(100)])
    store.put("bare", np.arange(100))
    for array in (store.get("nested")[0], store.get("bare", writable=True)):
        array += 1
        assert (pins(store), array.ctypes.data % 64) == (0, 0)


def test_every_way_to_get_can_be_writable(store):
    array = np.zeros(MIB // 8)
    store.put("table", pa.table({"x": array}))
    results = [store.get_or_compute("it", lambda: array, writable=True) for _ in range(2)]
    results.append(store.get_many(["it"], writable=True)["it"])
    results.append(np.frombuffer(store.get("table", writable=True)["x"].chunk(0).buffers()[1]))
    assert all(in_shared_memory(result.ctypes.data) for result in results)
    for result in results[:3]:
        result += 1
    assert [result.max() for result in results] == [1, 1, 1, 0]


def test_a_block_read_into_private_memory_is_not_copied_again(store):
    store.put("large", [np.zeros(3 * MIB)])
    [array] = store.get("large")
    array += 1
    [worker] = store.status()["workers"]
    assert worker["private_bytes"] >= array.nbytes
    assert not store.get("large")[0].any()


def test_many_values_leave_most_mappings_to_the_program(spill_dir):
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    if limit > 2**16:
        pytest.skip("this machine's limit on mappings is out of reach")
    # One pin cell counts only so many views, so there are many blocks.
    count = limit // 4 + 100
    with spillway.temporary_store("64m", spill_dir=spill_dir) as store:
        names = [str(index) for index in range(600)]
        store.put_many({name: [np.full(64 * KIB, 7, "u1")] for name in names})
        store.put("large", [np.ones(2 * MIB, "u1")])
        arrays = [store.get(names[index % len(names)])[0] for index in range(count)]
        assert len(Path("/proc/self/maps").read_bytes().splitlines()) < limit // 3
        assert [in_shared_memory(arrays[end].ctypes.data) for end in (0, -1)] == [True, False]
        arrays[-1] += 1
        assert arrays[-1][-1] == 8
        [large] = store.get("large")
        assert in_shared_memory(large.ctypes.data)
        arrays.clear()
        [again] = store.get("0")
        assert in_shared_memory(again.ctypes.data)


def test_a_forked_child_keeps_its_value_and_its_writes(store):
    store.put("it", [np.ones(MIB // 8)])
    script = """
import os, signal, spillway
[array] = spillway.attach().get("it")
array[0] = 2
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
if os.fork() != 0:
    array[1000] = 100
    os._exit(0)
print(os.getpid())
signal.sigtimedwait([signal.SIGUSR1], 120)
array[-1] = 3
print(array.sum())
"""
    with running(script) as parent:
        child = int(parent.stdout.readline())
        try:
            parent.wait()
            del store["it"]
            fill(store)
        finally:
            os.kill(child, signal.SIGUSR1)
        assert float(parent.stdout.readline()) == MIB // 8 + 3


def test_a_child_that_gets_no_pin_reads_a_copy():
    script = """
import os, numpy, spillway
with spillway.temporary_store("4m", max_workers=1) as store:
    store.put("it", [numpy.ones(100_000)])
    [array] = store.get("it")
    if os.fork() == 0:
        os._exit(int(7 * array[-1]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), array[-1])
"""
    assert python("-c", script) == "7 1.0\n"


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_without_allow_pickle_no_get_unpickles(store, tmp_path):
    safe = {"bytes": b"x", "array": np.ones(3), "table": pa.table({"x": [1]})}
    store.put_many(safe | {"pickle": RunsCode(tmp_path / "ran")})
    attached = spillway.attach(store.name, allow_pickle=False)
    for careful in (attached, pickle.loads(pickle.dumps(attached))):
        assert list(careful.get_many(safe)) == list(safe)
        for call, arguments in [
            (careful.get, ["pickle"]),
            (careful.__getitem__, ["pickle"]),
            (careful.get_many, [["pickle"]]),
            (careful.get_or_compute, ["pickle", int]),
        ]:
            with pytest.raises(spillway.WrongTypeError, match="allow_pickle"):
                call(*arguments)
        assert b"mkdir" in bytes(careful.get_bytes("pickle"))
    assert not (tmp_path / "ran").exists()
