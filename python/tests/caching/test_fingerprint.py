"""The hash of a memoized function's arguments: equal for the same value, and only for it."""

import collections
import dataclasses
import datetime
import decimal
import enum
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from spillway._fingerprint import fingerprint


@dataclasses.dataclass
class Point:
    x: object


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


def looped(item):
    outer = [item]
    outer.append(outer)
    return outer


def plain_values():
    return [
        *(None, 0, False, 0.0, -0.0, 0j, "", b"", bytearray(), "0", "\udc80", 10**5000),
        *((), [], {}, set(), frozenset(), ((),), ([],), ("a", "b"), ("ab",), (("a",), "b")),
        *(
            {"a": 1, "b": 2},
            {"b": 2, "a": 1},
            {"a": 2, "b": 1},
            {"a", "b"},
            memoryview(b"ab"),
            looped(1),
            looped(2),
        ),
        *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
        *(collections.deque([1]), collections.deque([2]), range(2), range(3), slice(2)),
        *(Point(1), Point(2), Point, Colour.RED, Colour.BLUE, int, abs, len, np, np.sin, np.cos),
        *(lambda x: x + 1, lambda x: x + 2, "a".upper, "b".upper, re.compile("a"), re.compile("b")),
        *(Path("a"), Path("b"), decimal.Decimal(1), datetime.date(2020, 1, 1)),
        *(np.random.default_rng(1), np.random.default_rng(2)),
    ]


def arrays():
    six = np.arange(6)
    return [
        *(six, six[::-1], six.reshape(2, 3), six.reshape(3, 2).T, six.view("f8"), six.view(">i8")),
        *(six.view("M8[s]"), six.view("M8[D]"), six.astype(object), six.astype(str), six[0]),
        *(
            np.array(0),
            np.zeros((0, 2)),
            np.zeros((2, 0)),
            six.astype("T" if np.__version__ >= "2" else "S"),
        ),
        *(six.view([("a", "i8")]), six.view([("b", "i8")])),
        *(np.ma.array(six, mask=six > 2), np.ma.array(six, mask=six > 3)),
        *(np.eye(1, 100_000, 50_000), np.eye(1, 100_000, 50_001)),
    ]


def frames():
    columns = [[1, 2], [1, 3], [1.0, 2.0], ["1", "2"], ["1", None], [1, "2"], ["1", 2]]
    columns += [pd.array([1, 2], "Int64"), pd.array([1, None], "Int64")]
    columns += [pd.Categorical(["1", "2"], ordered=ordered) for ordered in (False, True)]
    columns += [pd.date_range("2020", periods=2, tz=zone) for zone in (None, "UTC")]
    columns += [pd.period_range(start, periods=2, freq="D") for start in ("2020", "2021")]
    noted = pd.DataFrame({"a": [1, 2]})
    noted.attrs["unit"] = "m"
    table = pa.table({"a": [1, 2, 3]})
    return [
        *(pd.DataFrame({"a": column}) for column in columns),
        *(noted, pd.DataFrame({"b": [1, 2]}), pd.DataFrame({"a": [1, 2]}, index=[1, 0])),
        *(pd.Series([1, 2]), pd.Series([1, 2], name="a"), pd.Index([1, 2]), pd.Index([2, 1])),
        *(table, table[1:], table[:2], table["a"], table["a"].chunk(0), table.to_batches()[0]),
    ]


def polars_values():
    pl = pytest.importorskip("polars")
    columns = [[1, 2], [1, None], ["a", "b" * 20], ["a", "c" * 20], [[1], [2]], [[1, 2], []]]
    kinds = [pl.Categorical, pl.Enum(["a", "b"]), pl.Enum(["b", "a"]), pl.String]
    return [
        *(pl.DataFrame({"a": column}) for column in columns),
        *(pl.Series("a", ["a", "b"], kind) for kind in kinds),
        *(pl.Series("a", [Point(x)], pl.Object) for x in (1, 2)),
        pl.DataFrame({"b": [1, 2]}),
    ]


def tensors():
    torch = pytest.importorskip("torch")
    six = torch.arange(6.0)
    torch.manual_seed(0)
    return [
        *(six, six + 1, six[::2], six[1], six[:0], six.reshape(2, 3), six.reshape(3, 2).T),
        *(six.bfloat16(), six.half(), six > 1, six * 1j, (six * 1j).conj(), six.to_sparse()),
        *(six.clone().requires_grad_(), torch.nn.Parameter(six), six[:1].expand(6)),
        *(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)),
    ]


@pytest.mark.parametrize("make", [plain_values, arrays, frames, polars_values, tensors])
def test_only_the_same_value_has_the_same_hash(make):
    first, again = make(), make()
    hashes = [fingerprint(value) for value in first]
    assert [fingerprint(value) for value in again] == hashes
    assert len(set(hashes)) == len(hashes)


@pytest.mark.parametrize("make", [arrays, frames, polars_values])
def test_a_value_has_the_same_hash_after_a_stay_in_the_store(store, make):
    for value in make():
        if "Object" not in str(getattr(value, "dtype", "")):
            store["value"] = value
            assert fingerprint(store["value"]) == fingerprint(value), value


def test_how_a_value_came_about_does_not_count():
    word, grid = "ab" * 9, np.arange(12).reshape(3, 4)
    grown = pd.DataFrame({"a": [1, 2]})
    grown["b"] = [3, 4]
    grown.describe()
    for one, other in [
        ([word, word], [word, "".join(["ab"] * 9)]),
        ([grid, grid], [grid, grid.copy()]),
        ({0, 8}, {8, 0}),
        (grid, np.asfortranarray(grid)),
        (grid[:, ::2], grid[:, ::2].copy()),
        (grown, pd.DataFrame([[1, 3], [2, 4]], columns=["a", "b"])),
        (pa.chunked_array([[1], [2]]), pa.chunked_array([[1, 2]])),
    ]:
        assert fingerprint(one) == fingerprint(other), one
