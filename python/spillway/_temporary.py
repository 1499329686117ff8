"""A store that lasts as long as its owner."""

from __future__ import annotations

import multiprocessing
import os
import secrets
import warnings
import weakref
from typing import Any

from spillway import _command, _native
from spillway._client.connecting import VARIABLE, new_temporary_name
from spillway._errors import Error, InvalidArgumentError, NoStoreError
from spillway._store import DEFAULT_TIMEOUT, Store


class Coordinator:
    """A running `spillway serve`, whose store goes with this object or with this process."""

    def __init__(self, flags: dict[str, Any], store: str | None = None) -> None:
        for key in ("store", "keep", "exit_with", "persist"):
            if key in flags:
                raise InvalidArgumentError(f"a temporary store takes no {key}; use open_store")
        self.store = store or f"python-{os.getpid()}-{secrets.token_hex(4)}"
        self.stop = weakref.finalize(self, _stop, self.store, os.getpid())
        _command.serve(self.store, {"exit_with": os.getpid(), **flags})


def _stop(store: str, owner: int) -> None:
    if os.getpid() != owner:
        return
    try:
        _command.stop(store)
    except NoStoreError:
        pass
    except Error as error:
        warnings.warn(str(error), RuntimeWarning, stacklevel=1)


def _set_variable(store: str | None) -> _Variable:
    if store is None:
        os.environ.pop(VARIABLE, None)
    else:
        os.environ[VARIABLE] = store
    return _Variable()


class _Variable:
    """Unpickles by giving the receiver the sender's $SPILLWAY_STORE.

    A fork server's children have the environment from when the server started. But multiprocessing
    pickles its parent's configuration for each of them, so one of these is kept there.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _set_variable, (os.environ.get(VARIABLE),)


# What $SPILLWAY_STORE was before, then the open temporary stores. They may close in any order.
_defaults: list[str | None] = []


def _push_default(store: str) -> None:
    if len(_defaults) <= 1:
        _defaults[:] = [os.environ.get(VARIABLE)]
    _defaults.append(store)
    getattr(multiprocessing.current_process(), "_config", {})[VARIABLE] = _set_variable(store)


def _pop_default(store: str) -> None:
    _defaults.remove(store)
    if os.environ.get(VARIABLE) == store:
        _set_variable(_defaults[-1])


class _TemporaryStore(Store):
    def __init__(self, coordinator: Coordinator, timeout: float, allow_pickle: bool) -> None:
        super().__init__(_native.attach(coordinator.store, timeout), timeout, allow_pickle)
        self._coordinator = coordinator
        _push_default(self.name)
        self._restore_default = weakref.finalize(self, _pop_default, self.name)

    def close(self) -> None:
        super().close()
        self._restore_default()
        self._coordinator.stop()


def temporary_store(
    memory: int | str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    allow_pickle: bool = True,
    **flags: Any,
) -> Store:
    """Starts a store of this process's own, which child processes find with `attach()`.

    It is removed, with its spill files, when the returned object is closed or collected, or when
    this process ends, even by kill -9. `memory` is the size of the pool, such as "2g". Other
    keywords are flags of `spillway serve`: `spill_dir="/scratch"` is `--spill-dir /scratch`.
    """
    _native.seconds(timeout, "timeout")
    coordinator = Coordinator({"memory": memory, **flags}, new_temporary_name())
    return _TemporaryStore(coordinator, timeout, allow_pickle)
