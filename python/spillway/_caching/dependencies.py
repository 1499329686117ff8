"""What `depends_on` stands for."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from spillway._caching.calls import Parameters, unbound


def current_values(
    depends_on: Any,
    arguments: tuple[Any, ...] | None = None,
    keywords: Mapping[str, Any] = MappingProxyType({}),
) -> object:
    """A function, alone or in a list, tuple or dict, stands for what it returns now.

    It gets the call's arguments if it needs any. Where there is no call, its code counts instead.
    """
    if type(depends_on) in (list, tuple):
        return [current_values(item, arguments, keywords) for item in depends_on]
    if type(depends_on) is dict:
        return {
            name: current_values(item, arguments, keywords) for name, item in depends_on.items()
        }
    if not callable(depends_on) or isinstance(depends_on, type):
        return depends_on
    if not _needs_arguments(depends_on):
        return depends_on()
    return depends_on if arguments is None else depends_on(*arguments, **keywords)


def _needs_arguments(function: Any) -> bool:
    called, arguments, keywords = unbound(function)
    try:
        Parameters(called).bind(arguments, keywords)
    except TypeError:
        return True
    return False
