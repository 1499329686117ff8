"""Recognises the values of optional libraries, and imports none of them."""

from __future__ import annotations

import sys


def classes_of(module: str, *names: str) -> tuple[type, ...]:
    """Those that exist so far, as another thread may be halfway through the import."""
    library = sys.modules.get(module)
    if library is None:
        return ()
    return tuple(kind for name in names if (kind := getattr(library, name, None)))


def is_a(value: object, module: str, *names: str) -> bool:
    return isinstance(value, classes_of(module, *names))
