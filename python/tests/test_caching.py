"""get_or_compute and memoize: computed once, and never lost."""

import functools
import multiprocessing
import os
import sys
import threading
import types

import numpy as np
import pytest

import spillway
from support import MIB, eventually, python, snippets_of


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
    make = store.memoize(lambda: Alarming())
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
    scale(np.arange(3), 3, b=2, a=1)
    assert calls == [2, 3]
    assert (scale.__name__, scale.__doc__) == ("scale", "Scales.")
    assert scale.cache_clear() == 2
    scale(np.arange(3))
    assert calls == [2, 3, 2]


def defined(source):
    namespace = {"__name__": "made_up"}
    exec(source, namespace)
    return namespace["f"]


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
    make = store.memoize(lambda: module.kinds[-1]())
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
    async def coroutine():
        pass

    with pytest.raises(ValueError, match="cannot ignore 'y'"):
        store.memoize(ignore="y")(lambda x: x)
    with pytest.raises(TypeError, match=r"ignore=\['x'\]"):
        store.memoize(lambda x: 1)(threading.Lock())
    with pytest.raises(TypeError, match="coroutine"):
        store.memoize(coroutine)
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


def test_the_manual_s_example_runs(store, tmp_path):
    (tmp_path / "manual.py").write_text(snippets_of("python-caching.md")[0])
    python(tmp_path / "manual.py")
    assert store.status()["counters"]["memory_hits"] == 1
