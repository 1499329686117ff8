"""One exception per status code of the C++ client. Each is also the built-in one that fits."""

import operator
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any


class _Nothing:
    def __repr__(self) -> str:
        return "<raise KeyError>"


# In place of a value, and so of a default, where None could be one.
NOTHING: Any = _Nothing()


class Error(Exception):
    """The base of all that Spillway raises.

    From a batch call, `failures` has the error of each name that failed. Otherwise it is empty.
    """

    failures: Mapping[str, "Error"] = MappingProxyType({})


class NotFoundError(Error, KeyError):
    """There is no such block."""

    __str__ = Exception.__str__  # KeyError would show the message in quotes.


class InvalidArgumentError(Error, ValueError):
    """A bad name, size or setting, or a handle that is spent."""


# In the other order MemoryError.__new__ refuses the class, and Dask unpickles errors through that.
class NoMemoryError(MemoryError, Error):
    """The pool cannot admit the request."""


class NoSpaceError(Error, OSError):
    """The disk or /dev/shm is full, or a limit on a count is reached."""


class AlreadyExistsError(Error, FileExistsError):
    """The name is taken."""


class TimedOutError(Error, TimeoutError):
    """A wait ran out."""


class NoStoreError(Error, ConnectionError):
    """The store does not exist, or has been stopped."""


class IoError(Error, OSError):
    """A system call failed."""


class CorruptError(Error, OSError):
    """Stored bytes failed verification."""


class WrongTypeError(Error, TypeError):
    """The block is a typed C++ value, or a pickle that is not allowed. `get_bytes` reads it."""


class PermissionDeniedError(Error, PermissionError):
    """The store or a directory is not ours to use."""


class IncompatibleError(Error):
    """The store has another layout version."""


for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = "spillway"  # As tracebacks and pickles name them.


def unsigned(number: int, what: str = "size") -> int:
    """Checks a number that C++ takes as 64 unsigned bits."""
    number = operator.index(number)
    if not 0 <= number < 1 << 63:
        raise InvalidArgumentError(f"{what} must be from 0 to 2**63 - 1, not {number}")
    return number
