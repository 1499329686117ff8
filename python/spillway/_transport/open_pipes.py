"""Tells which pipes can still be read by any process at all.

An epoll set does not keep its members open, and forgets one when its last descriptor is closed,
wherever forks and messages have taken that.
"""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import select

_INODE = re.compile(r"^tfd:.* ino:([0-9a-f]+)", re.MULTILINE)


class OpenPipes:
    """For the process that made it. A pipe's label is the same in no other."""

    def __init__(self) -> None:
        if not hasattr(select, "epoll"):
            raise OSError("epoll has been taken out of the select module, as gevent does")
        self._set = select.epoll()
        self._token = secrets.token_hex(4)
        self._kernel_tells: bool | None = None

    def watch(self, reading_end: int) -> str:
        """Returns the pipe's label."""
        with contextlib.suppress(FileExistsError):
            self._set.register(reading_end, 0)
        label = f"{self._token}-{os.fstat(reading_end).st_ino:x}"
        if self._kernel_tells is None:
            self._kernel_tells = label in (self._listed() or ())
        return label

    def watches(self, label: str) -> bool:
        return label.startswith(self._token)

    def labels(self) -> set[str] | None:
        """Of those that are still open. None if that cannot be told."""
        return None if self._kernel_tells is False else self._listed()

    def _listed(self) -> set[str] | None:
        try:
            with open(f"/proc/self/fdinfo/{self._set.fileno()}") as listing:
                return {f"{self._token}-{inode}" for inode in _INODE.findall(listing.read())}
        except OSError:
            return None
