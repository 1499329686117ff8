"""Four Dask workers that keep results in a store, beside four stock ones."""

from __future__ import annotations

import logging
import os
import statistics
import tempfile
import time
from typing import Any

import numpy as np

import spillway
from harness import GIB, MIB, SCRATCH, Contender, Figures, pss_mib

WORKERS = 4
ARRAY_BYTES = 512 * MIB
# Room for results, in all: the store's pool, or what stock workers keep before they spill.
RESULT_BYTES = ARRAY_BYTES + 8 * MIB
JOB_BYTES = 2 * GIB
MEMORY_LIMIT = 2 * GIB


def share_one_array(client: Any, store_pids: list[int]) -> Figures:
    """The whole store is charged to the array, but not what the workers took when idle."""
    first, *others = workers = list(client.nthreads())
    for worker in workers:
        client.submit(np.sum, np.ones(8), workers=[worker], pure=False).result()
    pids = list(client.run(os.getpid).values())
    idle = pss_mib(pids)

    array = client.submit(np.ones, ARRAY_BYTES // 8, workers=[first])
    client.submit(len, array, workers=[first]).result()
    seconds = []
    for worker in others:
        start = time.perf_counter()
        client.submit(len, array, workers=[worker], pure=False).result()
        seconds.append(time.perf_counter() - start)
    sums = [client.submit(np.sum, array, workers=[worker], pure=False) for worker in workers]
    assert client.gather(sums) == [ARRAY_BYTES // 8] * WORKERS
    return {
        "array_pss_mib": pss_mib(pids + store_pids) - idle,
        "hand_over_ms": statistics.median(seconds) * 1000,
    }


def spilling_job(client: Any) -> Figures:
    """Keeps an array of four times the room, and then reads it twice."""
    import dask.array as da

    start = time.perf_counter()
    array = da.random.default_rng(1).random(JOB_BYTES // 8, chunks=2 * MIB).persist()
    spread = abs(array - array.mean().compute()).mean().compute()
    assert abs(spread - 0.25) < 1e-3
    return {"spilling_job_s": time.perf_counter() - start}


def limit_stock_results(dask_worker: Any) -> None:
    if hasattr(dask_worker.data, "fast"):
        dask_worker.data.fast.n = RESULT_BYTES // WORKERS


def measure(store_pids: list[int], **options: Any) -> Figures:
    import dask
    from distributed import Client, LocalCluster

    with (
        # This would drop the replicas that are to be counted.
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        tempfile.TemporaryDirectory(dir=SCRATCH) as scratch,
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            dashboard_address=None,
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        figures = share_one_array(client, store_pids)
        while any(client.has_what().values()):
            time.sleep(0.05)
        client.run(limit_stock_results)
        client.run(exec, "import dask.array")
        return figures | spilling_job(client)


def run_spillway() -> Figures:
    from spillway.dask import Nanny

    with spillway.temporary_store(RESULT_BYTES, spill_dir=SCRATCH) as store:
        return measure([store.status()["coordinator_pid"]], worker_class=Nanny)


CONTENDERS = [
    Contender("spillway", run_spillway, engine="distributed"),
    Contender("stock", lambda: measure([]), engine="distributed"),
]
