"""The same work on stock workers and on ours, with results above the size that is shared."""

import dataclasses
import io
import tempfile
import threading
import weakref
from pathlib import Path

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.linear_model import SGDClassifier

import dask_support
import spillway
from dask_support import cluster_of, on
from support import TIMEOUT

pytestmark = pytest.mark.usefixtures("loopback_only")
ROWS = 12_000


def kept(collection):
    """Its parts become results of their own, rather than fuse with what follows."""
    return collection.persist()


def arrays():
    x = kept(da.random.default_rng(1).integers(0, 99, (300, 300), chunks=150))
    dates, masked = kept(x.astype("M8[s]")), kept(da.ma.masked_greater(x, 50))
    changed = x.copy()
    changed[::2, 5] = -1
    return [
        *(x @ x.T, x.cumsum(axis=0), x[::-1, ::3].rechunk((300, 50)), x.reshape(-1).topk(5)),
        *(kept(x.T).argmax(axis=0), x[x > 90], x[[7, 200, 3]], da.unique(x), changed),
        *(da.pad(x, 2, mode="reflect"), x.map_overlap(np.negative, depth=3, boundary=0)),
        kept(da.broadcast_to(x, (3, 300, 300))).sum(axis=0),
        kept(da.lib.stride_tricks.sliding_window_view(x, 5, axis=0)).max(axis=-1),
        da.linalg.svd(kept(x.rechunk((150, 300)).astype(float)[:, :60]))[1].round(3),
        *(kept(x.astype(">i4")) + 1, dates.max(axis=1), da.ma.filled(masked.sum(axis=0))),
        da.fft.fft(kept(x.rechunk((150, 300)))).real.round(3),
        da.histogram(x, bins=9, range=(0, 99))[0],
    ]


def frames():
    def part(seed):
        numbers = np.random.default_rng(seed).integers(0, 50, ROWS)
        index = pd.date_range(f"{2020 + seed}", periods=ROWS, freq="min")
        frame = pd.DataFrame({"k": numbers, "v": np.where(numbers % 5, numbers, np.nan)}, index)
        return frame.assign(n=frame["v"].astype("Int64"), word=frame["k"].astype(str))

    def fill(frame):
        frame = frame.copy(deep=False)
        frame.fillna({"v": 0}, inplace=True)
        return frame

    frame = kept(
        dd.from_map(part, range(3), divisions=tuple(pd.date_range("2020", "2023", freq="YS")))
    )
    other = kept(dd.from_pandas(pd.DataFrame({"k": range(ROWS), "more": 2}), npartitions=2))
    shuffled = [frame.shuffle("k", shuffle_method=how) for how in ("p2p", "tasks")]
    return [
        *(frame["n"].cumsum(), frame.map_partitions(fill), frame["v"].rolling(3).max()),
        *(one.groupby("word")["v"].sum().to_frame().sort_values("word") for one in shuffled),
        frame.merge(other, on="k")["more"].sum(),
        kept(frame.categorize("word"))["word"].str.len(),
        frame.set_index("k")["v"].sum(),
        *(frame["v"].resample("D").max(), frame.repartition(npartitions=1), frame["k"].nunique()),
    ]


def bags():
    bag = kept(db.range(3 * ROWS, npartitions=3).map(lambda n: {"n": n, "word": str(n % 9)}))
    words = kept(bag.pluck("word"))
    groups = bag.groupby(lambda row: row["word"], shuffle="tasks")
    return [
        *(words.frequencies(sort=True).pluck(1), bag.pluck("n").topk(3), words.distinct().count()),
        groups.map(lambda group: len(group[1])).sum(),
        bag.foldby("word", lambda total, row: total + row["n"], 0, int.__add__, 0).pluck(1).max(),
        bag.to_dataframe()["n"].sum(),
    ]


def delayed():
    @dask.delayed
    def square():
        matrix = scipy.sparse.random_array((4000, 4000), density=1e-3, format="csr", rng=1)
        return matrix @ matrix

    @dask.delayed
    def fill(series):
        series.fillna(0, inplace=True)
        return series.cumsum()

    features, labels = np.random.default_rng(1).random((4, ROWS)), [0, 1, 0, 1]
    model = dask.delayed(SGDClassifier)(random_state=0, max_iter=5, tol=None).fit(features, labels)
    table = dask.delayed(pa.table)({"x": np.arange(ROWS)})
    return [
        kept(square()).sum(),
        fill(kept(dask.delayed(pd.Series)([None, *range(ROWS)], dtype="Int64"))),
        kept(kept(model).partial_fit(features, labels[::-1])).coef_,
        kept(kept(table).slice(5).to_batches())[0]["x"].to_numpy(),
        kept(dask.delayed(pl.DataFrame)(table))["x"].sum(),
        kept(dask.delayed(bytes)(8 * ROWS)).count(0),
    ]


def awkward_results():
    """By name: how to make one around an array, what a task asks of it, and if it is shared."""

    class Labelled(np.ndarray):
        pass

    class Forgetful:
        def __getstate__(self):
            return {"array": self.array}

    class Scratch:
        def __del__(self):
            self.path.rmdir()

    @dataclasses.dataclass(frozen=True, slots=True)
    class Record:
        array: object

    def having(value, **attributes):
        for name, attribute in attributes.items():
            setattr(value, name, attribute)
        return value

    def finalized(value):
        """Returns a directory that lasts as long as it does."""
        path = Path(tempfile.mkdtemp())
        weakref.finalize(value, path.rmdir)
        return path

    def scratch_exists(value):
        return Path(value[1].name).exists()

    def future_beside(array):
        with distributed.worker_client() as client:
            return array, client.submit(sum, [1, 2], pure=False, workers=["b"])

    return {
        "subclass": (
            lambda a: having(a.view(Labelled), unit=lambda: "m"),
            lambda v: v.unit(),
            True,
        ),
        "masked": (lambda a: np.ma.array(a, hard_mask=True), lambda v: v.hardmask, True),
        "record": (Record, lambda v: v.array.sum(), True),
        "transposed": (lambda a: a.reshape(10, 20, -1).swapaxes(0, 1), lambda v: v.strides, True),
        "polars": (lambda a: pl.DataFrame({"x": a}), lambda v: v["x"].sum(), True),
        "frame": (lambda a: pd.DataFrame({"x": a, "word": "w"}), lambda v: v["x"].sum(), True),
        "sparse": (scipy.sparse.csr_array, lambda v: v.sum(), True),
        "locked": (
            lambda a: having(a.view(Labelled), lock=threading.Lock()),
            lambda v: v.lock.locked(),
            False,
        ),
        "forgetful": (lambda a: having(Forgetful(), array=a, more=1), lambda v: v.more, False),
        "annotated": (lambda a: having(pd.DataFrame(a), unit="m"), lambda v: v.unit, False),
        "finalized": (
            lambda a: having(Scratch(), array=a, path=Path(tempfile.mkdtemp())),
            lambda v: v.path.exists(),
            False,
        ),
        "directory": (lambda a: (a, tempfile.TemporaryDirectory()), scratch_exists, False),
        "small": (lambda a: (a[:3], tempfile.TemporaryDirectory()), scratch_exists, False),
        "kept alive": (
            lambda a: having(pd.DataFrame(a), _scratch=[tempfile.TemporaryDirectory()]),
            lambda v: Path(v._scratch[0].name).exists(),
            False,
        ),
        "watched base": (lambda a: (a[1:], finalized(a)), lambda v: v[1].exists(), False),
        "sentinel": (
            lambda a: (a, dask_support.UNSET),
            lambda v: v[1] is dask_support.UNSET,
            False,
        ),
        "memoryview": (lambda a: [memoryview(a)], lambda v: v[0].format, False),
        "file": (lambda a: io.BytesIO(a), lambda v: len(v.getvalue()), False),
        "generator": (lambda a: (number for number in a), sum, False),
        "broadcast": (lambda a: [np.broadcast_to(a, (10**7, ROWS))], lambda v: v[0].strides, False),
        "future": (future_beside, lambda v: v[1].result(TIMEOUT), False),
    }


def ask_next_task(client, name):
    make, ask, _ = awkward_results()[name]
    result = on(client, "a", lambda: make(np.ones(ROWS)))
    return on(client, "a", ask, result).result(TIMEOUT)


def use_actor(client):
    class Total:
        def __init__(self, first):
            self.total = first

        def add(self, array):
            self.total += array
            return self.total.sum()

    first, second = (on(client, "a", np.ones, ROWS) for _ in range(2))
    future = client.submit(Total, first, actor=True, workers=["b"])
    direct = future.result(TIMEOUT).add(np.ones(ROWS)).result(TIMEOUT)
    task = on(client, "a", lambda actor, array: actor.add(array).result(TIMEOUT), future, second)
    return direct, task.result(TIMEOUT)


def compute(work):
    return [collection.compute() for collection in work()]


COLLECTIONS = [arrays, frames, bags, delayed]


def prepare_workers(client):
    client.wait_for_workers(2, timeout=TIMEOUT)
    # scikit-learn fails if it finds one of these half imported by the worker's other thread.
    client.run(exec, "import pandas, polars, pyarrow", {})


@pytest.fixture(scope="module")
def stock(loopback_only, spill_dir):
    """All the outcomes on stock workers. With two clusters at once, Dask would mix them up."""
    with cluster_of({"a": {}, "b": {}}, spill_dir, distributed.Nanny) as client:
        prepare_workers(client)
        outcomes = {work: compute(work) for work in COLLECTIONS}
        outcomes |= {name: ask_next_task(client, name) for name in awkward_results()}
        return outcomes | {use_actor: use_actor(client)}


@pytest.fixture(scope="module")
def ours(stock, spill_dir):
    """A client, and a way to count the results that have been shared."""
    with (
        spillway.temporary_store("32m", spill_dir=spill_dir) as store,
        cluster_of({"a": {}, "b": {}}, spill_dir) as client,
    ):
        prepare_workers(client)
        yield client, lambda: store.status()["counters"]["puts"]


@pytest.mark.parametrize("work", COLLECTIONS)
def test_collections_give_stock_results(stock, ours, work):
    _, shared = ours
    before = shared()
    for result, expected in zip(compute(work), stock[work], strict=True):
        assert type(result) is type(expected)
        if isinstance(expected, pd.DataFrame | pd.Series):
            pd.testing.assert_frame_equal(pd.DataFrame(result), pd.DataFrame(expected))
        else:
            np.testing.assert_array_equal(result, expected, strict=True)
    assert shared() > before + 3


@pytest.mark.parametrize("name", awkward_results())
def test_the_next_task_cannot_tell_a_result_from_what_was_returned(stock, ours, name):
    client, shared = ours
    before = shared()
    assert ask_next_task(client, name) == stock[name]
    assert (shared() > before) == awkward_results()[name][2]


def test_an_actor_may_change_the_shared_result_that_it_keeps(stock, ours):
    client, shared = ours
    before = shared()
    assert use_actor(client) == stock[use_actor] == (2 * ROWS, 3 * ROWS)
    assert shared() == before + 2
