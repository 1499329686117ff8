"""Tells which environment variables some code may read."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable

# Code reads the environment if it has one of these names, or one of these functions by another.
NAMES = ("environ", "environb", "getenv", "getenvb", "expandvars", "expanduser")
READERS = {*map(id, (os.getenv, os.getenvb, os.path.expandvars, os.path.expanduser))}


def named_by(words: Collection[str], paths: Iterable[str]) -> list[str]:
    """Those that are set, and that these strings name in either case, in part or as `$NAME`."""
    names = {*words, *map(str.upper, words)}
    texts = "\0".join(["", *words, *paths])
    names.update(re.findall(r"\$\{?(\w+)", texts), ["HOME"] if "\0~" in texts else [])
    starts = tuple(name for name in names if name[1:].endswith("_"))  # As in f"APP_{name}".
    ends = tuple(name for name in names if name[:-1].startswith("_"))
    return [n for n in os.environ if n in names or n.startswith(starts) or n.endswith(ends)]
