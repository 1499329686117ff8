"""aget and aput."""

import asyncio
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spillway
from support import MIB, TIMEOUT, command, eventually, pins, python, run, stalled, until, waiters


def test_they_do_what_get_and_put_do(store):
    async def main():
        await store.aput("a", np.arange(5), group="g", ttl=3600)
        assert (await store.aget("a")).tolist() == [0, 1, 2, 3, 4]
        assert (await store.aget("a", writable=True)).flags.writeable
        assert await store.aget("b", None) is await store.aget("b", None, wait=0.01) is None
        with pytest.raises(spillway.AlreadyExistsError):
            await store.aput("a", 1)
        with pytest.raises(spillway.NotFoundError):
            await store.aget("b")
        with pytest.raises(spillway.TimedOutError, match="'b'"):
            await store.aget("b", wait=0.01)

    run(main())
    assert (store.keys("g"), store.info("a").ttl > 0) == (["a"], True)


class NoThreads(ThreadPoolExecutor):
    def submit(self, *arguments):
        raise AssertionError("it took a thread")


def test_calls_that_need_not_wait_take_no_thread(store):
    store["large"] = np.ones(MIB)

    async def main():
        asyncio.get_running_loop().set_default_executor(NoThreads())
        for value in (1, "a", b"b", {"a": [1]}, range(3), (np.ones(1), 2), np.ones(1)) * 5:
            await store.aput("it", value, replace=True)
            assert await store.aget("it") == await store.aget_or_compute("it", int) == value
        assert (await store.aget("large")).sum() == MIB
        assert await store.aget("absent", 3) == await store.aget("absent", 3, wait=0.01) == 3

    run(main())


def test_long_work_leaves_the_loop(store):
    threads = []

    class Noted:
        def __reduce__(self):
            threads.append(threading.current_thread())
            return threading.get_ident, ()

    async def main():
        await store.aput("it", [bytes(MIB), Noted()])
        return (await store.aget("it"))[1], (await store.aget_or_compute("it", int))[1]

    assert threading.get_ident() not in run(main())
    assert threading.current_thread() not in threads


def test_one_thread_waits_for_all_and_the_loop_sleeps(store):
    def threads():
        return {*os.listdir("/proc/self/task")}

    def misses():
        return store.status()["counters"]["misses"]

    async def main():
        before = threads()
        gets = asyncio.gather(*(store.aget(f"late/{n}", wait=math.inf) for n in range(300)))
        await until(lambda: misses() == 300 and waiters(store) == 1)
        for number in range(300):
            store[f"other/{number}"] = number
        await asyncio.sleep(0.3)
        assert (misses(), len(threads() - before)) == (300, 1)
        python(
            "-c",
            "import spillway; spillway.attach().put_many({f'late/{n}': n for n in range(300)})",
        )
        assert await gets == [*range(300)]
        await until(lambda: threads() <= before)

    run(main())


def test_a_wait_ends_when_the_store_stops(spill_dir):
    async def main(store):
        waiting = asyncio.ensure_future(store.aget("never", wait=math.inf))
        await until(lambda: waiters(store) == 1)
        command("stop", "--store", store.name)
        await waiting

    with (
        spillway.temporary_store("4m", spill_dir=spill_dir) as store,
        pytest.raises(spillway.NoStoreError),
    ):
        run(main(store))


def test_a_child_that_is_forked_during_a_wait_can_wait(store):
    script = """
import asyncio, os, spillway, threading, time
store = spillway.attach()
threading.Thread(target=lambda: print(asyncio.run(store.aget("second", wait=60)))).start()
while not any(worker["waiting_for"] for worker in store.status()["workers"]):
    time.sleep(0.01)
if os.fork() == 0:
    threading.Timer(0.1, store.put, ["first", 1]).start()
    store["second"] = asyncio.run(store.aget("first", wait=60)) + 1
    os._exit(0)
os.wait()
"""
    assert python("-c", script) == "2\n"


def test_waiting_gets_leave_a_thread_for_the_put_that_they_need(store):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        gets = asyncio.gather(*(store.aget("late", wait=math.inf) for _ in range(50)))
        await until(lambda: store.status()["counters"]["misses"] >= 50)
        await store.aput("late", 7)
        return await gets

    assert run(main()) == [7] * 50


@pytest.mark.parametrize("call", ["aget", "aput"])
def test_a_call_that_waits_for_the_disk_frees_the_loop_and_can_be_cancelled(store, call):
    store.put("old", bytes(MIB), level="DISK_ONLY")
    patient = spillway.attach(timeout=math.inf)

    async def main():
        if call == "aget":
            task = asyncio.ensure_future(patient.aget("old"))
        else:
            task = asyncio.ensure_future(patient.aput("new", bytes(MIB), level="DISK_ONLY"))
        await until(lambda: waiters(store) == 1)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert waiters(store) == 0

    with stalled(store):
        run(main())
    store.put("new", 1)
    assert store.get("old") == bytes(MIB)
    eventually(lambda: pins(store) == 0)


def test_a_put_cancelled_before_it_reaches_the_store_never_does(store):
    pickling, go_on = threading.Event(), threading.Event()

    class Slow:
        def __reduce__(self):
            pickling.set()
            go_on.wait(TIMEOUT)
            return int, ()

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        running = asyncio.ensure_future(store.aput("running", [np.ones(1), Slow()]))
        queued = asyncio.ensure_future(store.aput("queued", bytes(MIB)))
        await until(pickling.is_set)
        running.cancel()
        queued.cancel()
        await asyncio.wait([queued])
        go_on.set()
        await asyncio.wait([running])
        assert running.cancelled()

    run(main())
    assert len(store) == 0
