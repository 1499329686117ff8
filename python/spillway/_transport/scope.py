"""The transport that this process is under, which its threads share and its children inherit."""

from __future__ import annotations

import contextlib
import multiprocessing
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spillway._transport.job import Job


@dataclass(frozen=True, eq=False)
class Scope:
    job: Job
    min_size: int


_scopes: list[Scope] = []  # Those of several threads may end in any order.


def current() -> Scope | None:
    return next((scope for scope in _scopes[::-1] if not scope.job.is_over), None)


@contextlib.contextmanager
def entered(scope: Scope) -> Iterator[None]:
    install_hooks()
    _scopes.append(scope)
    configuration = getattr(multiprocessing.current_process(), "_config", {})
    configuration[__name__] = _Inheritance()
    try:
        yield
    finally:
        _scopes.remove(scope)
        if not _scopes:
            configuration.pop(__name__, None)


class _Inheritance:
    """multiprocessing pickles its configuration for a child that is not forked, and this in it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (current(),)


def _inherit(scope: Scope | None) -> _Inheritance:
    if scope is not None:
        install_hooks()
        _scopes.append(scope)
    return _Inheritance()


def install_hooks() -> None:
    """For the libraries that have been imported by now. They stay, and leave other pipes alone."""
    from spillway._transport import collate, loky, pipes

    pipes.install()
    if hasattr(sys.modules.get(loky.EXECUTOR), "ProcessPoolExecutor"):
        loky.install()
    if hasattr(sys.modules.get(collate.MODULE), "default_collate"):
        collate.install()
