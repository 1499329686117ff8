"""Recognises the values of optional libraries, and imports none of them."""

from __future__ import annotations

import sys


def is_a(value: object, module: str, name: str) -> bool:
    """The class may not exist yet, as another thread may be halfway through the import."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
