"""get_or_compute and memoize: computed once, and never lost."""

import functools
import multiprocessing
import os
import pickle
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import spillway
from support import MIB, TIMEOUT, command, eventually, module_from, python, snippets_of


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.parametrize("value", [lambda: 1, threading.Lock(), Unloadable()], ids=type)
def test_a_value_that_does_not_pickle_is_returned(store, value):
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="could not be stored") as caught:
            assert store.get_or_compute("value", lambda: value) is value
        assert caught[0].filename == __file__
    assert len(store) == 0


def test_a_value_without_room_in_the_pool_is_returned(store):
    options = {"group": "g", "level": "MEMORY_ONLY"}
    store.put("first", bytes(12 * MIB), **options)
    with pytest.warns(RuntimeWarning, match="could not be stored"):
        assert store.get_or_compute("second", lambda: bytes(8 * MIB), **options) == bytes(8 * MIB)
    with pytest.raises(spillway.NoMemoryError):
        store.get_or_compute("second", lambda: bytes(8 * MIB), shared_only=True, **options)
    assert store.keys() == ["first"]


def test_a_value_without_room_on_the_disk_is_returned(spill_dir):
    with spillway.temporary_store("4m", spill_dir=spill_dir, spill_limit="2m") as store:
        large = store.memoize(lambda: np.ones(MIB))
        with pytest.warns(RuntimeWarning, match="could not be stored"):
            assert large().sum() == MIB


def test_a_value_without_a_row_in_the_directory_is_returned(spill_dir):
    with spillway.temporary_store("4m", spill_dir=spill_dir, max_blocks=64) as store:
        with pytest.raises(spillway.NoSpaceError):
            store.put_many({str(index): index for index in range(100)})
        with pytest.warns(RuntimeWarning, match="could not be stored"):
            assert store.get_or_compute("value", lambda: 7) == 7


def test_the_computation_s_own_errors_are_raised(store):
    calls = []

    def compute():
        calls.append(1)
        store.put("huge", bytes(17 * MIB), level="MEMORY_ONLY")

    with pytest.raises(spillway.NoMemoryError):
        store.get_or_compute("value", compute)
    with pytest.raises(ValueError, match="255"):
        store.get_or_compute("", compute)
    assert calls == [1]


class Alarming:
    """Raises once, as a signal handler would: at its Nth pickling or unpickling."""

    steps_left = 0

    def __reduce__(self):
        return take_step(), ()


def take_step():
    Alarming.steps_left -= 1
    if Alarming.steps_left == 0:
        raise TimeoutError("alarm")
    return take_step


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_signal_handler_s_exception_is_not_taken_for_a_bad_value(store, step):
    Alarming.steps_left = step
    make = store.memoize(lambda: Alarming(), ignore="steps_left")
    with pytest.raises(TimeoutError, match="alarm"):
        [make(), make()]
    assert len(store) == (step > 1)


def test_each_call_is_computed_once_however_it_is_spelled(store):
    calls = []

    @store.memoize(ignore=["verbose", "trace"])
    def scale(array, factor=2, *, verbose=False, **more):
        """Scales."""
        calls.append(factor)
        return array * factor

    first = scale(np.arange(3))
    first[0] = 99
    assert scale(np.arange(3), 2, verbose=threading.Lock()).tolist() == [0, 2, 4]
    assert scale(factor=2, array=np.arange(3), trace=1).tolist() == [0, 2, 4]
    scale(np.arange(3), 3, a=1, b=2)
    scale(np.arange(3), a=1, factor=3, b=2)
    assert calls == [2, 3]
    assert (scale.__name__, scale.__doc__) == ("scale", "Scales.")
    assert scale.cache_clear() == 2
    scale(np.arange(3))
    assert calls == [2, 3, 2]


def defined(source):
    return module_from(source).f


def test_the_key_follows_the_code_and_not_its_place(store):
    sources = ["x + 1", "x + 2", "x - 1", "[y + 3 for y in [x]][0]", "[y + 4 for y in [x]][0]"]
    results = [store.memoize(defined(f"def f(x): return {body}"))(0) for body in sources]
    assert results == [1, 2, -1, 3, 4]
    assert store.memoize(defined("\n\n# Moved.\ndef f(x):\n    return x + 1"))(0) == 1
    assert len(store) == len(sources)


def test_closures_methods_and_partials_are_told_apart(store):
    def adder(amount):
        lock = threading.Lock()
        return store.memoize(lambda x: lock and x + amount)

    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        @store.memoize()
        def apply(self, x):
            return x * self.factor

    assert [adder(amount)(1) for amount in (1, 2, np.int8(3), 1)] == [2, 3, 4, 2]
    assert [Scaler(factor).apply(2) for factor in (2, 3, 2)] == [4, 6, 4]
    assert [store.memoize(functools.partial(pow, base))(2) for base in (2, 3)] == [4, 9]
    assert len(store) == 7


def test_the_key_follows_what_a_function_is_given_and_not_what_it_keeps(store):
    calls, count, factor = [], 0, 2

    def scale(x, log=sys.stderr):
        nonlocal count
        count += 1
        calls.append(x)
        return x * factor

    assert [store.memoize(ignore="log")(scale)(1) for _ in range(3)] == [2] * 3
    assert (calls, count) == ([1], 1)
    factor = 3
    assert store.memoize(ignore="log")(scale)(1) == 3

    total = store.memoize((array := np.zeros(2)).sum)
    assert total() == 0
    array += 1
    assert total() == 2


def test_a_function_may_call_itself(store):
    @store.memoize
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert fibonacci(60) == 1548008755920
    assert len(store) == 61


def test_a_result_goes_after_its_ttl_and_an_exception_is_not_kept(store):
    calls = []

    @store.memoize(ttl=0.05)
    def inverse(x):
        calls.append(x)
        return 1 / x

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            inverse(0)
    inverse(1)
    eventually(lambda: store.keys() == [])
    inverse(1)
    assert calls == [0, 0, 1, 1]


def test_a_result_whose_class_has_gone_is_computed_again(store, monkeypatch):
    module = types.ModuleType("shapes")
    monkeypatch.setitem(sys.modules, "shapes", module)
    module.kinds = []
    make = store.memoize(lambda: module.kinds[-1](), ignore="kinds")
    for name in ("Old", "New"):
        module.kinds = [type(name, (), {"__module__": "shapes"})]
        setattr(module, name, module.kinds[0])
        if name == "Old":
            assert type(make()).__name__ == "Old"
            del module.Old
    with pytest.warns(RuntimeWarning, match="no longer loads"):
        assert type(make()).__name__ == "New"
    assert type(make()).__name__ == "New"


def test_misuse_is_explained(store):
    def generator():
        yield

    with pytest.raises(ValueError, match="cannot ignore 'y'"):
        store.memoize(ignore="y")(lambda x: x)
    with pytest.raises(TypeError, match="generator"):
        store.memoize(generator)
    with pytest.raises(TypeError, match="by keyword"):
        store.memoize(60)


SCRIPT = """
import multiprocessing, os, spillway

@spillway.attach().memoize()
def who_computed(words):
    return os.getpid() if "a" in {"a", "b", "c"} else None

if __name__ == "__main__":
    words = {"one", "two", "three", frozenset("abcdef")}
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(*{*pool.map(who_computed, [words] * 4, 1), who_computed(words)})
"""


def test_processes_and_runs_agree_on_the_key(store, tmp_path, monkeypatch):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    outputs = []
    for seed in ("1", "2"):
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        outputs += python(script).split()
    assert len(outputs) == 2
    assert outputs[0] == outputs[1]


def test_another_caller_takes_over_from_one_that_dies(store):
    @store.memoize(ignore="dies")
    def answer(dies):
        return os._exit(0) if dies else 42

    child = multiprocessing.get_context("fork").Process(target=answer, args=(True,))
    child.start()
    child.join()
    assert answer(False) == 42


def test_one_call_s_result_can_be_removed(store):
    calls = []
    note = store.memoize(lambda x, y=0: calls.append(x))
    note(1), note(2)
    assert [note.cache_remove(y=0, x=1), note.cache_remove(1)] == [True, False]
    note(1), note(2)
    assert calls == [1, 2, 1]


REMOVALS = {
    "cache_clear": lambda store, function: function.cache_clear(),
    "cache_remove": lambda store, function: function.cache_remove(None),
    "command": lambda store, function: [
        store.put("memoize/other", 0),
        command("rm", "--store", store.name, "--prefix", "memoize/"),
    ],
}


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_result_that_was_begun_before_a_removal_is_not_kept(store, removal):
    @store.memoize(ignore="read")
    def report(read):
        return read()

    def read_old():
        REMOVALS[removal](store, report)
        with ThreadPoolExecutor(1) as other:  # Does not wait for this one.
            assert other.submit(report, lambda: "newer").result(TIMEOUT) == "newer"
        REMOVALS[removal](store, report)
        return "old"

    assert (report(read_old), report(lambda: "new")) == ("old", "new")


@pytest.mark.parametrize("remove", ["remove_many", "remove_group", "remove_prefix"])
def test_any_removal_reaches_a_computation_but_not_a_writer(store, remove):
    def compute():
        getattr(store, remove)(["a", "ab"] if remove == "remove_many" else "a")
        return 1

    with store.create("ab", 1, group="a"):
        assert store.get_or_compute("a", compute, group="a") == 1
    assert store.keys() == ["ab"]


def test_a_clear_spares_the_namesake_in_another_script(store, tmp_path):
    source = "import spillway\n@spillway.attach().memoize\ndef load(): pass\nload()\n"
    (tmp_path / "one.py").write_text(source)
    (tmp_path / "other.py").write_text(source + "print(load.cache_clear())")
    python(tmp_path / "one.py")
    assert (python(tmp_path / "other.py"), len(store.keys(prefix="memoize/__main__.load/"))) == (
        "1\n",
        1,
    )


def test_a_computation_may_ask_for_itself(store):
    attempts = [0, 1]
    fetch = store.memoize(lambda: attempts.pop(0) or fetch())
    assert fetch() == 1


def test_a_store_that_is_served_again_is_found_again(tmp_path):
    name = f"test-{os.getpid()}-again"
    store = spillway.open_store(name, "4m", persist=tmp_path)
    try:
        calls, first_id = [], store.id
        double = store.memoize(lambda x: calls.append(x) or 2 * x)
        assert double(1) == 2
        command("stop", "--store", name)
        sent = pickle.loads(pickle.dumps(store))
        with pytest.warns(RuntimeWarning, match="stopped") as caught:
            assert [double(1), sent.get_or_compute("name", lambda: 3)] == [2, 3]
        assert len(caught) == 2
        assert name not in Path("/proc/self/maps").read_text()
        spillway.open_store(name, "8m", persist=tmp_path).close()
        assert (double(1), calls, len(sent)) == (2, [1, 1], 1)
        assert store.id == sent.id != first_id
    finally:
        command("stop", "--store", name, "--erase")


def test_results_that_a_persistent_store_cannot_save_are_warned_of(tmp_path):
    name = f"test-{os.getpid()}-unsaved"
    store = spillway.open_store(name, "16m", persist=tmp_path, spill_limit="2m")
    try:
        make = store.memoize(lambda: os.urandom(4 * MIB))
        first = make()
        eventually(lambda: store.status()["persistence"]["error"])
        with pytest.warns(RuntimeWarning, match="cannot save"):
            assert make() == first
    finally:
        command("stop", "--store", name, "--erase")


SENT = """
import concurrent.futures, functools, multiprocessing, sys, joblib, spillway
store = spillway.attach()
def square(x): return print("computed") or x * x
def cube(x): return print("computed") or x ** 3
@store.memoize
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
cube = store.memoize(cube)

if __name__ == "__main__":
    functions = store.memoize(square), cube, fibonacci, store.memoize(functools.partial(pow, 2))
    results = {tuple(function(5) for function in functions)}
    stored = len(store)
    for method in "fork", "spawn":
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            results.add(tuple(pool.submit(function, 5).result() for function in functions))
    results.add(tuple(joblib.Parallel(2)(joblib.delayed(function)(5) for function in functions)))
    print(*results, len(store) - stored)
"""


def test_a_memoized_function_can_be_sent_to_a_pool(store, tmp_path):
    pytest.importorskip("joblib")
    (tmp_path / "sent.py").write_text(SENT)
    assert python(tmp_path / "sent.py") == "computed\ncomputed\n(25, 125, 5, 32) 0\n"


def test_the_manual_s_example_runs(store, tmp_path):
    (tmp_path / "manual.py").write_text("".join(snippets_of("python-caching.md")[:2]))
    python(tmp_path / "manual.py")
    assert store.status()["counters"]["memory_hits"] == 1
