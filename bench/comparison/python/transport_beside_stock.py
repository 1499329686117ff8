"""The same multiprocessing code with and without `store.transport()`.

Every byte that is sent is read by its receiver. Workers have started, and run once, beforehand.
"""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import spillway

from ..model import GIB, MIB, Figures
from .timing import mean_and_p99, median_and_slowest

WORKERS = 2
ARGUMENTS = 8
ARGUMENT_BYTES = 64 * MIB
ITEMS = 24
ITEM_BYTES = 20 * MIB
ROUNDS = 5
ROUND_TRIPS = 20_000


def fold(argument: Any) -> Any:
    return argument.reshape(4, -1).sum(axis=0)


def map_rounds(map_fold: Callable[[list[Any]], Iterable[Any]], shrink: int) -> Figures:
    count = ARGUMENT_BYTES // shrink // 8
    arguments = [np.full(count, index, np.int64) for index in range(ARGUMENTS)]

    def one_round() -> None:
        sums = [int(result.sum()) for result in map_fold(arguments)]
        assert sums == [index * count for index in range(ARGUMENTS)]

    return median_and_slowest(one_round, ROUNDS)


def executor(shrink: int) -> Figures:
    with ProcessPoolExecutor(WORKERS) as pool:
        return map_rounds(partial(pool.map, fold), shrink)


def joblib(shrink: int) -> Figures:
    from joblib import Parallel, delayed

    # A call for each round, or joblib would send its files of the first round again.
    return map_rounds(lambda arguments: Parallel(WORKERS)(map(delayed(fold), arguments)), shrink)


def produce(orders: Any, made: Any, count: int) -> None:
    for index in iter(orders.get, None):
        made.put(np.full(count, index, np.int64))
    made.put(None)


def transform(made: Any, done: Any) -> None:
    while (item := made.get()) is not None:
        done.put(item + 1)


def stages(shrink: int) -> Figures:
    count = ITEM_BYTES // shrink // 8
    queues: list[multiprocessing.Queue[Any]] = [multiprocessing.Queue(n) for n in (0, 2, 2)]
    orders, made, done = queues
    processes = [
        multiprocessing.Process(target=produce, args=(orders, made, count)),
        multiprocessing.Process(target=transform, args=(made, done)),
    ]

    def one_round() -> None:
        for index in range(ITEMS):
            orders.put(index)
        for index in range(ITEMS):
            assert done.get().sum() == (index + 1) * count

    for process in processes:
        process.start()
    try:
        return median_and_slowest(one_round, ROUNDS)
    finally:
        orders.put(None)
        for process in processes:
            process.join()


def small(_shrink: int) -> Figures:
    """Within one process, as waking another would hide the difference."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    message = {"id": 7, "name": "row", "values": np.arange(128)}

    def send_and_receive(_: int) -> None:
        writer.send(message)
        assert reader.recv()["values"][-1] == 127

    return mean_and_p99("message", send_and_receive, range(ROUND_TRIPS))


@contextlib.contextmanager
def transport(scratch: Path, shrink: int) -> Iterator[None]:
    with spillway.temporary_store(GIB // shrink, spill_dir=scratch) as store, store.transport():
        yield


def run(work: Callable[[int], Figures], through_store: bool, scratch: Path, shrink: int) -> Figures:
    with transport(scratch, shrink) if through_store else contextlib.nullcontext():
        return work(shrink)


run_executor, run_stock_executor = (partial(run, executor, side) for side in (True, False))
run_joblib, run_stock_joblib = (partial(run, joblib, side) for side in (True, False))
run_stages, run_stock_stages = (partial(run, stages, side) for side in (True, False))
run_small, run_stock_small = (partial(run, small, side) for side in (True, False))
