"""One bounded pool of shared memory for the processes on a machine, which spills to disk.

Start with `temporary_store` or `attach`.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from spillway._errors import (
    AlreadyExistsError,
    CorruptError,
    Error,
    IncompatibleError,
    InvalidArgumentError,
    IoError,
    NoMemoryError,
    NoSpaceError,
    NoStoreError,
    NotFoundError,
    PermissionDeniedError,
    TimedOutError,
    WrongTypeError,
)
from spillway._handles import Hold, Page, Task, Writer
from spillway._native import __version__
from spillway._store import BlockInfo, Store, attach
from spillway._streams import StreamWriter
from spillway._temporary import temporary_store

__all__ = [
    "AlreadyExistsError",
    "BlockInfo",
    "CorruptError",
    "Error",
    "Hold",
    "IncompatibleError",
    "InvalidArgumentError",
    "IoError",
    "NoMemoryError",
    "NoSpaceError",
    "NoStoreError",
    "NotFoundError",
    "Page",
    "PermissionDeniedError",
    "Store",
    "StreamWriter",
    "Task",
    "TimedOutError",
    "Writer",
    "WrongTypeError",
    "__version__",
    "attach",
    "temporary_store",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        if name == "dask":  # Optional, and slow to import.
            return importlib.import_module("spillway.dask")
        raise AttributeError(f"module 'spillway' has no attribute {name!r}")
