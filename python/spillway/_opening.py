"""A store that is started by whoever needs it first, and outlives them."""

from __future__ import annotations

import os
import time
import warnings
from typing import Any

from spillway import _command, _native
from spillway._errors import AlreadyExistsError, InvalidArgumentError, NoStoreError, TimedOutError
from spillway._store import DEFAULT_TIMEOUT, Store

_PAUSE = 0.02
# These are about the coordinator's process, and not about the store.
_OF_SERVING = ("detach", "keep", "exit_with", "http", "log_level", "log_file")


def open_store(
    store: str | None = None,
    memory: int | str | None = None,
    *,
    persist: str | os.PathLike[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    allow_pickle: bool = True,
    **flags: Any,
) -> Store:
    """Attaches to a store, and starts it first if it is not being served. Many may call at once.

    The store outlives the caller, until `spillway stop`. With `persist`, a directory, its blocks
    outlive that too; the default is $SPILLWAY_PERSIST. `memory` and the other keywords are flags of
    `spillway serve`, as for `temporary_store`, and count only for the caller that starts it. Others
    are warned if the store has them otherwise.
    """
    if persist is not None and not isinstance(persist, str | os.PathLike):
        raise TypeError(f"persist must be the path of a directory, not {type(persist).__name__}")
    if persist is None:
        persist = os.environ.get("SPILLWAY_PERSIST") or None
    seconds = _native.seconds(timeout, "timeout")
    deadline = None
    was_busy = True
    has_started_it = False
    while (attached := _attach_if_served(store, timeout, allow_pickle)) is None:
        try:
            _command.serve(store or None, {"memory": memory, "persist": persist, **flags})
            has_started_it = True
        except AlreadyExistsError as error:
            # Twice in a row, since the coordinator that was in the way may only just have gone.
            is_busy = _native.has_coordinator(store or "")
            if not (is_busy or was_busy):
                raise  # Waiting will not help: another store has the directory, say.
            was_busy = is_busy
            deadline = deadline or time.monotonic() + seconds
            if time.monotonic() > deadline:
                raise TimedOutError(f"waited {timeout} s for the store: {error}") from None
            time.sleep(_PAUSE)
    if persist is not None:
        _require_kept_in(attached, persist)
    if not has_started_it:
        _warn_if_otherwise(attached, {"memory": memory, **flags})
    return attached


def _warn_if_otherwise(store: Store, flags: dict[str, Any]) -> None:
    asked = {
        key: value for key, value in flags.items() if value is not None and key not in _OF_SERVING
    }
    if asked and (differences := _command.differences(store.name, asked)):
        warnings.warn(
            f"store {store.name} is already running, with other settings, which stay"
            f" ({'; '.join(differences)})."
            " `store.resize()` or `spillway resize` changes its sizes, spill_limit and when_full;"
            " the others need `spillway stop`",
            RuntimeWarning,
            stacklevel=3,
        )


def _require_kept_in(store: Store, directory: str | os.PathLike[str]) -> None:
    """Other settings may differ, but a caller that relies on this one would lose its data."""
    status = store.status()
    persistence = status["persistence"]
    kept_in = persistence and persistence["directory"]
    # The report is UTF-8, which a path need not be.
    if kept_in != os.fsencode(os.path.realpath(directory)).decode(errors="replace"):
        store.close()
        how = f"kept in {kept_in}" if kept_in else "scratch space"
        raise InvalidArgumentError(
            f"store {store.name} is running, and is {how}, not kept in {os.fspath(directory)};"
            " choose another name"
        )
    for notice in status["notices"]:
        if "is on a file system in memory" in notice:
            warnings.warn(notice, RuntimeWarning, stacklevel=3)


def _attach_if_served(name: str | None, timeout: float, allow_pickle: bool) -> Store | None:
    try:
        store = Store(_native.attach("" if name is None else name, timeout), timeout, allow_pickle)
        return store if store.status()["coordinator_alive"] else None
    except NoStoreError:
        return None
