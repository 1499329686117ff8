"""Four Dask workers that keep results in a store, beside four stock ones."""

from __future__ import annotations

import logging
import os
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

import spillway

from ..model import GIB, MIB, Figures
from .pss import pss_mib

WORKERS = 4
ARRAY_BYTES = 512 * MIB
# Room for results, in all: the store's pool, or what stock workers keep before they spill.
RESULT_BYTES = ARRAY_BYTES + 8 * MIB
JOB_BYTES = 2 * GIB
MEMORY_LIMIT = 2 * GIB


def share_one_array(client: Any, store_pids: list[int], length: int) -> Figures:
    """The whole store is charged to the array, but not what the workers took when idle."""
    first, *others = workers = list(client.nthreads())
    for worker in workers:
        client.submit(np.sum, np.ones(8), workers=[worker], pure=False).result()
    pids = list(client.run(os.getpid).values())
    idle = pss_mib(pids)

    array = client.submit(np.ones, length, workers=[first])
    client.submit(len, array, workers=[first]).result()
    seconds = []
    for worker in others:
        start = time.perf_counter()
        client.submit(len, array, workers=[worker], pure=False).result()
        seconds.append(time.perf_counter() - start)
    sums = [client.submit(np.sum, array, workers=[worker], pure=False) for worker in workers]
    assert client.gather(sums) == [length] * WORKERS
    return {
        "array_pss_mib": pss_mib(pids + store_pids) - idle,
        "hand_over_ms": statistics.median(seconds) * 1000,
    }


def spilling_job(client: Any, shrink: int) -> Figures:
    """Keeps an array of four times the room, and then reads it twice."""
    import dask.array as da

    start = time.perf_counter()
    generator = da.random.default_rng(1)
    array = generator.random(JOB_BYTES // shrink // 8, chunks=2 * MIB // shrink).persist()
    spread = abs(array - array.mean().compute()).mean().compute()
    assert abs(spread - 0.25) < 1e-3
    return {"spilling_job_s": time.perf_counter() - start}


def limit_stock_results(room: int, dask_worker: Any) -> None:
    if hasattr(dask_worker.data, "fast"):
        dask_worker.data.fast.n = room // WORKERS


def measure(scratch: Path, shrink: int, store_pids: list[int], **options: Any) -> Figures:
    import dask
    from distributed import Client, LocalCluster

    with (
        # This would drop the replicas that are to be counted.
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            dashboard_address=None,
            local_directory=str(scratch),
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        figures = share_one_array(client, store_pids, ARRAY_BYTES // shrink // 8)
        while any(client.has_what().values()):
            time.sleep(0.05)
        client.run(limit_stock_results, RESULT_BYTES // shrink)
        client.run(exec, "import dask.array")
        return figures | spilling_job(client, shrink)


def run_spillway(scratch: Path, shrink: int) -> Figures:
    from spillway.dask import Nanny

    with spillway.temporary_store(RESULT_BYTES // shrink, spill_dir=scratch) as store:
        return measure(scratch, shrink, [store.status()["coordinator_pid"]], worker_class=Nanny)


def run_stock(scratch: Path, shrink: int) -> Figures:
    return measure(scratch, shrink, [])
