"""What a call changes: its counts and caches cause no miss, and a used-up argument no hit."""

import functools
import logging
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from support import computations, module_from, python

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


# What a function does to count its calls, and how that count is read.
COUNTS = {
    "number": ("n = 0", "global n; n += 1", "n"),
    "number that is read": ("n = 0", "global n; n += 1; str(n)", "n"),
    "list": ("n = []", "n.append(x)", "len(n)"),
    "list that is read": ("n = []", "n.append(len(n))", "len(n)"),
    "dict": ("n = {}", "n[x] = n.get(x, 0) + 1", "sum(n.values())"),
    "counter": ("import collections; n = collections.Counter()", "n[x] += 1", "n.total()"),
    "attribute": ("import types; n = types.SimpleNamespace(k=0)", "n.k += 1", "n.k"),
    "class's": ("class n: k = 0", "n.k += 1", "n.k"),
    "class's special": ("class n: __k__ = []", "n.__k__.append(x)", "len(n.__k__)"),
    "in an expression": ("n = []", "_ = n.append(x)", "len(n)"),
    "helper's": ("n = []\ndef note(log): log.append(1)", "note(n)", "len(n)"),
    "method's": ("class C:\n  k = 0\n  def note(s): s.k += 1\nn = C()", "n.note()", "n.k"),
    "iterator": ("import itertools; n = itertools.count()", "next(n)", "next(n)"),
    "shared": ("import multiprocessing as m; n = m.Value('i')", "n.value += 1", "n.value"),
}


@pytest.mark.parametrize("case", COUNTS)
def test_a_count_of_its_calls_causes_no_miss(store, case):
    start, step, count = COUNTS[case]
    module = module_from(f"{start}\ndef f(x):\n  {step}\n  return x if x < 2 else f(x-1) + f(x-2)")
    module.f = store.memoize(module.f)
    assert [module.f(x) for x in (20, 3, 20, 21)] == [6765, 2, 6765, 10946]
    assert eval(count, vars(module)) == 22


def test_threads_compute_once_though_each_call_is_counted(store):
    calls, lock, logger = [], threading.Lock(), logging.getLogger(__name__)

    @store.memoize
    def slow(x):
        with lock:
            calls.append(x)
            logger.debug("call %d", len(calls))
        time.sleep(0.05)
        return x

    threads = [threading.Thread(target=slow, args=[1]) for _ in range(6)]
    for thread in threads:
        thread.start()
        time.sleep(0.005)
    for thread in threads:
        thread.join()
    assert calls == [1]


def test_many_threads_compute_once_beside_a_count_that_they_share(store):
    state, lock = {"calls": 0, "factor": 2}, threading.Lock()

    @store.memoize
    def scale(x):
        with lock:
            state["calls"] += 1
        time.sleep(0.001)
        return x * state["factor"]

    numbers = [*range(100)] * 5
    with ThreadPoolExecutor(12) as pool:
        assert [*pool.map(scale, numbers)] == [2 * x for x in numbers]
    assert state["calls"] == 100


@pytest.mark.parametrize("edit", ["S = {'k': 2}", "S['k'] = 2", "C.k = 2", "def g(): return 2"])
def test_a_change_by_another_thread_during_the_call_is_not_the_function_s_own(store, edit):
    source = "S = {'k': 1}\nclass C: k = 1\ndef g(): return 1\n"
    module = module_from(
        source + "def f(pause):\n  k = S.get('k') * C.k * g()\n  pause()\n  return k"
    )
    cached = store.memoize(module.f, ignore="pause")
    has_read, has_changed = threading.Event(), threading.Event()
    other = threading.Thread(
        target=lambda: [has_read.wait(), exec(edit, vars(module)), has_changed.set()]
    )
    other.start()
    with pytest.warns(RuntimeWarning, match="changed during the call"):
        assert cached(lambda: [has_read.set(), has_changed.wait()]) == 1
    other.join()
    assert cached(int) == 2


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: np.random.default_rng(0), lambda it: it.random()),
        (lambda: random.Random(0), lambda it: it.random()),
        (lambda: [1, 2, 3], lambda it: it.pop()),
        (lambda: iter([1, 2, 3]), next),
        (lambda: (x for x in [1, 2, 3]), next),
        (lambda: open(__file__), lambda it: it.read(5)),  # noqa: SIM115
    ],
)
def test_a_call_that_changes_its_argument_is_made_every_time(store, make, use):
    cached = store.memoize(use)
    for _ in range(2):
        ours, plain = make(), make()
        with pytest.warns(RuntimeWarning, match="not be stored|not cached"):
            assert [cached(ours) for _ in range(3)] == [use(plain) for _ in range(3)]
    assert len(store) == 0


def test_a_call_that_draws_from_a_global_generator_is_made_every_time(store):
    generator, plain = np.random.default_rng(0), np.random.default_rng(0)
    draw = store.memoize(lambda: generator.random())
    with pytest.warns(RuntimeWarning, match="random generator"):
        assert [draw(), draw()] == [plain.random(), plain.random()]


class Circle:
    def __init__(self, radius):
        self.radius = radius

    @functools.cached_property
    def area(self):
        return 3 * self.radius**2

    @functools.cached_property
    def generator(self):
        return random.Random(0)


def test_working_out_a_cached_property_is_no_change(store):
    area = store.memoize(lambda circle: circle.area)
    circle, overridden = Circle(1), Circle(1)
    overridden.area = 5
    assert [area(circle), area(circle), area(Circle(1)), area(overridden)] == [3, 3, 3, 5]
    assert computations(store) == 2
    draw = store.memoize(lambda circle: circle.generator.random())
    with pytest.warns(RuntimeWarning, match="not be stored"):
        assert draw(circle) != draw(circle)


# The source of a module with an argument `x`, and what the function does with that.
LEFT_ALIKE = {
    "flag": ("import enum\nx = enum.Flag('F', 'a b').a", "(~x).value"),
    "member's cached property": (
        "import enum, functools\nclass E(enum.Enum):\n  A = 1\n"
        "  k = functools.cached_property(lambda s: [1])\nx = E.A",
        "x.k",
    ),
    "groups": (
        "import pandas\nx = pandas.DataFrame({'a': [1], 'b': 2}).groupby('a')",
        "x.sum().size",
    ),
    "accessor": (
        "import pandas\nx = pandas.Series(['a'], ['b'])",
        "x.str.len().size, x.index.str.len().size",
    ),
    "network": ("import ipaddress\nx = ipaddress.ip_network('10.0.0.0/8')", "x.num_addresses"),
    "partial": ("import functools\nx = functools.partial(abs, 1)", "x()"),
    "pool": (
        "import concurrent.futures as c\nx = c.ThreadPoolExecutor(1)",
        "x.submit(abs, 1).result(), x.shutdown()",
    ),
    "proxy": ("class C:\n  __slots__ = ()\n  def __getattr__(s, n): 1 / 0\nx = C()", "1"),
    "layout": ("import struct\nx = struct.Struct('i')", "x.pack(1)"),
    "compiled function": ("import pyarrow\nx = pyarrow.array", "len(x([1]))"),
    "global generator": ("import numpy\nx = numpy.random.rand.__self__\nx.seed()", "1"),
}


@pytest.mark.parametrize("case", LEFT_ALIKE)
def test_what_objects_keep_for_themselves_causes_no_miss(store, case):
    source, use = LEFT_ALIKE[case]
    for _ in range(2):
        module = module_from(f"{source}\ndef f(x): return {use}")
        cached = store.memoize(module.f)
        assert cached(module.x) == cached(module.x)
    assert [store.info(name).owned for name in store] == [False]


def test_groups_that_have_kept_old_rows_are_not_fresh_ones(store):
    total = store.memoize(lambda groups: int(groups.sum().iat[0, 0]))
    frame = pd.DataFrame({"a": [1], "b": [2]})
    assert total(groups := frame.groupby("a")) == 2
    frame["b"] = 3
    assert total(groups) == groups.sum().iat[0, 0]
    assert total(frame.groupby("a")) == 3


MODELS = """
import numpy as np, spillway
from scipy.spatial import KDTree
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

@spillway.attach().memoize
def use(model, method, data):
    print("computed")
    return getattr(model, method)(data)

for seed in (0, 1):
    points, texts = np.random.default_rng(seed).random((99, 2)), ["aa bb", f"cc{seed}"]
    for model, method, data in [
        (KDTree(points), "query", [[0, 0]]),
        (KNeighborsClassifier(algorithm="kd_tree").fit(points, range(99)), "predict", [[0, 0]]),
        (TfidfVectorizer(stop_words=["the"]).fit(texts), "transform", ["aa"]),
    ]:
        assert str(use(model, method, data)) == str(getattr(model, method)(data))
        use(model, method, data)
"""


def test_the_counts_and_addresses_in_models_cause_no_miss(store):
    pytest.importorskip("sklearn")
    assert [python("-c", MODELS).count("computed") for _ in range(2)] == [6, 0]


@pytest.mark.parametrize("read", ["tree.get_n_calls()", "getattr(tree, 'get_tree_stats')()"])
def test_a_tree_s_counts_of_its_queries_count_where_they_are_read(store, read):
    tree = pytest.importorskip("sklearn.neighbors").KDTree(np.arange(99.0)[:, None], leaf_size=2)
    count = module_from(f"def f(tree): return {read}").f
    cached = store.memoize(count)
    before = cached(tree)
    tree.query([[0]])
    assert cached(tree) == cached(tree) == count(tree) != before
    assert computations(store) == 2


def test_functions_that_count_in_one_object_cause_each_other_no_miss(store):
    module = module_from(
        "import dataclasses\n@dataclasses.dataclass\nclass C: k: int = 0\nn = C()\n"
        "def f(): n.k += 1\ndef g(): n.k += 10"
    )
    for function in [store.memoize(module.f), store.memoize(module.g)] * 2:
        function()
    assert module.n.k == 11
