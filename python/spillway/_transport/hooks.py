"""Puts a function of ours in the place of a library's."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any


def wrap(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """`hook` gets the stock function, and then that one's arguments."""
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def hooked(*arguments: Any, **keywords: Any) -> Any:
        return hook(stock, *arguments, **keywords)

    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(hooked) if is_static else hooked)
