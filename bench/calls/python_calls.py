"""Times every public Python call on a running store, and prints a JSON line for each.

Values stand beside LMDB with pickle, unsynced and with a writable map, in a transaction for each
call. Both sides read what they get. The other rows name the C++ call beneath them.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import itertools
import json
import os
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import lmdb
import numpy as np

import spillway

KIB, MIB = 1 << 10, 1 << 20
SIZES = {"1 KiB": KIB, "4 MiB": 4 * MIB}
GROUP = "python-calls"
NAME, ABSENT = f"{GROUP}/value", f"{GROUP}/absent"
BATCH = [f"{GROUP}/{index}" for index in range(256)]
NANOSECONDS_PER_ROW = 100_000_000
TURNS = 4  # The two sides of a row take turns, so that a busy moment meets both.

Call = Callable[[], object]
Row = dict[str, Any]


@dataclass
class Order:
    number: int
    customer: str
    prices: list[float]


def times_of(call: Call, before: Call | None, nanoseconds: int) -> list[int]:
    clock, times = time.perf_counter_ns, []
    end = clock() + nanoseconds
    while True:
        if before is not None:
            before()
        start = clock()
        call()
        times.append((now := clock()) - start)
        if now > end:
            return times[1:] or times  # The first may import, or fault pages in.


@cache
def cost_of_timing() -> float:
    return statistics.median(times_of(lambda: None, None, NANOSECONDS_PER_ROW // 10))


def figures(times: list[int], prefix: str = "") -> Row:
    p99 = sorted(times)[len(times) * 99 // 100]
    return {
        f"{prefix}{key}": round(max(figure - cost_of_timing(), 1), 1)
        for key, figure in (("ns", statistics.fmean(times)), ("p99_ns", p99))
    }


def beneath(
    call: str, method: str, run: Call, value: str = "", size: int = 0, before: Call | None = None
) -> Row:
    times = times_of(run, before, NANOSECONDS_PER_ROW)
    return {"call": call, "value": value, **figures(times), "beneath": method, "bytes": size}


def beside(call: str, value: str, ours: Call, theirs: Call) -> Row:
    our_times, their_times = [], []
    for _ in range(TURNS):
        our_times += times_of(ours, None, NANOSECONDS_PER_ROW // TURNS)
        their_times += times_of(theirs, None, NANOSECONDS_PER_ROW // TURNS)
    peer = {"peer": "LMDB with pickle", **figures(their_times, "peer_")}
    return {"call": call, "value": value, **figures(our_times), **peer}


def values() -> Iterator[tuple[str, Any, Callable[[Any], object] | None]]:
    """With a way to read those that a get may leave unread."""
    yield "int", 123_456, None
    yield "str", "a string of some forty characters, or so", None
    yield "small dict", {"id": 1234, "name": "Ada", "score": 0.5, "tags": ["a", "b"]}, None
    yield "object", Order(1234, "Ada", [9.99, 5.0]), None
    yield "1,000 objects", [Order(n, str(n), [9.99]) for n in range(1000)], None
    yield "100,000 ints", list(range(100_000)), None
    for label, size in {**SIZES, "150 kB": 150_000}.items():
        array = np.ones(size // 4, np.int32)
        read = np.ndarray.tobytes if size == KIB else np.ndarray.max
        yield f"{label} array in a tuple", (array, 7), lambda pair, read=read: read(pair[0])  # type: ignore[misc]
        if label in SIZES:
            yield f"{label} array", array, read
            yield f"{label} bytes", b"x" * size, None
            yield f"{label} str", "x" * size, None
    if importlib.util.find_spec("pandas"):
        import pandas

        for label, size in SIZES.items():
            frame = pandas.DataFrame({column: np.ones(size // 32) for column in "abcd"})
            yield f"{label} frame", frame, lambda frame: frame.to_numpy().max()


def value_rows(
    store: spillway.Store, peer: Any, label: str, value: Any, read: Callable[[Any], object] | None
) -> Iterator[Row]:
    key = NAME.encode()

    def their_put() -> None:
        with peer.begin(write=True) as transaction:
            transaction.put(key, pickle.dumps(value, 5))

    def their_get() -> object:
        with peer.begin(buffers=True) as transaction:
            got = pickle.loads(transaction.get(key))
        return got if read is None else read(got)

    def our_get() -> object:
        got = store.get(NAME)
        return got if read is None else read(got)

    yield beside("put", label, lambda: store.put(NAME, value, replace=True), their_put)
    yield beside("get", label, our_get, their_get)


def rows_beside_lmdb(store: spillway.Store, peer: Any) -> Iterator[Row]:
    for label, value, read in values():
        yield from value_rows(store, peer, label, value, read)
    key, absent = NAME.encode(), ABSENT.encode()

    def their_miss() -> object:
        with peer.begin(buffers=True) as transaction:
            found = transaction.get(absent)
            return None if found is None else pickle.loads(found)

    def their_update() -> None:
        with peer.begin(write=True, buffers=True) as transaction:
            count = pickle.loads(transaction.get(key))
            transaction.put(key, pickle.dumps(increment(count), 5))

    yield beside("get", "a miss", lambda: store.get(ABSENT, None), their_miss)
    yield beside("in", "a miss", lambda: ABSENT in store, their_miss)
    store[NAME] = 0
    with peer.begin(write=True) as transaction:
        transaction.put(key, pickle.dumps(0, 5))
    yield beside("update", "int", lambda: store.update(NAME, increment), their_update)


def increment(count: int) -> int:
    return count + 1


def filled(size: int) -> bytes:
    return b"x" * size


def sized_rows(store: spillway.Store, label: str, size: int) -> Iterator[Row]:
    data = filled(size)

    def row(call: str, method: str, run: Call, before: Call | None = None) -> Row:
        return beneath(call, method, run, f"{label} bytes", size, before)

    def put() -> None:
        store[NAME] = data

    def remove() -> None:
        store.remove_many([NAME])

    def create() -> None:
        with store.create(NAME, size, replace=True) as buffer:
            buffer[:] = data

    def create_stream() -> None:
        with store.create_stream(NAME, replace=True) as stream:
            stream.write(data)

    def open_stream() -> None:
        with store.open_stream(NAME) as stream:
            stream.read()

    yield row("store[name] = value", "put", put)
    yield row("put_bytes", "put", lambda: store.put_bytes(NAME, data, replace=True))
    yield row("create", "create", create)
    yield row("create_stream", "create_stream", create_stream)
    yield row("store[name]", "get", lambda: store[NAME])
    yield row("get_bytes", "get", lambda: store.get_bytes(NAME))
    yield row("open_stream", "open_stream", open_stream)
    yield row("update", "replace", lambda: store.update(NAME, bytes))
    yield row("get_or_compute, a hit", "get", lambda: store.get_or_compute(NAME, bytes))
    yield row(
        "get_or_compute, a miss",
        "get_or_compute",
        lambda: store.get_or_compute(NAME, lambda: data),
        remove,
    )
    yield row("pop", "remove", lambda: store.pop(NAME), put)
    yield row("remove", "remove", lambda: store.remove(NAME), put)
    cached: Any = store.memoize(filled)
    try:
        yield row("memoize, a hit", "get", lambda: cached(size))
    finally:
        cached.cache_remove(size)
    with store.start_task() as task:
        yield row("Task.allocate", "Task::allocate", lambda: task.allocate(size).free())
        yield row(
            "Task.reserve_up_to and release",
            "Task::reserve_up_to",
            lambda: task.release(task.reserve_up_to(size)),
        )


def async_rows(store: spillway.Store, label: str, value: object, size: int) -> Iterator[Row]:
    import asyncio

    async def times_of_awaiting(call: Callable[[], Coroutine[Any, Any, object]]) -> list[int]:
        clock = time.perf_counter_ns
        times: list[int] = []
        end = clock() + NANOSECONDS_PER_ROW
        while (start := clock()) < end or len(times) < 2:
            await call()
            times.append(clock() - start)
        return times[1:]

    calls: list[tuple[str, str, Callable[[], Coroutine[Any, Any, object]]]] = [
        ("aput", "put", lambda: store.aput(NAME, value, replace=True)),
        ("aget", "get", lambda: store.aget(NAME)),
        ("aget_or_compute, a hit", "get", lambda: store.aget_or_compute(NAME, bytes)),
    ]
    for call, method, run in calls:
        times = asyncio.run(times_of_awaiting(run))
        yield {"call": call, "value": label, **figures(times), "beneath": method, "bytes": size}


def batch_rows(store: spillway.Store) -> Iterator[Row]:
    batch = dict.fromkeys(BATCH, filled(KIB))

    def put() -> None:
        store.put_many(batch, group=GROUP, replace=True)

    def row(call: str, run: Call, before: Call | None = None, method: str = "") -> Row:
        timed = beneath(call, method or call, run, f"{len(BATCH)} of 1 KiB bytes", KIB, before)
        return timed | {"batch": len(BATCH)}

    yield row("put_many", put)
    yield row("get_many", lambda: store.get_many(BATCH))
    yield row("prefetch", lambda: store.prefetch(BATCH))
    yield row("keys of a group", lambda: store.keys(GROUP), method="list")
    yield row("remove_many", lambda: store.remove_many(BATCH), put)
    yield row("remove_group", lambda: store.remove_group(GROUP), put)
    yield row("remove_prefix", lambda: store.remove_prefix(f"{GROUP}/"), put)


def other_rows(store: spillway.Store, blocks: int) -> Iterator[Row]:
    def miss() -> None:
        try:
            store[ABSENT]
        except KeyError:
            return

    def transport() -> None:
        with store.transport():
            pass

    names = itertools.cycle([f"fill/{random.randrange(blocks)}" for _ in range(100_000)])
    size = store.info("fill/0").size
    yield beneath("get_bytes", "get", lambda: store.get_bytes(next(names)), "any block", size)
    yield beneath("store[name]", "get", miss, "a miss")
    store.put(NAME, 1, owned=True, replace=True)
    yield beneath("in", "contains", lambda: NAME in store)
    yield beneath("info", "info", lambda: store.info(NAME))
    yield beneath("hold", "hold", lambda: store.hold(NAME).release())
    yield beneath("own", "own", lambda: store.own(NAME))
    yield beneath(
        "disown",
        "disown",
        lambda: store.disown(NAME),
        before=lambda: store.put(NAME, 1, owned=True, replace=True),
    )
    yield beneath("expect_blocks", "expect_blocks", lambda: store.expect_blocks(GROUP, 1))
    store.expect_blocks(GROUP, 0)
    yield beneath("lease_group", "lease_group", lambda: store.lease_group(f"{GROUP}-leased", 0.01))
    yield beneath("len", "report", lambda: len(store))
    yield beneath("keys", "", store.keys)
    yield beneath("iteration, to the first name", "", lambda: next(iter(store)))
    yield beneath("status", "report", store.status)
    if store.status()["persistence"]:
        yield beneath("flush", "flush", store.flush)
    yield beneath("start_task", "start_task", lambda: store.start_task().end())
    yield beneath("transport", "attach", transport)
    yield beneath("attach", "attach", lambda: spillway.attach(store.name).close())
    yield beneath("open_store", "attach", lambda: spillway.open_store(store.name).close())
    yield import_row(store)


def import_row(store: spillway.Store) -> Row:
    """In new interpreters, with bytecode cached as it is once the package is installed."""
    script = (
        "import sys, time; start = time.perf_counter_ns(); import spillway;"
        " store = spillway.attach(sys.argv[1]); print(time.perf_counter_ns() - start)"
    )
    with tempfile.TemporaryDirectory() as bytecode:
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        command = [sys.executable, "-c", script, store.name]
        times = [int(subprocess.check_output(command, env=variables)) for _ in range(8)][1:]
    return {
        "call": "import and attach",
        "value": "",
        **figures(times),
        "beneath": "attach",
        "bytes": 0,
    }


def all_rows(store: spillway.Store, blocks: int) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as directory,
        lmdb.open(directory, map_size=64 * MIB, sync=False, writemap=True) as peer,
    ):
        yield from rows_beside_lmdb(store, peer)
    yield from async_rows(store, "int", 123_456, 8)
    for label, size in SIZES.items():
        yield from async_rows(store, f"{label} bytes", filled(size), size)
        yield from sized_rows(store, label, size)
    yield from batch_rows(store)
    yield from other_rows(store, blocks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", required=True)
    parser.add_argument("--blocks", type=int, required=True, help="how many fill/N it holds")
    options = parser.parse_args()
    with spillway.attach(options.store) as store:
        try:
            for row in all_rows(store, options.blocks):
                print(json.dumps({"interface": "Python", **row}), flush=True)
        finally:
            with contextlib.suppress(spillway.Error):
                store.remove_many([NAME, *BATCH])


if __name__ == "__main__":
    main()
