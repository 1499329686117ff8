"""Blocks as binary files, in bounded memory whatever their size."""

from __future__ import annotations

import io
import threading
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
        self._lock = threading.RLock()  # The GIL is released while the stream is in use.

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        with self._lock:
            return self._open_stream().write(data)

    def tell(self) -> int:
        with self._lock:
            return self._open_stream().size()

    def close(self) -> None:
        self._finish(seal=True)

    def abort(self) -> None:
        """Closes the file and gives back the name and the memory, unless the block is sealed."""
        self._finish(seal=False)

    def _open_stream(self) -> _native.StreamWriter:
        if self.closed:
            raise InvalidArgumentError("the stream is already sealed or aborted")
        return self._stream

    def _finish(self, seal: bool) -> None:
        with self._lock:
            if self.closed:
                return
            super().close()
            if seal:
                self._stream.seal()
            else:
                self._stream.abort()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._finish(seal=kind is None)

    def __del__(self) -> None:
        self.abort()


class RawReader(io.RawIOBase):
    """For use inside an `io.BufferedReader`, which keeps threads apart and checks for closing."""

    def __init__(self, stream: _native.StreamReader) -> None:
        self._stream = stream
        self._size = stream.size()
        self._position = 0  # Unlike the stream's, a file's position may lie past the end.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, into: Any, /) -> int:
        count = self._stream.readinto(into)
        self._position += count
        return count

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        if whence not in origins or origins[whence] + offset < 0:
            raise InvalidArgumentError(f"cannot seek to offset {offset} with whence {whence}")
        position = origins[whence] + offset
        self._stream.seek(min(position, self._size))
        self._position = position
        return position

    def close(self) -> None:
        if not self.closed:
            super().close()
            del self._stream  # Ends the hold on the block.
