"""One bounded pool of shared memory for the processes on a machine, which spills to disk.

Start with `temporary_store`, `open_store` or `attach`.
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
from spillway._opening import open_store
from spillway._raw_store import BlockInfo
from spillway._store import Store, attach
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
    "open_store",
    "temporary_store",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        if name in ("dask", "torch"):  # Optional, and slow to import.
            return importlib.import_module(f"spillway.{name}")
        raise AttributeError(f"module 'spillway' has no attribute {name!r}")
