"""A cache of decoded samples, shared by data-loading workers over several epochs.

Each sample is decoded once, by whichever worker needs it first. The decoded data set is larger than
the pool: what does not fit is read back from disk, which is still cheaper than decoding it again.

    python examples/sample_cache.py --samples 1000 --memory 64m

`CachedSamples` has `__len__` and `__getitem__`, so it also serves as a PyTorch data set.
"""

import argparse
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import spillway

BATCH_SIZE = 25


def decode(path: Path) -> NDArray[np.float32]:
    """Stands for your own slow step: opening a JPEG, resampling audio, tokenising."""
    with np.load(path) as archive:
        pixels = archive["pixels"].astype(np.float32)
    return np.asarray((pixels / 255) ** 2.2, np.float32)


class CachedSamples:
    def __init__(self, store: spillway.Store, paths: list[Path]) -> None:
        self.store = store  # It can be pickled or forked along with this object.
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> NDArray[np.float32]:
        path = self.paths[index]
        # A group never evicts its own blocks. Without one, each epoch would push out the samples
        # that the next is about to need. Add copy=True to change a sample in place, or to hand it
        # to torch.from_numpy.
        return self.store.get_or_compute(
            f"sample/{path.name}", partial(decode, path), group="train"
        )


def load_batch(samples: CachedSamples, indices: list[int]) -> float:
    batch = np.stack([samples[index] for index in indices])
    return float(batch.sum(dtype=np.float64))


def write_data_set(directory: Path, count: int) -> list[Path]:
    generator = np.random.default_rng(0)
    paths = [directory / f"{index:06}.npz" for index in range(count)]
    for path in paths:
        tiles = generator.integers(0, 256, (16, 16, 3), np.uint8)
        np.savez_compressed(path, pixels=tiles.repeat(8, axis=0).repeat(8, axis=1))
    return paths


def run_epoch(workers: ProcessPoolExecutor, samples: CachedSamples) -> str:
    order = random.sample(range(len(samples)), len(samples))
    batches = [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]
    before = samples.store.status()["counters"]
    start = time.perf_counter()
    total = sum(workers.map(partial(load_batch, samples), batches))
    seconds = time.perf_counter() - start
    after = samples.store.status()["counters"]
    decoded, memory, disk = (
        after[key] - before[key] for key in ("puts", "memory_hits", "disk_hits")
    )
    return (
        f"{decoded} decoded, {memory} from memory, {disk} from disk,"
        f" mean sum {total / len(samples):.2f}, {seconds:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Share decoded samples between loader processes.")
    parser.add_argument("--samples", type=int, default=1000, help="of 192 KiB each, when decoded")
    parser.add_argument("--memory", default="64m")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as directory,
        spillway.temporary_store(arguments.memory) as store,
        ProcessPoolExecutor(arguments.workers) as workers,
    ):
        samples = CachedSamples(store, write_data_set(Path(directory), arguments.samples))
        for epoch in range(1, arguments.epochs + 1):
            print(f"epoch {epoch}: {run_epoch(workers, samples)}")


if __name__ == "__main__":
    main()
