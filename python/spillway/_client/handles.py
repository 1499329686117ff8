"""Handles that give something back at the end of a `with`, or else when they are collected."""

from __future__ import annotations

import os
from types import TracebackType
from typing import Literal, TypeAlias

from spillway import _native
from spillway._errors import unsigned

Pool: TypeAlias = Literal["on_heap", "off_heap"]

os.register_at_fork(after_in_child=_native.detach_unpinned_buffers)


class Writer:
    """A block being written in place; see `Store.create`.

    `with` gives the buffer, seals on success and aborts on an exception. Either way the buffer is
    then released, and arrays that were made from it become private copies.
    """

    def __init__(self, writer: _native.Writer) -> None:
        self._writer = writer

    @property
    def buffer(self) -> memoryview:
        """The block's bytes: writable, and zeroes at first."""
        return self._writer.buffer()

    def seal(self) -> None:
        """Makes the block visible. If that fails, it is aborted."""
        self._writer.seal()

    def abort(self) -> None:
        """Gives back the name and the memory, unless the block is sealed."""
        self._writer.abort()

    def __enter__(self) -> memoryview:
        return self.buffer

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None and self._writer.is_open() and not self._writer.inherited():
            self.seal()
        else:
            self.abort()


class Hold:
    """Keeps a block from being evicted; see `Store.hold`."""

    def __init__(self, hold: _native.Hold) -> None:
        self._hold = hold

    def release(self) -> None:
        self._hold.release()

    def __enter__(self) -> Hold:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class Page:
    """Execution memory, held until it is freed or its task ends; see `Task.allocate`.

    `with` gives the buffer and frees the page. The buffer is then released, and arrays that were
    made from it become private copies.
    """

    def __init__(self, task: _native.Task, number: int, buffer: memoryview) -> None:
        self._task = task
        self._number = number
        self._buffer = buffer

    @property
    def buffer(self) -> memoryview:
        """The page's bytes: writable, and zeroes at first."""
        return self._buffer

    def free(self) -> None:
        self._task.free(self._number)

    def __enter__(self) -> memoryview:
        return self._buffer

    def __exit__(self, *exception: object) -> None:
        self.free()


class Task:
    """A share of execution memory; see `Store.start_task`.

    Of N active tasks each may hold up to 1/N of a pool, and waits for at least 1/2N: for `wait`
    seconds, or the store's timeout. All that a task holds returns when it ends or its process dies.
    """

    def __init__(self, task: _native.Task) -> None:
        self._task = task

    def reserve_up_to(
        self, size: int, *, pool: Pool | None = None, wait: float | None = None
    ) -> int:
        """Charges up to `size` bytes for memory kept elsewhere; returns how many, possibly 0."""
        return self._task.reserve_up_to(unsigned(size), pool, wait)

    def release(self, size: int, *, pool: Pool | None = None) -> None:
        """Gives back `size` reserved bytes, or all of them if there are fewer."""
        self._task.release(unsigned(size), pool)

    def allocate(self, size: int, *, pool: Pool | None = None, wait: float | None = None) -> Page:
        """Takes all of `size` bytes from the pool, or raises NoMemoryError."""
        return Page(self._task, *self._task.allocate(unsigned(size), pool, wait))

    def share(self, *, pool: Pool | None = None) -> int:
        """What it may hold in all as things stand: 1/N, or its minimum if that is more."""
        return self._task.share(pool)

    def require(self, minimum: int, *, pool: Pool | None = None, wait: float | None = None) -> None:
        """Waits until `minimum` bytes are set aside for this task's requests; 0 gives them up.

        Raises NoMemoryError if no task could have that much, or if waiting would deadlock.
        """
        self._task.require(unsigned(minimum), pool, wait)

    def held(self, *, pool: Pool | None = None) -> int:
        """Reserved bytes and pages together."""
        return self._task.held(pool)

    def end(self) -> None:
        self._task.end()

    def __enter__(self) -> Task:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
