"""The versions of data sets in a store, and which of them nobody reads any more."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import weakref
from collections import defaultdict

from spillway._errors import Error
from spillway._store import Store

_SAMPLE = re.compile(r"((.+)/samples@[0-9a-f]{12})/.*", re.DOTALL)
_MARKERS = "open-datasets/"
A_DAY = 24 * 3600


def prefix_of(name: str, digest: bytes) -> str:
    return f"{name}/samples@{digest.hex()[:12]}"


class Marker:
    """An owned block that says that a data set is open, until this or its process ends."""

    def __init__(self, store: Store, name: str, state: bytes) -> None:
        block = f"{_MARKERS}{state.hex()[:12]}{secrets.token_hex(4)}/{name}"
        with contextlib.suppress(Error):
            store.put_bytes(block, b"", owned=True)
            weakref.finalize(self, _unmark, store, block, os.getpid()).atexit = False


def _unmark(store: Store, block: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(Error):
            store.remove(block)


def remove_unread(store: Store, own: str, name: str | None = None, older_than: float = 0) -> bool:
    """Of each name, or of this one, keeps as many of the newest versions as there are open ones.

    Returns whether it removed any.
    """
    open_states = defaultdict(set)
    for marker in store.keys(prefix=_MARKERS):
        state, _, open_name = marker.removeprefix(_MARKERS).partition("/")
        open_states[open_name].add(state[:12])
    samples = map(_SAMPLE.fullmatch, store.keys(prefix=name and f"{name}/samples@"))
    examples = {sample[1]: sample for sample in samples if sample and sample[1] != own}
    versions = defaultdict(list)
    for prefix, example in examples.items():
        with contextlib.suppress(KeyError):
            versions[example[2]].append((store.info(example[0]).age, prefix))

    removed = 0
    for other, ages in versions.items():
        kept = max(len(open_states[other]) - (other == own.rpartition("/")[0]), 0)
        for age, prefix in sorted(ages)[kept:]:
            if age >= older_than:
                removed += store.remove_prefix(f"{prefix}/")
    return removed > 0
