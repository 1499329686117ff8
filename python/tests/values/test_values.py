"""What goes in comes out, and without a copy where the type allows."""

import gc
import io
import pickle
import sys
import threading
from collections import OrderedDict
from types import ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spillway
from spillway import _codec
from spillway._fingerprint import fingerprint
from spillway.dask._fidelity import would_change
from support import MIB, command, fill, in_shared_memory, pins, python

GRID = np.arange(24.0).reshape(4, 6)
ARRAYS = {
    "c_order": GRID,
    "fortran_order": np.asfortranarray(GRID),
    "strided": GRID[::2, ::-3],
    "no_dimensions": np.array(3.5),
    "big_endian": np.arange(5, dtype=">i2"),
    "dates": np.arange(5).astype("datetime64[s]"),
    "records": np.array([(1, 2.5), (3, 4.5)], dtype=[("a", "i1"), ("b", "f8")]),
    "text": np.array(["é", "abc"]),
    "flags": np.array([True, False]),
    "streamed": np.arange(MIB // 2),
}


def test_ordinary_values_keep_their_type(store):
    values = [None, 0, "", "é\n", b"", b"raw", bytearray(b"x"), {"a": [1, (2.5,)]}, {1}, range(3)]
    for index, value in enumerate(values):
        store.put(str(index), value)
        result = store.get(str(index))
        assert (type(result), result) == (type(value), value)


def test_bare_arrays_are_aligned_read_only_views(store):
    for name, array in ARRAYS.items():
        store.put(name, array)
        result = store.get(name)
        np.testing.assert_array_equal(result, array, strict=True)
        assert in_shared_memory(result.ctypes.data), name
        assert result.ctypes.data % 64 == 0
        assert result.flags.fnc == array.flags.fnc
        with pytest.raises(ValueError, match="WRITEABLE"):
            result.flags.writeable = True


def test_arrays_that_cannot_be_views_still_come_back(store):
    store.put("objects", np.array([{"a": 1}, None]))
    store.put("empty", np.empty((0, 3), "f4"))
    store.put("masked", np.ma.array([1, 2], mask=[True, False]))
    assert store.get("objects").tolist() == [{"a": 1}, None]
    assert store.get("empty").shape == (0, 3)
    assert store.get("masked").tolist() == [None, 2]


def test_a_dtype_keeps_its_metadata(store):
    store.put("a", np.zeros(2, np.dtype("f8", metadata={"unit": "m"})))
    assert store.get("a").dtype.metadata == {"unit": "m"}


@pytest.mark.parametrize("nested", [False, True])
def test_a_copy_is_private_and_writable_even_if_a_view_was_put(store, nested):
    store.put("first", GRID)
    store.put("second", [store.get("first")] if nested else store.get("first"))
    copy = store.get("second", copy=True)
    array = copy[0] if nested else copy
    array += 1
    assert pins(store) == 0
    np.testing.assert_array_equal(np.squeeze(store.get("second")), GRID)


def test_frames_share_their_columns(store):
    frame = pd.DataFrame(
        {"x": np.arange(9000.0), "when": pd.date_range("2026", periods=9000), "word": "a"}
    )
    store.put("frame", frame)
    result = store.get("frame")
    pd.testing.assert_frame_equal(result, frame)
    assert in_shared_memory(result["x"].to_numpy().ctypes.data)
    assert in_shared_memory(result["when"].to_numpy().ctypes.data)

    copy = store.get("frame", copy=True)
    copy.loc[0, "x"] = -1
    assert store.get("frame").loc[0, "x"] == 0


def test_tables_share_their_buffers_and_a_slice_stores_only_its_rows(store):
    table = pa.table({"x": np.arange(100_000), "word": ["ab"] * 100_000})
    store.put("slice", table.slice(500, 100))
    store.put("nested", {"table": table})
    assert store.info("slice").size < 4096
    assert store.get("slice") == table.slice(500, 100)
    assert store.get("nested")["table"] == table
    for result, shared in [
        (store.get("slice"), True),
        (store.get("nested")["table"], True),
        (store.get("slice", copy=True), False),
    ]:
        assert in_shared_memory(result["x"].chunk(0).buffers()[1].address) == shared


def test_raw_bytes_and_arrow_ipc_pass_to_and_from_cpp(store):
    table = pa.table({"x": [1, 2, 3]})
    store.put("raw", b"\x00\xffbytes")
    store.put("table", table)
    assert command("get", "raw") == b"\x00\xffbytes"
    stream = command("get", "table")
    assert pa.ipc.open_stream(stream).read_all() == table

    command("put", "from-cpp", stdin=stream)
    assert store.get("from-cpp") == stream
    assert pa.ipc.open_stream(store.get_bytes("from-cpp")).read_all() == table


def test_a_plain_array_is_a_npy_file(store):
    store.put("grid", GRID)
    np.testing.assert_array_equal(np.load(io.BytesIO(command("get", "grid"))), GRID, strict=True)


def test_put_bytes_takes_any_buffer(store):
    store.put_bytes("strided", GRID[:, ::2])
    store.put_bytes("fortran", GRID.T)
    assert store.get("strided") == GRID[:, ::2].tobytes()
    assert store.get("fortran") == GRID.T.tobytes()
    with pytest.raises(TypeError):
        store.put_bytes("text", "text")


class FailsToLoad:
    def __reduce__(self):
        return int, ("not a number",)


def test_get_bytes_never_unpickles(store):
    store.put("value", FailsToLoad())
    assert b"not a number" in bytes(store.get_bytes("value"))
    assert store.get_bytes("value").readonly
    assert not store.get_bytes("value", copy=True).readonly
    with pytest.raises(ValueError, match="not a number"):
        store.get("value")


def test_an_unpicklable_value_leaves_nothing(store):
    with pytest.raises(TypeError, match="pickle"):
        store.put("lock", [GRID, threading.Lock()])
    assert "lock" not in store


@pytest.mark.parametrize("body", [b"", b"\xff" * 64, (1).to_bytes(8, "little") + b"\xff" * 99])
def test_a_block_that_belies_its_tag_is_an_error(store, body):
    for tag in (_codec.PICKLE, _codec.NPY):
        store._client.put("bad", (tag, False, [body]), (None, None, False, True, False, None))
        with pytest.raises(spillway.CorruptError, match="get_bytes"):
            store.get("bad")


def test_a_typed_cpp_value_is_read_only_as_bytes(store):
    store._client.put("typed", (12345, False, [b"abc"]), (None, None, False, False, False, None))
    with pytest.raises(TypeError, match="get_bytes"):
        store.get("typed")
    assert store.get_bytes("typed") == b"abc"


def test_the_pin_lasts_until_the_last_array_dies(store):
    store.put("array", np.arange(MIB // 8))
    gc.disable()
    try:
        tail = store.get("array")[-10:].reshape(2, 5)
        fill(store)
        assert store.info("array").in_memory
        assert pins(store) == 1
        assert tail[1, 4] == MIB // 8 - 1
        del tail
        assert pins(store) == 0
    finally:
        gc.enable()
    fill(store, "more")
    assert not store.info("array").in_memory
    np.testing.assert_array_equal(store.get("array"), np.arange(MIB // 8))


def test_a_view_outlives_its_block_and_its_store(spill_dir):
    with spillway.temporary_store("16m", spill_dir=spill_dir) as store:
        store.put("array", GRID)
        array = store.get("array")
        del store["array"]
        fill(store)
    np.testing.assert_array_equal(array, GRID)


def test_a_value_larger_than_the_pool_goes_through_the_disk(store):
    value = {"a": np.arange(3 * MIB), "b": np.arange(5.0)}
    store.put("large", value)
    assert not store.info("large").in_memory
    np.testing.assert_equal(store.get("large"), value)
    np.testing.assert_equal(store.get_or_compute("computed", lambda: value), value)


# As release 0.1.0 pickled a transposed array, and a tuple of a read-only array and a number.
RELEASED_BARE = (
    b"\x80\x05\x95;\x00\x00\x00\x00\x00\x00\x00\x8c\x0fspillway._codec\x94\x8c\rrebuild_a"
    b"rray\x94\x93\x94(\x97\x8c\x03|i1\x94K\x03K\x02\x86\x94\x8c\x01F\x94t\x94R\x94."
)
RELEASED_NESTED = (
    b"\x80\x05\x95>\x00\x00\x00\x00\x00\x00\x00\x8c\x0fspillway._codec\x94\x8c\rrebuild_a"
    b"rray\x94\x93\x94(\x97\x98\x8c\x03|i1\x94K\x03\x85\x94\x8c\x01C\x94t\x94R\x94K\x01\x86\x94."
)


def test_the_first_releases_pickles_still_read(store):
    options = (None, None, False, False, False, None)
    store._client.put("bare", (_codec.PICKLE, True, [RELEASED_BARE, bytes(range(6))]), options)
    store._client.put("nested", (_codec.PICKLE, True, [RELEASED_NESTED, bytes(range(3))]), options)
    bare, (array, number) = store.get("bare"), store.get("nested")
    assert (bare.tolist(), bare.flags.writeable) == ([[0, 3], [1, 4], [2, 5]], False)
    assert (array.tolist(), array.flags.writeable, number) == ([0, 1, 2], True, 1)


# As release 0.2.0 pickled what `info` returns.
RELEASED_INFO = (
    b"\x80\x05\x95\xa8\x00\x00\x00\x00\x00\x00\x00\x8c\x13spillway._raw_store\x94\x8c\tBlockInfo"
    b"\x94\x93\x94)\x81\x94}\x94(\x8c\x04name\x94\x8c\x01a\x94\x8c\x05group\x94N\x8c\x04size\x94K"
    b"\x03\x8c\x05level\x94\x8c\x0fMEMORY_AND_DISK\x94\x8c\tin_memory\x94\x88\x8c\x07on_disk\x94"
    b"\x89\x8c\x05owned\x94\x89\x8c\x04type\x94\x8c\x03raw\x94\x8c\x03age\x94G\x00\x00\x00\x00"
    b"\x00\x00\x00\x00\x8c\x03ttl\x94Nub."
)


def test_a_stored_block_info_reads_whichever_release_put_it(store):
    options = (None, None, False, False, False, None)
    store._client.put("old", (_codec.PICKLE, True, [RELEASED_INFO]), options)
    info = spillway.BlockInfo("a", None, 3, "MEMORY_AND_DISK", True, False, False)
    store.put("new", info)
    assert store.get("old") == store.get("new") == info
    assert b"spillway._" not in pickle.dumps(info)


def test_no_library_is_imported_for_a_value_that_does_not_need_it(store):
    script = """
import collections, sys, spillway
store = spillway.attach()
libraries = {"numpy", "pandas", "polars", "pyarrow", "torch"}
store["it"] = collections.OrderedDict(a=bytearray(100_000))
print(len(store["it"]), libraries & set(sys.modules))
import numpy
store["it"] = [numpy.ones(100_000)]
print(len(store["it"]), libraries & set(sys.modules))
"""
    assert python("-c", script) == "1 set()\n1 {'numpy'}\n"


def test_attaching_and_plain_values_import_little(store):
    script = """
import sys, spillway
store = spillway.attach()
store["it"] = {"count": 1}
slow = {"asyncio", "dataclasses", "json", "multiprocessing", "pickle", "subprocess"}
print(store["it"], slow & set(sys.modules), all(hasattr(spillway, n) for n in spillway.__all__))
"""
    assert python("-c", script) == "{'count': 1} set() True\n"


class Table(OrderedDict):
    """Named like Arrow's, so that a put has to ask pyarrow."""


@pytest.mark.parametrize("library", ["numpy", "pyarrow", "polars", "torch"])
def test_a_library_that_another_thread_is_still_importing_disturbs_no_other_value(
    store, monkeypatch, library
):
    value = Table(numbers=[1, 2])
    expected = fingerprint(value)
    monkeypatch.setitem(sys.modules, library, ModuleType(library))
    store.put("plain", value)
    assert store.get("plain") == value
    assert fingerprint(value) == expected
    assert not would_change(range(3))
