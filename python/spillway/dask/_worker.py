"""The worker."""

from __future__ import annotations

import logging
from collections.abc import Collection
from typing import Any

import distributed
from dask.typing import Key
from distributed.comm.core import Comm
from distributed.metrics import time
from distributed.worker_state_machine import (
    ExecuteFailureEvent,
    FreeKeysEvent,
    RescheduleEvent,
    RescheduleMsg,
    StateMachineEvent,
)

from spillway._errors import InvalidArgumentError
from spillway.dask._claims import FAMILY, owner_of
from spillway.dask._memory import unshared_rss
from spillway.dask._results import Results, UnreadableError, wants_claims

_HANDSHAKE_FIELD = "spillway-store"

logger = logging.getLogger("spillway.dask")


class Worker(distributed.Worker):
    """A Dask worker that keeps its results in `store`, which is as for `spillway.attach`.

    Run it under `Nanny`, or under none: Dask's own would count shared memory against it.
    """

    def __init__(self, *args: Any, store: str | None = None, **kwargs: Any) -> None:
        if kwargs.pop("data", None) is not None:
            raise InvalidArgumentError("this worker keeps its data in the store; leave out `data`")
        owner = owner_of(store)
        self._store_id = owner.store.id
        super().__init__(*args, **kwargs)
        self._results = self.state.data = self.memory_manager.data = Results(owner, self.data)
        self.monitor.get_process_memory = unshared_rss  # type: ignore[method-assign]
        # Every connection on which this worker fetches results tells the peer which store it has.
        overrides = {_HANDSHAKE_FIELD: self._store_id}
        self.rpc.connection_args = {**self.rpc.connection_args, "handshake_overrides": overrides}

    async def get_data(
        self,
        comm: Comm,
        keys: Collection[str],
        who: str | None = None,
        serializers: list[str] | None = None,
    ) -> Any:
        by_name = comm.remote_info.get(_HANDSHAKE_FIELD) == self._store_id and serializers is None
        if by_name:
            serializers = [FAMILY, "dask", "pickle"]
        token = wants_claims.set(by_name)
        try:
            while True:
                transfers = self.transfer_outgoing_count
                try:
                    return await super().get_data(comm, keys, who, serializers)
                except UnreadableError as error:
                    # Dask has counted a transfer that it will never end. Nothing else has run.
                    self.transfer_outgoing_count = transfers
                    logger.warning("%s", error)
                if not self._give_up_lost_results():
                    return {"status": "busy"}
        finally:
            wants_claims.reset(token)

    async def execute(self, key: Key, *, stimulus_id: str) -> StateMachineEvent:
        # The disk then reads this task's inputs together, and the next one's while this one runs.
        tasks = [self.state.tasks[key], *self.state.ready.peekn(1)]
        self._results.prefetch(one.key for task in tasks for one in task.dependencies)
        event: StateMachineEvent = await super().execute(key, stimulus_id=stimulus_id)
        if not isinstance(event, ExecuteFailureEvent):
            return event
        self._give_up_lost_results()
        task = self.state.tasks[key]
        if task.state == "executing" and any(one.state != "memory" for one in task.dependencies):
            return RescheduleEvent(key=key, stimulus_id=event.stimulus_id)
        return event

    def _give_up_lost_results(self) -> bool:
        """Has the scheduler find or compute them again, and says whether there were any."""
        lost = list(self._results.lost)
        if not lost:
            return False
        waiting = {
            dependent.key
            for key in lost
            for dependent in self.state.tasks[key].dependents
            if dependent.state in ("waiting", "ready", "constrained")
        }
        stimulus_id = f"results-lost-{time()}"
        self.handle_stimulus(FreeKeysEvent(keys=[*lost, *waiting], stimulus_id=stimulus_id))
        for key in waiting:
            self.batched_send(RescheduleMsg(key=key, stimulus_id=stimulus_id).to_dict())
        return True

    async def close(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return await super().close(*args, **kwargs)
        finally:
            self.data.clear()  # Without a nanny, the process may live on.
