"""The nanny: finds or starts the store, and restarts its worker for unshared memory only."""

from __future__ import annotations

import logging
import os
import weakref
from functools import partial
from typing import Any

import distributed

import spillway
from spillway._temporary import Coordinator
from spillway.dask._memory import unshared_rss
from spillway.dask._worker import Worker

logger = logging.getLogger("spillway.dask")

# The store that this process started, if any, with the nannies that use it.
_started: weakref.WeakKeyDictionary[distributed.Nanny, Coordinator] = weakref.WeakKeyDictionary()


class Nanny(distributed.Nanny):
    """A Dask nanny for a `Worker`, to pass as `LocalCluster(worker_class=...)`.

    The keyword `store` is as for `spillway.attach`. If no store is named and the default one is not
    running, the nannies of this process share a temporary one.
    """

    async def start_unsafe(self) -> Any:
        dask_setup(self)
        return await super().start_unsafe()  # type: ignore[no-untyped-call]

    async def close(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return await super().close(*args, **kwargs)
        finally:
            _started.pop(self, None)


def dask_setup(nanny: distributed.Nanny) -> None:
    """Makes any nanny behave as `Nanny`. Dask calls this for `--preload-nanny spillway.dask`."""
    if not isinstance(nanny, distributed.Nanny):
        raise spillway.InvalidArgumentError(
            "load spillway.dask with --preload-nanny, not --preload"
        )
    if nanny.Worker is distributed.Worker:
        nanny.Worker = Worker
    elif not issubclass(nanny.Worker, Worker):
        raise spillway.InvalidArgumentError(
            f"worker class {nanny.Worker.__name__} must derive from spillway.dask.Worker"
        )
    nanny.worker_kwargs["store"] = _choose_store(nanny)
    if monitor := nanny.periodic_callbacks.get("memory_monitor"):
        monitor.callback = partial(_watch_memory, nanny)


def _choose_store(nanny: distributed.Nanny) -> str:
    named = (
        nanny.worker_kwargs.get("store")
        or nanny.env.get("SPILLWAY_STORE")
        or os.environ.get("SPILLWAY_STORE")
    )
    coordinator = None if named else next(iter(_started.values()), None)
    if coordinator is None:
        try:
            return spillway.attach(named).name
        except spillway.NoStoreError:
            if named:
                raise
        coordinator = Coordinator({})
        logger.info("No store is running, so workers share the temporary %s", coordinator.store)
    _started[nanny] = coordinator
    return coordinator.store


def _watch_memory(nanny: distributed.Nanny) -> None:
    """Lets Dask's monitor, which goes by RSS, act only when it would be right to."""
    manager = nanny.memory_manager
    if nanny.pid is None or manager.memory_limit is None:
        return
    try:
        used = unshared_rss(nanny.pid)
    except OSError:
        return  # The worker has just ended.
    if used > manager.memory_limit * manager.memory_terminate_fraction:
        manager.memory_monitor(nanny)
