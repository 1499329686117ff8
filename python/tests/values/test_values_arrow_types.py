"""Whatever a put accepts comes back, over random nests of Arrow's types."""

import contextlib
import ctypes
import pickle
import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from arrow_support import HAS_VIEWS, assert_same, random_array

SEEDS = range(5)


def arrays(seed, count):
    chance = random.Random(seed)
    made = 0
    for _ in range(count):
        try:
            array = random_array(chance, chance.choice([0, 1, 10, 70]), chance.randrange(4))
            array.validate()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue  # An older pyarrow lacks some nests.
        made += 1
        yield array
    assert made > 0.9 * count


def chunked(array):
    return pa.chunked_array([array[:4], array[4:]])


def round_trips(store, value):
    store.put("it", value, replace=True)
    yield store.get("it")
    store.put("it", {"a": [value]}, replace=True)
    yield store.get("it")["a"][0]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_container_of_any_type_comes_back(store, seed):
    for array in arrays(seed, 400):
        batch = pa.record_batch([array], ["x"], metadata={"about": "it"})
        table = pa.table({"x": chunked(array), "y": array})
        for value in (array, chunked(array), batch, table):
            for result in round_trips(store, value):
                assert_same(result, value)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_type_comes_back_from_pandas(store, seed):
    for array in arrays(seed, 200):
        frame = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(chunked(array))})
        for result in round_trips(store, frame):
            assert_same(result["x"].array.__arrow_array__(), chunked(array))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.filterwarnings("ignore:Extension type")
def test_any_type_that_polars_takes_comes_back(store, seed):
    chance = random.Random(seed)
    compared = 0
    for array in arrays(seed, 300):
        try:
            frame = pl.from_arrow(pa.table({"x": chunked(array)}), rechunk=chance.random() < 0.5)
            frame = chance.choice([frame, frame[1:], frame[2:5], frame[::2]])
            rows = frame.rows()
        except (Exception, pl.exceptions.PanicException):
            continue
        compared += 1
        for result in round_trips(store, frame):
            assert (result.schema, result.rows()) == (frame.schema, rows)
    assert compared > 75


def test_a_scalar_comes_back_or_is_refused(store):
    scalars = [array[0] for array in arrays(0, 400) if len(array)]
    stored = 0
    for scalar in scalars:
        with contextlib.suppress(pickle.PicklingError):
            store.put("it", scalar, replace=True)
            stored += 1
            assert store.get("it").equals(scalar), scalar.type
    assert stored > 0.7 * len(scalars)


@pytest.mark.parametrize("storage", [pa.int8(), pa.list_(pa.int8(), 2)])
def test_metadata_that_names_an_extension_stays_metadata(store, storage):
    names = {
        "ARROW:extension:name": "arrow.fixed_shape_tensor",
        "ARROW:extension:metadata": '{"shape": [2]}',
    }
    table = pa.table([pa.nulls(3, storage)], pa.schema([pa.field("x", storage, metadata=names)]))
    for result in round_trips(store, table):
        assert_same(result, table)


def test_rows_without_columns_keep_their_number(store):
    batch = pa.record_batch([pa.nulls(7)], ["x"], metadata={"about": "it"})
    for value in (batch.select([]), pa.Table.from_batches([batch]).select([])):
        for result in round_trips(store, value):
            assert_same(result, value)


def test_a_type_that_python_cannot_name_comes_back(store):
    schema, months = (ctypes.c_char_p * 9)(), b"tiM"  # An ArrowSchema starts with its format.
    pa.int32()._export_to_c(ctypes.addressof(schema))
    schema[0] = months
    kind = pa.DataType._import_from_c(ctypes.addressof(schema))
    table = pa.table({"x": pa.nulls(3, pa.list_(kind))})
    for result in round_trips(store, table):
        assert_same(result, table)


@pytest.mark.skipif(not HAS_VIEWS, reason="needs pyarrow 16")
def test_a_slice_of_short_strings_can_be_exported(store):
    words = pa.array(["a", "bc", *["a word too long to be inline"] * 100], pa.string_view())
    store.put("it", words[:2])
    assert pl.from_arrow(store.get("it")).to_list() == ["a", "bc"]
