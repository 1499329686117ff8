"""aget and aput."""

import asyncio
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spillway
from support import MIB, PATIENCE, eventually, pins, stalled, waiters


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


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
            go_on.wait(PATIENCE)
            return int, ()

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        running = asyncio.ensure_future(store.aput("running", Slow()))
        queued = asyncio.ensure_future(store.aput("queued", 1))
        await until(pickling.is_set)
        running.cancel()
        queued.cancel()
        await asyncio.wait([queued])
        go_on.set()
        await asyncio.wait([running])
        assert running.cancelled()

    run(main())
    assert len(store) == 0
