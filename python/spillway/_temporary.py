"""A store that lasts as long as its owner."""

from __future__ import annotations

import multiprocessing
import os
import secrets
import subprocess
import warnings
import weakref
from pathlib import Path
from typing import Any

from spillway import _native
from spillway._errors import Error, InvalidArgumentError, NoSpaceError
from spillway._store import DEFAULT_TIMEOUT, Store

COMMAND = Path(__file__).parent / "bin" / "spillway"

_VARIABLE = "SPILLWAY_STORE"
_ERRORS_BY_EXIT_STATUS: dict[int, type[Error]] = {2: InvalidArgumentError, 3: NoSpaceError}
_NO_SUCH_STORE = 6


class Coordinator:
    """A running `spillway serve`, whose store goes with this object or with this process."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self.store = f"python-{os.getpid()}-{secrets.token_hex(4)}"
        self.stop = weakref.finalize(self, _stop, self.store, os.getpid())
        # Detached, it is out of reach of Ctrl-C, which must not stop the store under its owner.
        serve = ["serve", "--detach", f"--store={self.store}", f"--exit-with={os.getpid()}"]
        done = _run(serve + _arguments(flags))
        if done.returncode != 0:
            reason = done.stderr.strip() or f"exit status {done.returncode}"
            error = _ERRORS_BY_EXIT_STATUS.get(done.returncode, Error)
            raise error(f"cannot start a store: {reason}")


def _run(arguments: list[str]) -> subprocess.CompletedProcess[str]:
    command = [str(COMMAND), *arguments]
    return subprocess.run(command, input="", capture_output=True, errors="replace", check=False)


def _arguments(flags: dict[str, Any]) -> list[str]:
    arguments = []
    for key, given in flags.items():
        if key in ("store", "keep", "exit_with"):
            raise InvalidArgumentError(f"a temporary store takes no {key}; use `spillway serve`")
        flag = "--" + key.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                arguments.append(flag if value is True else f"{flag}={value}")
    return arguments


def _stop(store: str, owner: int) -> None:
    if os.getpid() != owner:
        return
    done = _run(["stop", f"--store={store}"])
    if done.returncode not in (0, _NO_SUCH_STORE):
        warnings.warn(f"cannot stop store {store}: {done.stderr}", RuntimeWarning, stacklevel=1)


def _set_variable(store: str | None) -> _Variable:
    if store is None:
        os.environ.pop(_VARIABLE, None)
    else:
        os.environ[_VARIABLE] = store
    return _Variable()


class _Variable:
    """Unpickles by giving the receiver the sender's $SPILLWAY_STORE.

    A fork server's children have the environment from when the server started. But multiprocessing
    pickles its parent's configuration for each of them, so one of these is kept there.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _set_variable, (os.environ.get(_VARIABLE),)


# What $SPILLWAY_STORE was before, then the open temporary stores. They may close in any order.
_defaults: list[str | None] = []


def _push_default(store: str) -> None:
    if len(_defaults) <= 1:
        _defaults[:] = [os.environ.get(_VARIABLE)]
    _defaults.append(store)
    getattr(multiprocessing.current_process(), "_config", {})[_VARIABLE] = _set_variable(store)


def _pop_default(store: str) -> None:
    _defaults.remove(store)
    if os.environ.get(_VARIABLE) == store:
        _set_variable(_defaults[-1])


class _TemporaryStore(Store):
    def __init__(self, coordinator: Coordinator, timeout: float) -> None:
        super().__init__(_native.attach(coordinator.store, timeout), timeout)
        self._coordinator = coordinator
        _push_default(self.name)
        self._restore_default = weakref.finalize(self, _pop_default, self.name)

    def close(self) -> None:
        super().close()
        self._restore_default()
        self._coordinator.stop()


def temporary_store(
    memory: int | str | None = None, *, timeout: float = DEFAULT_TIMEOUT, **flags: Any
) -> Store:
    """Starts a store of this process's own, which child processes find with `attach()`.

    It is removed, with its spill files, when the returned object is closed or collected, or when
    this process ends, even by kill -9. `memory` is the size of the pool, such as "2g". Other
    keywords are flags of `spillway serve`: `spill_dir="/scratch"` is `--spill-dir /scratch`.
    """
    return _TemporaryStore(Coordinator({"memory": memory, **flags}), timeout)
