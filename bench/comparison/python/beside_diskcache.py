"""A hit on a memoized function with small arguments, beside diskcache's.

The function calls helpers, and reads a table and a class, all of which only our key covers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import spillway

from ..model import Figures
from .timing import mean_and_p99

HITS = 50_000
KEYS = 100
RATES = {"standard": 0.2, "reduced": 0.05, "exempt": 0.0}


@dataclass(frozen=True)
class Order:
    quantity: int
    kind: str = "standard"


def tax(net: float, kind: str) -> float:
    return round(net * RATES[kind], 2)


def price(order: int | Order, kind: str = "standard") -> float:
    whole = order if isinstance(order, Order) else Order(order, kind)
    return 9.99 * whole.quantity + tax(9.99 * whole.quantity, whole.kind)


def measure(cached: Callable[..., Any], shrink: int) -> Figures:
    calls: dict[str, Callable[[int], Any]] = {
        "number": cached,
        "keyword": lambda key: cached(key, kind="reduced"),
        "object": lambda key: cached(Order(key)),
    }
    figures: Figures = {}
    for name, call in calls.items():
        for key in range(KEYS):
            call(key)
        figures |= mean_and_p99(name, call, (hit % KEYS for hit in range(HITS // shrink)))
    assert cached(7) == price(7)
    return figures


def run_spillway(scratch: Path, shrink: int) -> Figures:
    with spillway.temporary_store("64m", spill_dir=scratch) as store:
        figures = measure(store.memoize(price), shrink)
        assert store.status()["counters"]["puts"] == 3 * KEYS
    return figures


def run_diskcache(scratch: Path, shrink: int) -> Figures:
    import diskcache

    with diskcache.Cache(scratch) as cache:
        return measure(cache.memoize()(price), shrink)
