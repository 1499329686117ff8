"""NumPy arrays over dtypes, strides, slices and nesting, and libraries built on them."""

import collections
import pickle
import random
import threading
import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.linear_model import SGDClassifier

from spillway import _codec
from support import KIB, in_shared_memory

DTYPES = [
    *("?", "i1", "u2", ">i4", "q", "f2", ">f8", "g", "c8", ">c16", "M8[ns]", ">m8[s]"),
    *("S3", ">U2", "V5", [("a", "i1"), ("b", ">f8", (2,))]),
    np.dtype([("a", "i1"), ("b", "f8")], align=True),
    np.dtype("f4", metadata={"unit": "m"}),
]
NESTS = [
    (lambda value: value, lambda nest: nest),
    (lambda value: (value,), lambda nest: nest[0]),
    (lambda value: (value, "R"), lambda nest: nest[0]),
    (lambda value: {"a": [1, value]}, lambda nest: nest["a"][1]),
    (lambda value: types.SimpleNamespace(it=value), lambda nest: nest.it),
    (lambda value: collections.deque([np.ones(3), value]), lambda nest: nest[1]),
]


def described(dtype):
    return dtype.str, dict(dtype.metadata or {})


def random_array(chance, dtype):
    shape = chance.choice([(), (0, 3), (7,), (40_000,), (5, 4), (300, 200), (30, 40, 50)])
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 97
    array = (
        np.array(numbers, "S5").view(dtype) if dtype == "V5" else np.array(numbers).astype(dtype)
    )
    if not shape:
        return array
    if chance.random() < 0.6:
        steps = (chance.choice([1, 1, -1, 2, -3]) for _ in shape)
        array = array[tuple(slice(chance.choice([None, 1]), None, step) for step in steps)]
    if chance.random() < 0.5:
        array = array.transpose(chance.sample(range(len(shape)), len(shape)))
    if chance.random() < 0.2:
        array.flags.writeable = False
    return array


@pytest.mark.parametrize("seed", range(len(DTYPES)))
def test_any_array_comes_back_equal_small_and_safe_to_write(store, seed):
    chance = random.Random(seed)
    for _ in range(30):
        array = random_array(chance, DTYPES[seed])
        wrap, unwrap = chance.choice(NESTS)
        store.put("it", value := wrap(array), replace=True)
        assert store.info("it").size < array.nbytes + KIB
        for options in ({}, {"writable": True}, {"copy": True}, {}):
            result = unwrap(store.get("it", **options))
            np.testing.assert_array_equal(result, array, strict=True)
            assert described(result.dtype) == described(array.dtype)
            assert result.flags.aligned
            assert result.strides == array.copy("K").strides or 1 in array.shape or not array.size
            assert result.flags.writeable == bool(options or value is not array)
            if array.nbytes >= 64 * KIB:
                assert in_shared_memory(result.ctypes.data) == ("copy" not in options)
            if result.flags.writeable:
                result[...] = np.zeros((), array.dtype)


class Labelled(np.ndarray):
    def __array_finalize__(self, source):
        self.label = getattr(source, "label", None)


class Slotted(np.ndarray):
    __slots__ = ("label", "unset")


class OwnPickle(np.ndarray):
    def __reduce__(self):
        return str, ("its own way",)


@pytest.mark.parametrize("kind", [Labelled, Slotted, np.matrix])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_subclass_is_shared_with_its_attributes(store, kind):
    array = np.arange(40_000.0).reshape(200, 200).view(kind)[::2]
    array.label = ["metres", array]
    store.put("it", array)
    result = store.get("it")
    assert type(result) is kind
    assert (result.label[0], result.label[1] is result) == ("metres", True)
    assert in_shared_memory(result.ctypes.data)
    result += 1
    np.testing.assert_array_equal(store.get("it"), array)


def test_whatever_pickle_makes_of_a_subclass_still_works(store, tmp_path):
    locked = np.ones(3).view(Labelled)
    locked.label, locked.lock = "kept", threading.Lock()
    mapped = np.memmap(tmp_path / "file", "i4", "w+", shape=5)
    store.put("it", [locked, mapped, np.ones(3).view(OwnPickle), np.ma.masked])
    locked, mapped, own, masked = store.get("it")
    assert vars(locked) == {"label": "kept"}
    assert (type(mapped), (mapped[1:] + 1).tolist()) == (np.memmap, [1] * 4)
    assert (own, masked is np.ma.masked) == ("its own way", True)


@pytest.mark.parametrize("mask", [np.ma.nomask, np.arange(20_000) % 3 == 0])
def test_a_masked_array_is_shared_whole(store, mask):
    array = np.ma.array(np.arange(20_000.0), mask=mask, fill_value=-7, hard_mask=True)
    store.put("it", array)
    result = store.get("it")
    assert (result.fill_value, result.hardmask) == (-7, True)
    assert (result.mask is np.ma.nomask) == (mask is np.ma.nomask)
    assert in_shared_memory(result.ctypes.data)
    result[1] = np.ma.masked
    assert store.get("it").tolist() == array.tolist()


def test_other_arrays_are_as_with_pickle(store):
    strings = np.array(["a", "bc"], "T" if np.__version__ >= "2" else object)
    repeated = np.broadcast_to(strings, (3, 2))
    records = np.array([(1, "a")], [("n", "i2"), ("o", "O")])
    for array in (strings, repeated, records, np.zeros(3, "V0")):
        store.put("it", array, replace=True)
        np.testing.assert_array_equal(
            store.get("it"), pickle.loads(pickle.dumps(array)), strict=True
        )


@pytest.mark.parametrize("size", [100, 20_000])
def test_libraries_may_write_to_their_own_buffers(store, size):
    generator = np.random.default_rng(1)
    square = scipy.sparse.random(size, size, 4 / size, "csr", random_state=generator)
    features, labels = generator.random((20, size)), np.arange(20) % 2

    def fill(frame):
        frame.fillna(0, inplace=True)
        frame.loc[1, "x"] = 5
        return frame["x"].sum()

    uses = [
        (square @ square, lambda matrix: matrix.sum()),
        (pd.Series([None, *range(size)], dtype="Int64"), lambda series: series.cumsum().iloc[-1]),
        (pd.DataFrame({"x": [np.nan, *range(size)]}), fill),
        (
            SGDClassifier(random_state=0, max_iter=5, tol=None).fit(features, labels),
            lambda model: model.partial_fit(features, 1 - labels).coef_.sum(),
        ),
    ]
    for value, use in uses:
        store.put("it", value, replace=True)
        before = bytes(store.get_bytes("it"))
        assert use(store.get("it")) == use(value)
        assert store.get_bytes("it") == before


def test_a_few_rows_of_a_frame_do_not_bring_the_rest(store):
    rows = np.arange(100_000)
    frame = pd.DataFrame({"n": rows, "x": rows / 2, "word": rows.astype(str)})
    frame = frame.assign(
        nullable=frame["n"].astype("Int64"),
        arrow=frame["n"].astype("int64[pyarrow]"),
        when=pd.to_datetime(rows, utc=True),
        kind=pd.Categorical(rows % 3),
    )
    frame.attrs["source"] = "here"
    for part in (frame.iloc[500:510], frame.iloc[::10_000], frame.iloc[:0]):
        store.put("it", part, replace=True)
        assert store.info("it").size < 8 * KIB
        pd.testing.assert_frame_equal(store.get("it"), part)
        assert store.get("it").attrs == frame.attrs


def repeating(chance, array):
    """Windows and broadcasts of it, sliced and transposed."""
    windows = [chance.randint(1, min(length, 9)) for length in array.shape]
    array = np.lib.stride_tricks.sliding_window_view(array, windows)
    if chance.random() < 0.5:
        array = np.broadcast_to(array, (7, *array.shape))
    array = array[tuple(slice(None, None, chance.choice([1, 1, -1, 2, -3])) for _ in array.shape)]
    return array.transpose(chance.sample(range(array.ndim), array.ndim))


@pytest.mark.parametrize("seed", range(len(DTYPES)))
def test_an_array_that_repeats_its_memory_takes_its_own_size(store, seed):
    chance = random.Random(seed)
    for _ in range(15):
        source = random_array(chance, DTYPES[seed])
        if source.ndim not in (1, 2) or not source.size:
            continue
        source = source[:2000] if source.ndim == 1 else source[:40, :30]
        array = repeating(chance, source)
        wrap, unwrap = chance.choice(NESTS)
        store.put("it", wrap(array), replace=True)
        assert store.info("it").size < min(source.nbytes, array.nbytes) + KIB
        for options in ({}, {"writable": True}, {"copy": True}):
            result = unwrap(store.get("it", **options))
            np.testing.assert_array_equal(result, array, strict=True)
            assert described(result.dtype) == described(array.dtype)


ROW = np.arange(10_000.0)
REPEATING = {
    "broadcast": np.broadcast_to(ROW, (50, 10_000)),
    "windows": np.lib.stride_tricks.sliding_window_view(ROW, 50),
    "pair": np.broadcast_arrays(ROW, np.zeros((50, 1)))[0],
    "subclass": np.broadcast_to(ROW, (50, 10_000)).view(Labelled),
    "objects": np.broadcast_to(ROW.astype(object), (50, 10_000)),
}


@pytest.mark.parametrize("name", REPEATING)
@pytest.mark.filterwarnings("error")
def test_a_write_never_changes_the_repeats_of_an_element(store, name):
    array = REPEATING[name]
    store.put("it", {"x": array})
    assert store.info("it").size < 1.2 * ROW.nbytes
    shared = store.get("it")["x"]
    assert (type(shared), shared.strides) == (type(array), array.strides)
    assert name == "objects" or in_shared_memory(shared.ctypes.data)
    with pytest.raises(ValueError, match="read-only"):
        shared[1, 1] = -1
    for option in ("writable", "copy"):
        own = store.get("it", **{option: True})["x"]
        own[1, 1] = -1
        assert np.count_nonzero(own != array) == 1

    tag, block = store._client.get("it", 0, False)
    kept = _codec.decode("it", tag, block, False, writable=True, keep_repeats=True)["x"]
    assert kept.strides == array.strides


def test_a_frame_over_a_broadcast_takes_its_own_size(store):
    frame = pd.DataFrame(REPEATING["broadcast"], copy=False)
    store.put("it", frame)
    assert store.info("it").size < 1.2 * ROW.nbytes
    assert store.get("it").equals(frame)


def test_a_broadcast_larger_than_any_memory_comes_back(store):
    store.put("it", np.broadcast_to(ROW, (10**12, 10_000)))
    assert store.get("it")[10**12 - 1].tolist() == ROW.tolist()
