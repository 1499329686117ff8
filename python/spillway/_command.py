"""Runs the `spillway` command that comes with the package."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Any

from spillway import _errors

COMMAND = Path(__file__).parent / "bin" / "spillway"

_ERRORS_BY_EXIT_STATUS: dict[int, type[_errors.Error]] = {
    2: _errors.InvalidArgumentError,
    3: _errors.NoSpaceError,
    4: _errors.AlreadyExistsError,
    5: _errors.TimedOutError,
    6: _errors.NoStoreError,
}


def serve(store: str | None, flags: dict[str, Any]) -> None:
    """Returns once the store is ready. Its coordinator is detached, so Ctrl-C does not reach it."""
    _run(["serve", "--detach", *_arguments({"store": store, **flags})], "cannot start a store")


def stop(store: str) -> None:
    _run(["stop", f"--store={store}"], f"cannot stop store {store}")


def resize(store: str, flags: dict[str, Any]) -> None:
    _run(["resize", *_arguments({"store": store, **flags})], f"resizing store {store}")


def differences(store: str, flags: dict[str, Any]) -> list[str]:
    """The settings that a running store has otherwise, a line for each."""
    arguments = _arguments({"beside": store, **flags})
    return _run(["plan", *arguments], f"cannot open store {store}").splitlines()


def _run(arguments: list[str], failure: str) -> str:
    # That socket is this program's: systemd would take the coordinator for the service itself.
    # And only open_store, which passes it as a flag, may make a store persistent.
    withheld = ("NOTIFY_SOCKET", "SPILLWAY_PERSIST")
    environment = {key: value for key, value in os.environ.items() if key not in withheld}
    done = subprocess.run(
        [str(COMMAND), *arguments],
        input="",
        capture_output=True,
        errors="replace",
        env=environment,
        check=False,
    )
    if done.returncode != 0:
        reason = done.stderr.strip() or f"exit status {done.returncode}"
        raise _ERRORS_BY_EXIT_STATUS.get(done.returncode, _errors.Error)(f"{failure}: {reason}")
    return done.stdout


def _arguments(flags: dict[str, Any]) -> list[str]:
    arguments = []
    for key, given in flags.items():
        flag = "--" + key.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                text = os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else value
                arguments.append(flag if value is True else f"{flag}={text}")
    return arguments
