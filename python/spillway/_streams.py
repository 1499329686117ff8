"""Blocks as binary files, in bounded memory whatever their size."""

from __future__ import annotations

import io
import os
import weakref
from types import TracebackType
from typing import Any

from spillway import _native
from spillway._errors import InvalidArgumentError


class StreamWriter(io.BufferedIOBase):
    """A block of unknown size; see `Store.create_stream`.

    `close` seals it. An exception out of its `with` aborts it, and so does dropping it unclosed.
    """

    def __init__(self, stream: _native.StreamWriter) -> None:
        self._stream = stream

    @property
    def closed(self) -> bool:
        return not self._stream.is_open()

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        return self._stream.write(data)

    def tell(self) -> int:
        return self._stream.size()

    def close(self) -> None:
        try:
            self._stream.seal()
        finally:
            if self.closed:  # A seal that was refused has left it open.
                super().close()

    def abort(self) -> None:
        """Closes the file and gives back the name and the memory, unless the block is sealed."""
        self._stream.abort()
        super().close()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if kind is None and not self._stream.inherited():
                self.close()
        finally:
            self.abort()

    def __del__(self) -> None:
        self.abort()


class RawReader(io.RawIOBase):
    """For use inside an `io.BufferedReader`, which keeps threads' reads whole."""

    def __init__(self, stream: _native.StreamReader) -> None:
        self._stream = stream
        self._size = stream.size()
        self._position = 0  # It may lie past the end.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, into: Any, /) -> int:
        count = self._stream.read_into(min(self._position, self._size), into)
        self._position += count
        return count

    def readall(self) -> bytes:
        rest = self._stream.read_rest(min(self._position, self._size))
        self._position += len(rest)
        return rest

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        if whence not in origins or origins[whence] + offset < 0:
            raise InvalidArgumentError(f"cannot seek to offset {offset} with whence {whence}")
        self._position = origins[whence] + offset
        return self._position

    def close(self) -> None:
        super().close()
        self._stream.close()


_readers: weakref.WeakSet[io.BufferedReader] = weakref.WeakSet()


def buffered_reader(stream: _native.StreamReader) -> io.BufferedReader:
    reader: io.BufferedReader = io.BufferedReader(RawReader(stream))
    _readers.add(reader)
    return reader


def _renew_locks() -> None:
    """A thread that the child lacks may hold a reader's lock, which only `__init__` replaces."""
    for reader in _readers:
        if reader.raw is not None:  # Else it is detached.
            io.BufferedReader.__init__(reader, reader.raw)


os.register_at_fork(after_in_child=_renew_locks)
