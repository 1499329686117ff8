"""A cache of decoded samples, shared by a PyTorch DataLoader's workers over several epochs.

Each sample is decoded once, by whichever worker needs it first. The decoded data set is larger than
the pool: what does not fit is read back from disk, which is still cheaper than decoding it again.

    python examples/sample_cache.py --samples 1000 --memory 64m

To keep the samples for the next run, or to share them between ranks, use `spillway.open_store` in
place of `temporary_store`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

import spillway
from spillway.torch import CachedDataset

BATCH_SIZE = 25


class Images:
    """Stands for your own data set and its slow step: opening a JPEG, resampling, tokenising."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        with np.load(self.paths[index]) as archive:
            return (torch.from_numpy(archive["pixels"]) / 255) ** 2.2


def augment(image: torch.Tensor) -> torch.Tensor:
    """What is random must come after the cache, so that each epoch draws it anew."""
    return image.flip(1) if torch.rand(()) < 0.5 else image


def write_images(directory: Path, count: int) -> Images:
    generator = np.random.default_rng(0)
    paths = [directory / f"{index:06}.npz" for index in range(count)]
    for path in paths:
        tiles = generator.integers(0, 256, (16, 16, 3), np.uint8)
        np.savez_compressed(path, pixels=tiles.repeat(8, axis=0).repeat(8, axis=1))
    return Images(paths)


def run_epoch(loader: DataLoader, store: spillway.Store) -> str:
    before = store.status()["counters"]
    start = time.perf_counter()
    total = sum(float(batch.sum(dtype=torch.float64)) for batch in loader)
    seconds = time.perf_counter() - start
    after = store.status()["counters"]
    decoded, memory, disk = (
        after[key] - before[key] for key in ("puts", "memory_hits", "disk_hits")
    )
    return (
        f"{decoded} decoded, {memory} from memory, {disk} from disk,"
        f" mean sum {total / len(loader.dataset):.2f}, {seconds:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Share decoded samples between loader processes.")
    parser.add_argument("--samples", type=int, default=1000, help="of 192 KiB each, when decoded")
    parser.add_argument("--memory", default="64m")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as directory,
        spillway.temporary_store(arguments.memory) as store,
    ):
        images = write_images(Path(directory), arguments.samples)
        dataset = CachedDataset(images, store, "train", transform=augment)
        loader = DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=arguments.workers)
        for epoch in range(1, arguments.epochs + 1):
            print(f"epoch {epoch}: {run_epoch(loader, store)}")


if __name__ == "__main__":
    main()
