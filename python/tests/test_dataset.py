"""spillway.torch.CachedDataset."""

import multiprocessing
import os
import re
import warnings
from pathlib import Path

import pytest

import spillway
from support import MIB, ROOT, eventually, pins, python, snippets_of

torch = pytest.importorskip("torch")

from torch.utils.data import DataLoader, Subset  # noqa: E402

from spillway.torch import CachedDataset  # noqa: E402


class Samples:
    """Notes each index that it is asked for in a file, which all processes share."""

    def __init__(self, log, count, size=16):
        self.log, self.count, self.size = log, count, size
        log.touch()

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index >= self.count:
            raise IndexError(index)
        with self.log.open("a") as log:
            log.write(f"{index}\n")
        return torch.full([self.size], index % 256, dtype=torch.uint8), index

    def made(self):
        return sorted(map(int, self.log.read_text().split()))


def brighten(sample):
    sample[0].add_(1)
    return sample


def epoch(dataset, shift=0, **options):
    seen = []
    for images, labels in DataLoader(dataset, batch_size=8, shuffle=True, **options):
        assert (images == labels[:, None] + shift).all()
        seen += labels.tolist()
    assert sorted(seen) == list(range(len(dataset)))


@pytest.mark.parametrize(("method", "epochs"), [("fork", 3), ("spawn", 1)])
def test_workers_make_each_sample_once_and_transform_it_every_time(store, tmp_path, method, epochs):
    samples = Samples(tmp_path / "log", 40, 150_000)
    dataset = CachedDataset(samples, store, "train", brighten)
    for _ in range(epochs):
        epoch(dataset, 1, num_workers=2, multiprocessing_context=method)
    epoch(dataset, 1)
    assert samples.made() == list(range(40))
    eventually(lambda: pins(store) == 0)


def read_in_order(samples):
    return [label for _, label in CachedDataset(samples, spillway.attach(), "train")]


def test_ranks_that_read_in_step_share_the_work(store, tmp_path):
    samples = Samples(tmp_path / "log", 50)
    with multiprocessing.get_context("fork").Pool(3) as ranks:
        assert ranks.map(read_in_order, [samples] * 3, 1) == [list(range(50))] * 3
    assert samples.made() == list(range(50))


@pytest.mark.parametrize("level", [None, "MEMORY_ONLY"])
def test_what_fits_stays_through_epochs_and_validation(store, tmp_path, level):
    samples = Samples(tmp_path / "train", 80, MIB // 2)
    train = CachedDataset(samples, store, "train", level=level)
    valid = CachedDataset(Samples(tmp_path / "valid", 40, MIB // 2), store, "valid", level=level)

    def resident():
        return [name for name in store.keys(prefix="train/") if store.info(name).in_memory]

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        epoch(train)
        kept = resident()
        epoch(valid)
        epoch(train)
    assert len(kept) >= 28
    assert resident() == kept
    assert len(samples.made()) == 80 + (80 - len(kept) if level else 0)


def test_a_warm_batch_is_one_call(store, tmp_path, monkeypatch):
    dataset = CachedDataset(Samples(tmp_path / "log", 16), store, "train")
    epoch(dataset)
    batches = []
    get_many = store.get_many
    monkeypatch.setattr(store, "get_many", lambda n, **o: batches.append(n) or get_many(n, **o))
    hits = store.status()["counters"]["memory_hits"]
    epoch(dataset)
    assert [len(batch) for batch in batches] == [8, 8]
    assert store.status()["counters"]["memory_hits"] == hits + 16


def test_indices_behave_as_on_a_list(store, tmp_path):
    samples = Samples(tmp_path / "log", 5)
    dataset = CachedDataset(samples, store, "train", brighten)
    assert [dataset[index][1] for index in (4, -1, torch.tensor(4))] == [4] * 3
    assert [int(image[0]) for image, _ in dataset.__getitems__([4, 2, 4, 2])] == [5, 3, 5, 3]
    assert (samples.made(), store.keys()) == ([2, 4], ["train/2", "train/4"])
    for index in (5, -6):
        with pytest.raises(IndexError):
            dataset[index]
    with pytest.raises(TypeError, match="not slice"):
        dataset[1:]
    with pytest.raises(TypeError, match="indices"):
        CachedDataset(iter([]), store, "stream")
    assert CachedDataset({"4": "text", 4: "number"}, store, "train")["4"] == "text"


def test_a_data_set_that_reads_batches_is_asked_for_the_misses_together(store):
    asked = []

    class Batched(Subset):
        def __getitems__(self, indices):
            asked.append(indices)
            return super().__getitems__(indices)

    dataset = CachedDataset(Batched("abcdef", range(6)), store, "letters")
    assert dataset.__getitems__([1, 3]) == ["b", "d"]
    assert dataset.__getitems__([0, 1, 2, 3, 0]) == list("abcda")
    assert asked == [[1, 3], [0, 2]]


def test_samples_that_cannot_be_stored_warn_once(store):
    dataset = CachedDataset([lambda: 1, lambda: 2], store, "functions")
    with pytest.warns(RuntimeWarning, match="could not be stored") as caught:
        assert [sample() for sample in dataset] == [1, 2]
    assert len(caught) == 1


def test_samples_damaged_on_disk_are_made_again(store, tmp_path):
    samples = Samples(tmp_path / "log", 8, 100_000)
    dataset = CachedDataset(samples, store, "train", level="DISK_ONLY")
    epoch(dataset)
    for file in Path(store.status()["disk"]["directories"][0]).glob("*/spill_*"):
        os.truncate(file, 0)
    epoch(dataset)
    assert samples.made() == sorted([*range(8)] * 2)


def test_put_bytes_of_a_tensor_points_to_put(store):
    with pytest.raises(TypeError, match="Tensor is not; put stores"):
        store.put_bytes("tensor", torch.ones(3))


def test_the_sample_cache_decodes_each_sample_once():
    arguments = ["--samples", "120", "--memory", "8m", "--workers", "2"]
    output = python(ROOT / "examples/sample_cache.py", *arguments)
    pattern = r"(\d+) decoded, (\d+) from memory, (\d+) from disk, mean sum (\S+),"
    first, *later = ([float(figure) for figure in row] for row in re.findall(pattern, output))
    assert (first[0], len(later)) == (120, 2)
    for decoded, from_memory, from_disk, mean in later:
        assert (decoded, from_memory + from_disk, mean) == (0, 120, first[3])
        assert 30 < from_memory < 60


def test_the_manual_s_example_runs(store, tmp_path):
    (tmp_path / "manual.py").write_text(snippets_of("python-caching.md")[1])
    python(tmp_path / "manual.py")
    assert store.status()["counters"]["memory_hits"] == 100
