"""A hit is what the call would have returned, and what makes no difference causes no miss."""

import collections
import contextvars
import dataclasses
import functools
import os
import sqlite3
import sys
import threading
import types
import weakref

import numpy as np
import pandas as pd
import pytest

from spillway._fingerprint import Walk
from support import computations, module_from, python

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_arguments_count_with_their_classes_and_order(store):
    show = store.memoize(lambda *arguments, **keywords: repr((arguments, keywords)))
    frames = pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [1], "a": [2]})
    days = pd.date_range("2020", periods=3)
    values = [
        *(1, 1.0, True, {"a": 1, "b": 2}, {"b": 2, "a": 1}, days, pd.DatetimeIndex([*days])),
        *(next(frame.itertuples()) for frame in frames),
        *(collections.namedtuple("Row", fields)(1, 2) for fields in ("x y", "y x")),
        *(dataclasses.make_dataclass("Row", [field])(1) for field in "xy"),
    ]
    for _ in range(2):
        assert [show(value) for value in values] == [repr(((value,), {})) for value in values]
        assert show(a=1, b=2) != show(b=2, a=1)
    assert computations(store) == len(values) + 2


def test_objects_that_only_their_identity_tells_apart(store):
    first, second = object(), object()
    is_first = store.memoize(lambda value: value is first)
    assert [is_first(value) for value in (first, second, first)] == [True, False, True]
    are_one = store.memoize(lambda a, b: a is b)
    assert [are_one(shared := [], shared), are_one([], [])] == [True, False]
    with pytest.warns(RuntimeWarning, match="only itself"):
        assert store.memoize(lambda: [first])()[0] is first


def test_a_subclass_of_an_array_counts_with_its_attributes(store):
    class Lengths(np.ma.MaskedArray):
        pass

    def lengths(unit):
        array = Lengths([1.0])
        array.unit = unit
        return array

    unit_of = store.memoize(lambda array: array.unit)
    assert [unit_of(lengths(unit)) for unit in ("m", "km", "m")] == ["m", "km", "m"]
    assert computations(store) == 2


def database(number):
    connection = sqlite3.connect(":memory:")
    connection.execute(f"create table t as select {number} as k")
    return connection


def test_what_cannot_be_hashed_matches_only_itself(store):
    def reader(connection):
        return store.memoize(lambda: connection.execute("select k from t").fetchone()[0])

    read = store.memoize(lambda connection: connection.execute("select k from t").fetchone()[0])
    for number in range(100):  # So that addresses are used again.
        connection = database(number)
        assert [reader(connection)(), reader(connection)(), read(connection)] == [number] * 3
    assert computations(store) == 200
    assert all(store.info(name).owned for name in store)


def test_a_lock_hides_nothing_beside_it(store):
    def reader(balance):
        account = types.SimpleNamespace(balance=balance, lock=threading.RLock(), log=sys.stderr)
        return store.memoize(lambda: account.balance)

    assert [reader(balance)() for balance in (10, 20, 10)] == [10, 20, 10]
    assert computations(store) == 2


def test_gradients_pass_through_a_memoized_function(store):
    torch = pytest.importorskip("torch")
    weight = torch.tensor(3.0, requires_grad=True)
    square, same = store.memoize(lambda x: {"y": x * x}), store.memoize(lambda: weight)
    with torch.no_grad():
        assert square(weight)["y"] == square(weight)["y"] == 9
    with pytest.warns(RuntimeWarning, match="gradients"):
        (square(weight)["y"] + same()).backward()
    assert (weight.grad, computations(store)) == (7, 1)


def test_a_network_counts_with_the_order_of_its_layers(store):
    torch = pytest.importorskip("torch")
    predict = store.memoize(torch.no_grad()(lambda network: network(torch.ones(1)).item()))
    layers = [("fc", torch.nn.Linear(1, 1, bias=False)), ("act", torch.nn.ReLU())]
    torch.nn.init.constant_(layers[0][1].weight, -1)
    orders = layers, layers[::-1], layers
    assert [predict(torch.nn.Sequential(collections.OrderedDict(o))) for o in orders] == [0, -1, 0]
    assert computations(store) == 2


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_compiled_network_counts_with_its_weights(store):
    torch = pytest.importorskip("torch")
    network = torch.jit.trace(torch.nn.Linear(1, 1, bias=False), torch.ones(1))
    predict = store.memoize(lambda network: network(torch.ones(1)).item())
    for weight in (1.0, 2.0):
        network.load_state_dict({"weight": torch.tensor([[weight]])})
        assert predict(network) == predict(network) == weight
    assert computations(store) == 2


def test_a_decorator_s_call_is_taken_as_it_is_made(store):
    def supplying(function):
        return functools.wraps(function)(
            lambda *more, **options: function(7, *more, **{"k": 5, **options})
        )

    def passing_on(function):
        return functools.wraps(function)(lambda *more, **options: function(*more, **options))

    scale = store.memoize(supplying(lambda given, x, k=1: given * x * k), ignore="given")
    assert [scale(2), scale(2, k=1), scale(3)] == [70, 14, 105]
    quiet = store.memoize(passing_on(passing_on(lambda log, x: x)), ignore="log")
    assert [quiet("a", 1), quiet("b", 1), quiet("a", 2)] == [1, 1, 2]
    assert computations(store) == 5


def test_static_and_class_methods_stay_so(store):
    class Kinds:
        double = store.memoize(staticmethod(lambda x: 2 * x))
        name = store.memoize(classmethod(lambda cls: cls.__name__))

    assert [(on.double(1), on.name()) for on in (Kinds, Kinds())] == [(2, "Kinds")] * 2
    assert computations(store) == 2


def test_annotations_are_not_evaluated(store):
    annotation = "Later" if sys.version_info >= (3, 14) else "'Later'"
    module = module_from(f"def f(x: {annotation}) -> {annotation}: return x")
    assert store.memoize(module.f)(1) == 1


def test_a_wrong_call_fails_as_without_the_cache(store):
    add = store.memoize(lambda a, b=1: a + b)
    add(1, 1)
    for arguments, keywords in [((), {}), ((1, 1, 1), {}), ((1,), {"a": 1}), ((1,), {"c": 1})]:
        with pytest.raises(TypeError, match="<lambda>"):
            add(*arguments, **keywords)
        with pytest.raises(TypeError, match="cache_remove takes"):
            add.cache_remove(*arguments, **keywords)


def test_a_function_recurses_about_as_deeply_as_without_the_cache(store):
    depth = store.memoize(lambda n: n and depth(n - 1) + 1)
    limit = sys.getrecursionlimit()
    assert depth(200) == 200
    with pytest.raises(RecursionError):
        depth(-1)
    assert sys.getrecursionlimit() == limit


def test_ignore_names_globals_and_captured_variables_too(store):
    module = module_from("LEVEL = 0\ndef g(x): return LEVEL, x")
    captured = 0
    cached = store.memoize(lambda x: [module.g(x), captured], ignore=["LEVEL", "captured"])
    first = cached(1)
    module.LEVEL = captured = 1
    assert (cached(1), cached(2)) == (first, [(1, 2), 1])
    with pytest.raises(ValueError, match="cannot ignore 'LEVLE'"):
        store.memoize(lambda x: module.g(x), ignore="LEVLE")


def test_depends_on_adds_what_cannot_be_seen(store):
    connection = database(1)

    def version():
        return connection.total_changes

    def read(table):
        return connection.execute(f"select k from {table}").fetchone()[0]

    for number, depends_on in enumerate([version, [7, version], lambda table: [table, version()]]):
        cached = store.memoize(read, depends_on=depends_on)
        assert cached("t") == cached("t") == number + 1
        connection.execute("update t set k = k + 1")
        assert cached("t") == number + 2
    assert computations(store) == 6
    assert store.memoize(read, depends_on="old")("t") == 4
    connection.execute("update t set k = 0")
    assert [store.memoize(read, depends_on=name)("t") for name in ("old", "new")] == [4, 0]


def test_the_environment_and_the_context_count_where_they_are_read(store, monkeypatch):
    variable = contextvars.ContextVar("variable")
    read = store.memoize(lambda: (os.environ["MODE"], os.getenv("OTHER"), variable.get(None)))
    seen = []
    for name, value in [("MODE", "a"), ("UNREAD", "a"), ("MODE", "b"), ("OTHER", "c")]:
        monkeypatch.setenv(name, value)
        seen.append(read())
    variable.set(1)
    assert [*seen[1:], read()] == [
        ("a", None, None),
        ("b", None, None),
        ("b", "c", None),
        ("b", "c", 1),
    ]
    assert computations(store) == 4


@pytest.mark.parametrize(
    "read",
    [
        *("E.get('APP_K')", "os.getenv(f'APP_{x}')", "os.getenv(f'{x[:0]}APP' + x[:0] + '_K')"),
        *("os.getenv('app_k'.upper())", "os.environb[b'APP_K'].decode()", "get('APP_K')"),
        *("os.path.expandvars('${APP_K}')", "G[0]('APP_K')", "os.path.expanduser('~')"),
        *("dict(os.environ)['K_PPA'[::-1]]", "os.environ.copy()['K_PPA'[::-1]]"),
    ],
)
def test_the_environment_counts_however_it_is_read(store, monkeypatch, read):
    aliases = "E, get, G = os.environ, os.getenv, [os.getenv]"
    cached = store.memoize(module_from(f"import os\n{aliases}\nf = lambda x: {read}").f)
    for value in "ab":
        monkeypatch.setenv("HOME", value)
        monkeypatch.setenv("APP_K", value)
        assert cached("K") == value


def test_code_that_many_entries_share_is_hashed_once():
    helpers = "".join(f"def g{n}(): return g{n + 1}()\n" for n in range(50))
    module = module_from(f"{helpers}R = [{'lambda: g0(), ' * 50}]")
    (walk := Walk()).digests([module.R])
    assert sum(len(code.program._definitions) for code in walk.reached) == 100


def test_a_closure_goes_with_its_last_reference(store):
    def scaler(factors):
        return store.memoize(lambda box: box.size * factors.sum())

    reference = weakref.ref(factors := np.ones(2))
    assert scaler(factors)(type("Box", (), {"size": 1})()) == 2
    del factors
    assert reference() is None


def test_a_class_that_cloudpickle_has_sent_is_the_same(store):
    source = """if True:
        import cloudpickle, subprocess, sys, spillway
        class Options:
            size = 1
            def depth(self): return 2
        @spillway.attach().memoize
        def work():
            print("computed", flush=True)
            return Options().size
        work()
        worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"
        subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(work))
    """
    pytest.importorskip("cloudpickle")
    assert python("-c", source).split() == ["computed", "1"]


def test_a_value_that_is_nested_too_deeply_is_not_cached(store):
    nested = functools.reduce(lambda inner, _: [inner], range(100_000), [])
    with pytest.warns(RuntimeWarning, match="too deeply"):
        assert store.memoize(len)(nested) == 1


JOB = """
import dataclasses, enum, logging, multiprocessing, os, sys, threading, typing
import numpy as np
import spillway
import helpers, library

class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)

@dataclasses.dataclass(frozen=True)
class Options:
    colours: frozenset[Colour]
    names: typing.Optional[list['str']] = dataclasses.field(default_factory=list)
    def weight(self):
        return len(self.colours) * {method}

ALL = {{Options(frozenset(letters), ()) for letters in ('abc', 'abd', 'xbd', 'ayd')}}
LOCK, LOG, NOTHING, calls = threading.Lock(), logging.getLogger(__name__), object(), 0

@spillway.attach().memoize
def work(options, extra=NOTHING):
    global calls
    import late
    with LOCK:
        calls += 1
        LOG.debug("call %d of %d", calls, len(ALL))
    print("computed", flush=True)
    return int(np.prod([options.weight(), helpers.factor(), late.FACTOR, library.factor()]))

if __name__ == "__main__":
    options = Options(frozenset(Colour))
    results = {{work(options)}}
    for method in sys.argv[1:]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            results.add(pool.apply(work, [options]))
    print(*results)
"""


@pytest.mark.parametrize("target", ["site-packages", "target"])
def test_other_processes_compute_nothing_until_something_is_edited(
    store, tmp_path, monkeypatch, target
):
    installed = tmp_path / target
    (info := installed / "some_library-1.dist-info").mkdir(parents=True)
    (info / "RECORD").write_text("library.py,,\n")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([*sys.path[1:], str(installed)]))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run(*methods, method=1, helper=1, late=1, library=1, unused=1):
        (tmp_path / "job.py").write_text(JOB.format(method=method))
        (tmp_path / "helpers.py").write_text(f"K = {helper}\nUNUSED = {unused}\nfactor = lambda: K")
        (tmp_path / "late.py").write_text(f"FACTOR = {late}")
        (installed / "library.py").write_text(
            f"import os\nown = os.getpid()\nfactor = lambda: own and {library}"
        )
        (info / "METADATA").write_text(f"Name: some-library\nVersion: {library}\n")
        monkeypatch.setenv("PYTHONHASHSEED", str(computations(store) + len(methods) + unused))
        return python(tmp_path / "job.py", *methods).split()

    assert run() == ["computed", "3"]
    assert run("fork", "spawn", "forkserver", unused=2) == ["3"]
    for edit in ("method", "helper", "late", "library"):
        assert run(**{edit: 2}) == ["computed", "6"], edit
