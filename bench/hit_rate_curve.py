"""Compares a store's `hit_rate_curve` with what stores of those sizes really do.

Each workload gets a key, and puts it after a miss. `--trace` plays a file instead, whose lines
each have a key and a size in bytes.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import spillway

Requests = list[tuple[str, int]]
MULTIPLES = (0.5, 1, 2, 4)
BLOCK = 4096
WAYS = {
    "spilled": ("MEMORY_AND_DISK_SER", None),
    "dropped": ("MEMORY_ONLY_SER", None),
    "one group": ("MEMORY_AND_DISK_SER", "all"),
}


def workloads(pool: int) -> Iterator[tuple[str, Requests]]:
    fit = pool // BLOCK
    chance = random.Random(1)

    def of_one_size(keys: list[int]) -> Requests:
        return [(str(key), BLOCK) for key in keys]

    def zipf(exponent: float) -> list[int]:
        weights = [(rank + 1) ** -exponent for rank in range(8 * fit)]
        return chance.choices(range(8 * fit), weights, k=30 * fit)

    for pools in (0.7, 1.05, 3):
        yield f"loop over {pools} pools", of_one_size(list(range(int(pools * fit))) * 6)
    for exponent in (0.7, 1.1):
        yield f"Zipf {exponent}", of_one_size(zipf(exponent))
    sizes = [int(chance.lognormvariate(7.5, 1.2)) for _ in range(8 * fit)]
    yield "Zipf 0.9, mixed sizes", [(str(key), sizes[key]) for key in zipf(0.9)]
    yield "keys read once", of_one_size(list(range(6 * fit)))


def play(requests: Requests, pool: int, way: str) -> tuple[float, dict[int, float]]:
    """The share of gets that hit memory, and the curve."""
    level, group = WAYS[way]
    with spillway.temporary_store(pool) as store:
        for key, size in requests:
            try:
                store.get_bytes(key)
            except spillway.NotFoundError:
                store.put_bytes(key, bytes(size), level=level, group=group)
        status = store.status()
    curve = {point["pool_bytes"]: point["hit_rate"] for point in status["hit_rate_curve"]}
    return status["counters"]["memory_hits"] / len(requests), curve


def compare(name: str, requests: Requests, pool: int) -> None:
    for way in WAYS:
        played = {size: play(requests, size, way) for size in (int(m * pool) for m in MULTIPLES)}
        pairs = [(100 * played[pool][1][size], 100 * real) for size, (real, _) in played.items()]
        cells = "  ".join(f"{estimate:5.1f}/{real:5.1f}" for estimate, real in pairs)
        error = max(abs(estimate - real) for estimate, real in pairs)
        print(f"{name:24}{way:11}{cells}  worst error {error:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pool-mib", type=int, default=16)
    parser.add_argument("--trace", type=Path)
    arguments = parser.parse_args()
    pool = arguments.pool_mib << 20
    print(f"Estimated and real hit rates, in percent, at {MULTIPLES} times the pool")
    if arguments.trace:
        lines = (line.split() for line in arguments.trace.read_text().splitlines())
        compare(arguments.trace.stem, [(key, int(size)) for key, size in lines], pool)
        return
    for name, requests in workloads(pool):
        compare(name, requests, pool)


if __name__ == "__main__":
    main()
