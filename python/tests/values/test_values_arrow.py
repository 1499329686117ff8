"""Arrow's containers and Polars, over types, slices and nesting."""

import datetime
import decimal
import random

import numpy as np
import polars as pl
import polars.testing
import pyarrow as pa
import pytest

import spillway
from arrow_support import HAS_VIEWS, assert_same, extended
from spillway import _codec
from support import KIB, in_shared_memory, python

ROWS = 20_000
NUMBERS = [None if row % 7 == 3 else row for row in range(ROWS)]
WORDS = [None if row % 5 == 2 else f"a word too long to be inline {row}" for row in range(ROWS)]


def listed(array):
    mask = pa.array(np.arange(ROWS) % 11 == 1)
    return pa.ListArray.from_arrays(pa.array(range(ROWS + 1), pa.int32()), array, mask=mask)


def list_viewed(array):
    return pa.ListViewArray.from_arrays(range(ROWS - 1, -1, -1), [1] * ROWS, array)


def dense_union(array):
    codes = pa.array(np.arange(ROWS) % 2, pa.int8())
    return pa.UnionArray.from_dense(codes, pa.array(range(ROWS), pa.int32()), [array, array])


LEAVES = [
    pa.array(NUMBERS),
    pa.array(NUMBERS, pa.timestamp("us", "UTC")),
    pa.array(NUMBERS).cast(pa.bool_()),
    pa.array(WORDS),
    pa.array(WORDS, pa.string_view() if HAS_VIEWS else pa.large_string()),
    pa.array(WORDS, pa.binary_view() if HAS_VIEWS else pa.large_binary()),
    pa.array([bytes(16)] * ROWS, pa.uuid() if hasattr(pa, "uuid") else pa.binary(16)),
    pa.array(np.arange(ROWS) % 3).dictionary_encode(),
]
PARENTS = [
    extended,
    listed,
    list_viewed if HAS_VIEWS else listed,
    dense_union,
    lambda array: pa.FixedSizeListArray.from_arrays(array, 1),
    lambda array: pa.StructArray.from_arrays([array, LEAVES[0]], "ab", mask=LEAVES[0].is_null()),
    lambda array: pa.MapArray.from_arrays(range(ROWS + 1), pa.array(range(ROWS)), array),
    lambda array: pa.UnionArray.from_sparse(pa.array(np.zeros(ROWS, "i1")), [array]),
]
CONTAINERS = [
    lambda array: array,
    lambda array: pa.chunked_array([array[:4], array[4:]]),
    lambda array: pa.record_batch([array], ["x"], metadata={"about": "it"}),
    lambda array: pa.table({"x": array}, metadata={"about": "it"}),
]


@pytest.mark.parametrize("seed", range(8))
def test_a_slice_of_any_type_comes_back_equal_and_small(store, seed):
    chance = random.Random(seed)
    for parent in [None, *PARENTS]:
        array = LEAVES[seed] if parent is None else parent(LEAVES[seed])
        if chance.random() < 0.5:
            array = chance.choice(PARENTS)(array)
        for contain in CONTAINERS:
            start = chance.choice([0, 8, ROWS - 20, chance.randrange(ROWS - 20)])
            value = contain(array.slice(start, chance.choice([0, 10, 20])))
            nested = chance.random() < 0.5
            store.put("it", {"a": value} if nested else value, replace=True)
            assert_same(store.get("it")["a"] if nested else store.get("it"), value)
            assert store.info("it").size < 16 * KIB, array.type


def test_runs_and_dictionaries_are_trimmed_too(store):
    runs = pa.RunEndEncodedArray.from_arrays(range(1, ROWS + 1), LEAVES[4])
    for array in (runs[50:60], pa.DictionaryArray.from_arrays([0, 1, 0], LEAVES[4][50:60])):
        for value in (array, pa.table({"x": array})):
            store.put("it", value, replace=True)
            assert_same(store.get("it"), value)
            assert store.info("it").size < 4 * KIB


@pytest.mark.parametrize("contain", CONTAINERS)
@pytest.mark.parametrize("nested", [False, True])
def test_every_container_is_shared(store, contain, nested):
    for array in (LEAVES[0], LEAVES[4], listed(extended(LEAVES[3]))):
        value = contain(array)
        store.put("it", [value] if nested else value, replace=True)
        before = pa.total_allocated_bytes()
        result = store.get("it")[0] if nested else store.get("it")
        assert pa.total_allocated_bytes() <= before
        assert result.equals(value)
        column = result["x"] if hasattr(result, "schema") else result
        buffers = getattr(column, "chunks", [column])[-1].buffers()
        assert all(in_shared_memory(buffer.address) for buffer in buffers if buffer)


def test_a_tensor_and_a_buffer_are_shared(store):
    tensor = pa.Tensor.from_numpy(np.arange(20_000.0).reshape(100, 200), ["row", "column"])
    store.put("it", [tensor, pa.py_buffer(b"bytes")])
    result, buffer = store.get("it")
    assert (result, result.dim_names, buffer) == (tensor, ["row", "column"], b"bytes")
    assert in_shared_memory(result.to_numpy().ctypes.data)
    assert in_shared_memory(buffer.address)


def test_chunks_store_their_common_dictionary_once(store):
    encoded = pa.DictionaryArray.from_arrays(np.arange(ROWS) // 2, LEAVES[3][: ROWS // 2])
    value = pa.chunked_array([encoded[start : start + 1000] for start in range(0, ROWS, 1000)])
    for contained in (value, pa.table({"x": value})):
        store.put("it", contained, replace=True)
        assert store.info("it").size < 1.1 * encoded.nbytes


def test_categories_outlast_their_rows(store):
    full, other = (pa.array(words).dictionary_encode() for words in (["a", "b"], ["c"]))
    nothing = pa.ListArray.from_arrays([0, 0], full)
    for chunks in ([full[:0]], [other[:0], full], [nothing]):
        store.put("it", pa.table({"x": pa.chunked_array(chunks)}), replace=True)
        for result, chunk in zip(store.get("it")["x"].chunks, chunks, strict=True):
            words = [getattr(one, "values", one).dictionary for one in (result, chunk)]
            assert words[0] == words[1]


def test_a_table_keeps_its_tag_whatever_its_length(store):
    for table in (pa.table({"x": pa.nulls(2**31 + 1)}), pa.table({"x": LEAVES[4][:3]})):
        store.put("it", table, replace=True)
        assert store._client.get("it", 0, False)[0] == _codec.ARROW_IPC
        assert (store.get("it").schema, store.get("it").num_rows) == (table.schema, table.num_rows)


def test_batches_and_empty_tables_need_no_pickle_and_keep_their_kind(store):
    batch = pa.record_batch([LEAVES[4], LEAVES[7]], ["word", "kind"], metadata={"a": "b"})
    table = pa.Table.from_batches([batch[:0], batch[5:9]])
    with spillway.attach(store.name, allow_pickle=False) as strict:
        for value in (batch, batch[7:9], batch[:0], batch.select([]), table, table[:0]):
            store.put("it", value, replace=True)
            result = strict.get("it")
            assert (type(result), result.num_rows) == (type(value), value.num_rows)
            assert result.equals(value, check_metadata=True)
            assert store.info("it").type == "arrow"


def test_a_block_that_is_tagged_as_a_batch_must_hold_one(store):
    table = pa.concat_tables([pa.table({"x": [1]})] * 2)
    _, framed, pieces = _codec.encode(table)
    options = (None, None, False, False, False, None)
    store._client.put("it", (_codec.ARROW_IPC_BATCH, framed, pieces), options)
    with pytest.raises(spillway.WrongTypeError, match="holds 2"):
        store.get("it")


def polars_frame():
    number, word = pl.col("number"), pl.col("word")
    kind = (number % 3).cast(pl.String)
    return pl.DataFrame({"number": NUMBERS, "word": WORDS}).with_columns(
        pl.int_range(ROWS).sort(descending=True).alias("rank"),
        small=(number % 100).cast(pl.UInt8),
        flag=number > 5,
        money=pl.lit(decimal.Decimal("1.25")) * number,
        when=number.cast(pl.Datetime("ms", "Europe/Paris")),
        day=pl.lit(datetime.date(2026, 1, 1)),
        time=number.cast(pl.Time),
        category=kind.cast(pl.Categorical),
        enum=kind.cast(pl.Enum(["2", "1", "0", "unused"])),
        data=word.cast(pl.Binary),
        words=pl.concat_list(word, word),
        pair=pl.concat_list(number, number).list.to_array(2),
        record=pl.struct(number, word),
        nothing=None,
    )


def address_of(series):
    return series.to_arrow(compat_level=pl.CompatLevel.newest()).buffers()[-1].address


@pytest.mark.parametrize("unlike_arrow", [False, True])
def test_polars_is_shared_and_may_be_changed(store, unlike_arrow):
    frame = polars_frame()
    if unlike_arrow:
        frame = frame.with_columns(**{"": 1, "a\0b": 2}, wide=pl.col("number").cast(pl.Int128))
    store.put("frame", frame)
    store.put("nested", {"series": frame["word"].alias("")})
    result, series = store.get("frame"), store.get("nested")["series"]
    pl.testing.assert_frame_equal(result, frame)
    pl.testing.assert_series_equal(series, frame["word"].alias(""))
    assert result.flags["rank"]["SORTED_DESC"]
    for column in (series, *result[["number", "word", "when", "words", "pair", "record"]]):
        if HAS_VIEWS or column.name in ("number", "when", "pair"):  # Else strings are converted.
            assert in_shared_memory(address_of(column)), column.name
    result[0, "number"] = -1
    result.extend(frame)
    pl.testing.assert_frame_equal(store.get("frame"), frame)


def test_part_of_a_polars_frame_comes_back_equal_and_small(store):
    frame = polars_frame()
    parts = [frame[:0], frame[503:513], frame[::2000], pl.concat([frame[:3], frame[-3:]])]
    for part in [*parts, frame.select(), frame.drop(frame.columns)]:
        store.put("it", [part, *part], replace=True)
        result, *columns = store.get("it")
        pl.testing.assert_frame_equal(result, part)
        for column, original in zip(columns, part, strict=True):
            pl.testing.assert_series_equal(column, original)
        assert store.info("it").size < 48 * KIB


def test_polars_needs_no_arrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars, spillway
with spillway.temporary_store("4m") as store:
    store.put("it", polars.DataFrame({"x": [1, 2]}))
    print(store.get("it")["x"].sum())
"""
    assert python("-c", script) == "3\n"
