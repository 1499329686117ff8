"""The worker."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import distributed
from distributed.comm.core import Comm

from spillway._errors import InvalidArgumentError
from spillway.dask._claims import FAMILY, owner_of
from spillway.dask._memory import unshared_rss
from spillway.dask._results import Form, Results, wanted_form

_HANDSHAKE_FIELD = "spillway-store"


class Worker(distributed.Worker):
    """A Dask worker that keeps its results in `store`, which is as for `spillway.attach`.

    Run it under `Nanny`, or under none: Dask's own would count shared memory against it.
    """

    def __init__(self, *args: Any, store: str | None = None, **kwargs: Any) -> None:
        if kwargs.pop("data", None) is not None:
            raise InvalidArgumentError("this worker keeps its data in the store; leave out `data`")
        owner = owner_of(store)
        self._store_id = owner.store.id
        super().__init__(*args, data=Results(owner), **kwargs)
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
        peer_store = comm.remote_info.get(_HANDSHAKE_FIELD)
        if peer_store == self._store_id and serializers is None:
            form, serializers = Form.CLAIM, [FAMILY, "dask", "pickle"]
        else:
            # Dask passes on the read-only flag, and clients expect results that they can change.
            form = Form.COPY if peer_store is None else Form.VIEW
        token = wanted_form.set(form)
        try:
            return await super().get_data(comm, keys, who, serializers)
        finally:
            wanted_form.reset(token)

    async def close(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return await super().close(*args, **kwargs)
        finally:
            self.data.clear()  # Without a nanny, the process may live on.
