"""What `Store.info` returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class BlockInfo:
    """A block can be both in memory and on disk: cold ones are written ahead of their eviction.

    `type` is "raw", "numpy", "arrow", "pickle" or another program's tag, as in `spillway ls`. `age`
    is the seconds since it was sealed, and `ttl` the seconds that it has left.
    """

    name: str
    group: str | None
    size: int
    level: str
    in_memory: bool
    on_disk: bool
    owned: bool
    type: str = field(default="raw", compare=False)
    age: float = field(default=0.0, compare=False)
    ttl: float | None = field(default=None, compare=False)


BlockInfo.__module__ = "spillway"  # So that stored pickles do not depend on where this file is.
