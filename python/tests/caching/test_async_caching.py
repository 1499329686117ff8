"""aget_or_compute, and memoize on coroutines."""

import asyncio
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spillway
from support import computations, module_from, pins, run, running, stalled, until, waiters


async def later(value):
    await asyncio.sleep(0.01)
    return value


def test_it_does_what_get_or_compute_does(store):
    async def main():
        array = await store.aget_or_compute("a", lambda: later(np.arange(3)), group="g", ttl=3600)
        assert (array.tolist(), array.flags.writeable) == ([0, 1, 2], False)
        assert (await store.aget_or_compute("a", list, copy=True)).flags.writeable
        assert await store.aget_or_compute("plain", lambda: 5, level="DISK_ONLY") == 5
        assert await store.aget_or_compute("plain", int) == 5
        with pytest.raises(TypeError, match="compute must be a function"):
            await store.aget_or_compute("b", 7)
        with pytest.warns(RuntimeWarning, match="could not be stored"):
            assert await store.aget_or_compute("lock", lambda: later(threading.Lock()))

    run(main())
    assert (store.keys("g"), store.keys(), pins(store)) == (["a"], ["a", "plain"], 0)


def test_a_stampede_computes_once_and_delays_no_other_name(store):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        may_end, calls = asyncio.Event(), []

        async def slow():
            calls.append(1)
            await may_end.wait()
            return 7

        herd = asyncio.gather(*(store.aget_or_compute("hot", slow) for _ in range(1000)))
        await until(lambda: calls and waiters(store))
        assert await store.aget_or_compute("cold", lambda: later(1)) == 1
        with pytest.raises(spillway.TimedOutError, match="another to compute 'hot'"):
            await store.aget_or_compute("hot", slow, wait=0.01)
        may_end.set()
        assert (await herd, calls) == ([7] * 1000, [1])

    run(main())


@pytest.mark.parametrize("how", ["cancelled", "fails"])
def test_another_takes_over(store, how):
    async def main():
        began, outcome = asyncio.Event(), asyncio.get_running_loop().create_future()
        first = asyncio.ensure_future(store.aget_or_compute("it", lambda: began.set() or outcome))
        await began.wait()
        second = asyncio.ensure_future(store.aget_or_compute("it", lambda: later(2)))
        await until(lambda: waiters(store))
        first.cancel() if how == "cancelled" else outcome.set_exception(OSError())
        with pytest.raises(asyncio.CancelledError if how == "cancelled" else OSError):
            await first
        assert await second == store["it"] == 2

    run(main())


def test_a_caller_cancelled_at_any_step_leaves_the_name_free(store):
    async def main():
        for steps in range(30):
            caller = asyncio.ensure_future(store.aget_or_compute(str(steps), lambda: 1))
            for _ in range(steps):
                await asyncio.sleep(0)
            caller.cancel()
            await asyncio.wait([caller])
            assert store.get_or_compute(str(steps), lambda: 1, wait=0) == 1

    run(main())


def test_it_takes_over_from_a_killed_process_even_without_the_coordinator(store):
    script = """
import spillway, time
spillway.attach().get_or_compute("it", lambda: print("computing") or time.sleep(600))
"""

    async def main(process):
        waiting = asyncio.ensure_future(store.aget_or_compute("it", lambda: later(2)))
        await until(lambda: waiters(store))
        process.kill()
        return await waiting

    with running(script) as process:
        assert process.stdout.readline() == "computing\n"
        with stalled(store):
            assert run(main(process)) == 2


def test_no_wait_that_could_never_end(store):
    async def asks_for_itself():
        return await store.aget_or_compute("it", lambda: 1) + 1

    async def main():
        assert await store.aget_or_compute("it", asks_for_itself) == 2
        began = asyncio.Event()
        slow = asyncio.ensure_future(store.aget_or_compute("slow", lambda: began.set() or later(3)))
        await began.wait()
        assert store.get_or_compute("slow", lambda: 4) == 4  # It would block the loop.
        assert await slow == store["slow"] == 3

    run(main())


def test_a_removal_or_a_put_meanwhile_wins(store):
    async def main():
        assert await store.aget_or_compute("a", lambda: store.remove_many(["a"]) or later(1)) == 1
        assert await store.aget_or_compute("b", lambda: store.put("b", 5, replace=True)) == 5

    run(main())
    assert store.keys() == ["b"]


def test_a_memoized_coroutine_runs_once_for_each_argument(store):
    calls = []

    @store.memoize
    async def fibonacci(number):
        calls.append(number)
        await asyncio.sleep(0)
        if number < 2:
            return number
        return sum(await asyncio.gather(fibonacci(number - 1), fibonacci(number - 2)))

    assert inspect.iscoroutinefunction(fibonacci)
    assert run(fibonacci(15)) == run(fibonacci(number=15)) == 610
    assert sorted(calls) == [*range(16)]
    assert (fibonacci.cache_remove(15), fibonacci.cache_clear()) == (True, 15)


def test_a_renamed_coroutine_function_pickles(store):
    cached = pickle.loads(pickle.dumps(store.memoize(later)))
    assert (run(cached(3)), run(cached(3)), computations(store)) == (3, 3, 1)


def test_a_coroutine_s_result_follows_the_file_that_it_reads(store, tmp_path):
    @store.memoize
    async def read(path):
        await asyncio.sleep(0)
        return path.read_text()

    for text in ("one", "other"):
        (tmp_path / "it").write_text(text)
        assert run(read(tmp_path / "it")) == run(read(tmp_path / "it")) == text
    assert computations(store) == 2


def test_what_another_task_changes_meanwhile_is_not_taken_for_the_function_s_doing(store):
    module = module_from("RATE = 1\nasync def price(pause):\n    await pause()\n    return RATE")
    price = store.memoize(module.price, ignore="pause")

    async def let_another_change_it():
        asyncio.get_running_loop().call_soon(setattr, module, "RATE", 2)
        await asyncio.sleep(0)

    with pytest.warns(RuntimeWarning, match="'RATE' changed"):
        assert run(price(let_another_change_it)) == 2
    module.RATE = 1
    assert run(price(lambda: later(0))) == 1
