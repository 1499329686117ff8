"""Blocks as binary files, in bounded memory whatever their size."""

from __future__ import annotations

import dis
import io
import os
import sys
import weakref
from types import CodeType, FrameType, TracebackType
from typing import Any

from spillway import _native
from spillway._errors import InvalidArgumentError


def _is_leaving_with_on_error(frame: FrameType | None) -> bool:
    """Whether this frame or a caller is in the exit of a `with` whose body has raised."""
    while frame is not None:
        if dis.opname[frame.f_code.co_code[frame.f_lasti]] == "WITH_EXCEPT_START":
            return True
        frame = frame.f_back
    return False


def _call_site() -> tuple[CodeType, int] | None:
    """Where Python called the method that asks, or called the wrapper in C that called it."""
    caller = sys._getframe(1).f_back
    return None if caller is None else (caller.f_code, caller.f_lasti)


class StreamWriter(io.BufferedIOBase):
    """A block of unknown size; see `Store.create_stream`.

    `close` seals it. An exception out of its `with`, or out of that of a wrapper that closes it,
    aborts it, and so does dropping it unclosed.
    """

    def __init__(self, stream: _native.StreamWriter) -> None:
        self._stream = stream
        self._earlier_error = sys.exc_info()[1]  # A stream that reports it is not cut short by it.
        self._refused_at: tuple[CodeType, int] | None = None
        self._wrapper_dropped = False

    @property
    def closed(self) -> bool:
        return not self._stream.is_open()

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        self._refused_at = None
        try:
            return self._stream.write(data)
        except BaseException:
            self._refused_at = _call_site()
            raise

    def tell(self) -> int:
        return self._stream.size()

    def _dealloc_warn(self, wrapper: object) -> None:
        """The wrappers of `io` call this when they are dropped unclosed, and then `close`."""
        self._wrapper_dropped = True

    def close(self) -> None:
        if self._wrapper_dropped:
            self._wrapper_dropped = False
            return
        # A wrapper closes its file in the same way when all is not well, and says nothing of it.
        lost_last_flush = self._refused_at is not None and self._refused_at == _call_site()
        error = sys.exc_info()[1]
        is_new = error is not None and error is not self._earlier_error
        if lost_last_flush or (is_new and _is_leaving_with_on_error(sys._getframe())):
            self.abort()
        else:
            self._seal()

    def _seal(self) -> None:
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
                self._seal()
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
