"""Computes a value once for all processes, and never loses it for want of a place to keep it."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from spillway import _native
from spillway._codec import Encoded, encode
from spillway._errors import Error, IoError, NoMemoryError, NoSpaceError

if TYPE_CHECKING:
    from spillway._native import _Decode, _Options

_NOTHING = object()


def warn(message: str) -> None:
    """Names the user's line, however deep in this package the call is."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("spillway."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def warn_unstored(name: str, reason: Exception) -> None:
    warn(f"{name!r} was computed but could not be stored: {reason}")


def fails_again(step: Callable[..., object], *arguments: object) -> bool:
    """Tells a value's own fault from what a signal handler raised, which may be of any class."""
    try:
        step(*arguments)
    except Exception:
        return True
    return False


def get_or_compute(
    client: _native.Client,
    name: str,
    compute: Callable[[], Any],
    options: _Options,
    wait: float,
    decode: _Decode,
    unstored: Callable[[str, Exception], None] = warn_unstored,
) -> Any:
    """Tells `unstored` why, if it returns a value that is not in the store."""
    began = unpicklable = False
    value: Any = _NOTHING

    def compute_and_encode() -> Encoded:
        nonlocal began, unpicklable, value
        began = True
        value = compute()
        try:
            return encode(value)
        except Exception:
            unpicklable = fails_again(encode, value)
            raise

    shared_only = options[4]
    try:
        block = client.get_or_compute(name, compute_and_encode, options, wait)
    except Exception as error:
        if shared_only and isinstance(error, NoMemoryError):
            raise
        # Taking the name needs a row, and perhaps a spill to free one.
        if not began and isinstance(error, NoMemoryError | NoSpaceError | IoError):
            value = compute()
        if value is _NOTHING or not (unpicklable or isinstance(error, Error)):
            raise
        unstored(name, error)
        return value
    try:
        return decode(name, block)
    except Exception as error:
        if value is _NOTHING or not fails_again(decode, name, block):
            raise
        with contextlib.suppress(Error):
            client.remove(name)  # Or every later call would fail on it.
        unstored(name, error)
        return value
