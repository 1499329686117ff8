"""One bounded pool of shared memory for the processes on a machine, which spills to disk.

Start with `temporary_store`, `open_store` or `attach`.
"""

import importlib
from typing import TYPE_CHECKING

from spillway._client.handles import Hold, Page, Task, Writer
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
from spillway._native import __version__
from spillway._store import Store, attach

if TYPE_CHECKING:
    from spillway._client.block_info import BlockInfo
    from spillway._client.streams import StreamWriter
    from spillway._opening import open_store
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

# These are imported on first use, as they would take several times as long as all that an attach,
# a get and a put need. Within the package, `spillway._module` does that.
_LATER_NAMES = {
    "BlockInfo": "_client.block_info",
    "StreamWriter": "_client.streams",
    "open_store": "_opening",
    "temporary_store": "_temporary",
}
_LATER_MODULES = {"dask", "torch", "_async", "_async_caching", "_caching", "_codec", "_waiting"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _LATER_MODULES:
            return importlib.import_module(f"spillway.{name}")
        if name not in _LATER_NAMES:
            raise AttributeError(f"module 'spillway' has no attribute {name!r}")
        found = getattr(importlib.import_module(f"spillway.{_LATER_NAMES[name]}"), name)
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
