"""The memory of eight processes that have each read all of one 1 GiB array."""

from __future__ import annotations

import multiprocessing
import os
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import spillway

from ..model import GIB, MIB, Figures
from .pss import pss_mib

READERS = 8
ARRAY_BYTES = GIB


def read(store: spillway.Store, parent: Connection) -> None:
    array = store.get("array")
    parent.send(float(array.sum()))
    parent.recv()


def run_spillway(scratch: Path, shrink: int) -> Figures:
    length = ARRAY_BYTES // shrink // 8
    context = multiprocessing.get_context("spawn")
    with spillway.temporary_store(length * 8 + MIB, spill_dir=scratch) as store:
        store.put("array", np.ones(length))
        pipes = [context.Pipe() for _ in range(READERS)]
        readers = [context.Process(target=read, args=(store, end), daemon=True) for _, end in pipes]
        for reader, (_, end) in zip(readers, pipes, strict=True):
            reader.start()
            end.close()
        assert [pipe.recv() for pipe, _ in pipes] == [length] * READERS
        # The writer and the coordinator map the array too, and so carry a share of it.
        others = [os.getpid(), store.status()["coordinator_pid"]]
        pids = [reader.pid or 0 for reader in readers]
        figures = {"readers_pss_mib": pss_mib(pids), "with_store_pss_mib": pss_mib(pids + others)}
        for reader, (pipe, _) in zip(readers, pipes, strict=True):
            pipe.send(None)
            reader.join()
        return figures
