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
            assert (result.dtype.str, result.dtype.metadata) == (
                array.dtype.str,
                array.dtype.metadata,
            )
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
    strings = np.array(["a", "bc"], np.dtypes.StringDType())
    for array in (strings, np.array([(1, "a")], [("n", "i2"), ("o", "O")]), np.zeros(3, "V0")):
        store.put("it", array, replace=True)
        np.testing.assert_array_equal(
            store.get("it"), pickle.loads(pickle.dumps(array)), strict=True
        )


@pytest.mark.parametrize("size", [100, 20_000])
def test_libraries_may_write_to_their_own_buffers(store, size):
    generator = np.random.default_rng(1)
    square = scipy.sparse.random_array((size, size), density=4 / size, format="csr", rng=generator)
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
