"""spillway.torch.CachedDataset."""

import multiprocessing
import os
import pickle
import random
import re
import sqlite3
import threading
from pathlib import Path

import numpy as np
import pytest

import spillway
from support import MIB, ROOT, command, eventually, module_from, pins, python, snippets_of

torch = pytest.importorskip("torch")

from torch.utils.data import (  # noqa: E402
    BatchSampler,
    ConcatDataset,
    DataLoader,
    Subset,
    TensorDataset,
)

from spillway.torch import CachedDataset  # noqa: E402


class Samples:
    """Notes each index that it is asked for in a file, which all processes share."""

    def __init__(self, log, count, size=16):
        self.log, self.count, self.size = log, count, size
        log.touch()

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        index = range(self.count)[index]
        with self.log.open("a") as log:
            log.write(f"{index}\n")
        return torch.full([self.size], index % 256, dtype=torch.uint8), index

    def made(self):
        """But for the first and the last, which are made again for the spot check."""
        made = sorted(map(int, self.log.read_text().split()))
        return [index for index in made if 0 < index < self.count - 1]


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
    assert samples.made() == list(range(1, 39))
    eventually(lambda: pins(store) == 0)


def read_in_order(samples):
    return [label for _, label in CachedDataset(samples, spillway.attach(), "train")]


def test_ranks_that_read_in_step_share_the_work(store, tmp_path):
    samples = Samples(tmp_path / "log", 50)
    with multiprocessing.get_context("fork").Pool(3) as ranks:
        assert ranks.map(read_in_order, [samples] * 3, 1) == [list(range(50))] * 3
    assert samples.made() == list(range(1, 49))


def resident(store, name):
    return [block for block in store.keys(prefix=f"{name}/") if store.info(block).in_memory]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("level", [None, "MEMORY_ONLY"])
def test_what_fits_stays_through_epochs_and_others_of_its_group(store, tmp_path, level):
    samples = Samples(tmp_path / "train", 80, MIB // 2)
    options = {"level": level, "group": "datasets"}
    train = CachedDataset(samples, store, "train", **options)
    valid = CachedDataset(Samples(tmp_path / "valid", 40, MIB // 2), store, "valid", **options)
    epoch(train)
    kept = resident(store, "train")
    epoch(valid)
    epoch(train)
    assert len(kept) >= 28
    assert resident(store, "train") == kept
    assert len(samples.made()) == 78 + (80 - len(kept) if level else 0)


@pytest.mark.parametrize(("name", "group"), [("train", None), ("newer", None), ("train", "all")])
def test_samples_that_nobody_reads_give_way_in_memory(store, tmp_path, name, group):
    epoch(CachedDataset(Samples(tmp_path / "old", 40, MIB // 2), store, "train", group=group))
    old = set(store.keys())
    epoch(CachedDataset(Samples(tmp_path / "new", 24, MIB // 2), store, name, group=group))
    assert len({*resident(store, name)} - old) == 24
    rows = {
        row["name"].partition("/")[0]: row
        for row in store.status()["groups"]
        if row["blocks"] == 24
    }
    assert rows[group or name]["cached_blocks"] == 24


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["train", "newer"])
def test_samples_that_nobody_reads_give_way_on_a_full_disk(tmp_path, spill_dir, name):
    with spillway.temporary_store("4m", spill_dir=spill_dir, spill_limit="24m") as store:
        valid = CachedDataset(Samples(tmp_path / "valid", 4, MIB // 2), store, "valid")
        epoch(valid)
        epoch(CachedDataset(Samples(tmp_path / "old", 32, MIB // 2), store, "train"))
        new = CachedDataset(Samples(tmp_path / "new", 30, MIB // 2), store, name)
        epoch(new)
        epoch(new)
        assert [len(store.keys(prefix=f"{prefix}/")) for prefix in (name, "valid")] == [30, 4]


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


def test_indices_behave_as_on_the_data_set(store, tmp_path):
    samples = Samples(tmp_path / "log", 5)
    dataset = CachedDataset(samples, store, "train", brighten)
    assert [dataset[index][1] for index in (3, -1, torch.tensor(3), np.int8(3))] == [3, 4, 3, 3]
    assert [int(image[0]) for image, _ in dataset.__getitems__([3, 2, 3, 2])] == [4, 3, 4, 3]
    assert (samples.made(), dataset.count) == ([2, 3], 5)
    for index in (5, -6):
        with pytest.raises(IndexError):
            dataset[index]
    with pytest.raises(TypeError, match="indices"):
        CachedDataset(iter([]), store, "stream")
    table = {"4": "text", 4: "number", -1: "negative", (4, "a"): "pair", "long" * 99: "long"}
    cached = CachedDataset(table, store, "table")
    assert [cached[key] for key in [*table] * 2] == [*table.values()] * 2
    assert len(store.keys(prefix="table/")) == len(table)


def test_indices_that_pick_several_samples(store):
    dataset = CachedDataset(TensorDataset(torch.arange(4)), store, "numbers")
    loader = DataLoader(dataset, batch_size=None, sampler=BatchSampler(range(4), 2, False))
    assert [batch[0].tolist() for batch in loader] == [[0, 1], [2, 3]]
    picks = 1, slice(1, 3), torch.tensor([1]), (1,)
    assert [dataset[pick][0].tolist() for pick in picks] == [1, [1, 2], [1], 1]


def test_a_sample_is_what_indexing_gives(store):
    class Collating(Subset):
        def __getitems__(self, indices):
            return ["images", "labels"]

    class Doubled(CachedDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    dataset = Doubled(Collating([1, 2, 3, 4], range(4)), store, "numbers")
    assert [batch.tolist() for batch in DataLoader(dataset, 2)] == [[2, 4], [6, 8]]
    assert list(dataset) == [2, 4, 6, 8]


def read_subset(samples):
    epoch(CachedDataset(Subset(samples, range(64)), spillway.attach(), "train"))


def test_ranks_make_each_sample_of_a_subset_once(store, tmp_path):
    samples = Samples(tmp_path / "log", 64)
    with multiprocessing.get_context("fork").Pool(4) as ranks:
        ranks.map(read_subset, [samples] * 4, 1)
    assert samples.made() == list(range(1, 63))


class Scaled:
    def __init__(self, numbers, scale=abs):
        self.numbers, self.scale, self.reads = numbers, scale, 0

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, index):
        self.reads += 1
        return self.scale(self.numbers[index])


def test_each_data_set_gets_its_own_samples_under_one_name(store):
    class Negated(Scaled):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    numbers = [0, 1, 2, 3, 4, 0]
    datasets = [
        *(Scaled(numbers), Scaled(numbers[:3]), Scaled([0, 1, 9, 3, 4, 0]), Negated(numbers)),
        *(Scaled(numbers, lambda x: 2 * x), Scaled(numbers, lambda x: 3 * x)),
        *(Subset(numbers, [0, middle, 5]) for middle in (1, 2)),
    ]
    stored = []
    for _ in range(2):
        for dataset in datasets:
            assert list(CachedDataset(dataset, store, "train")) == [*dataset]
        stored.append(store.keys())
    assert stored[0] == stored[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_set_that_is_changed_between_epochs(store, workers):
    inner = Scaled([0, 1, 2, 0])
    subset = Subset(Subset(inner, [0, 1, 2, 3]), [0, 1, 2, 3])
    dataset = CachedDataset(subset, store, "train")
    for edit in ("pass", "inner.scale = lambda x: 2 * x", "subset.indices[1:3] = 2, 1"):
        exec(edit)
        read = torch.cat([*DataLoader(dataset, 2, num_workers=workers)]).tolist()
        assert read == [*subset]


def test_a_data_set_that_is_changed_after_part_of_an_epoch(store):
    numbers = torch.arange(7)
    dataset = CachedDataset(TensorDataset(numbers), store, "train")
    assert dataset[1] == (1,)
    for _ in range(2):
        numbers[1:6] *= 2
        read = [batch for (batch,) in DataLoader(dataset, 2, drop_last=True)]
        assert torch.cat(read).equal(numbers[:6])


# What a data set does before it reads `s.k` and `K`, and a change to it.
BUSY = {
    "count in a dict": ("s.k['reads'] = s.k.get('reads', 0) + 1", "s.k[2] = 1"),
    "count in a wrapped data set": ("s.reads += 1", "s.k = {2: 1}"),
    "global count": ("CALLS.append(len(CALLS))", "K[2] = 1"),
    "samples that it keeps": ("s.k.setdefault(i, 0)", "s.k[2] = 1"),
}


@pytest.mark.parametrize("case", BUSY)
def test_what_reading_changes_hides_no_other_change(store, case):
    step, edit = BUSY[case]
    module = module_from(
        "K, CALLS = {}, []\nclass D:\n  __len__ = lambda s: 7\n"
        f"  def __getitem__(s, i):\n    {step}\n    return s.k.get(i, 0) + K.get(i, 0)\n"
        "s = D()\ns.k, s.reads = {}, 0"
    )
    dataset = CachedDataset(ConcatDataset([module.s]), store, "train")
    loader = DataLoader(dataset, 3, drop_last=True)
    for samples, stored in [([0] * 6, 7), ([0, 0, 1, 0, 0, 0], 14), ([0, 0, 1, 0, 0, 0], 14)]:
        assert torch.cat([*loader]).tolist() == samples
        assert len(store.keys(prefix="train/")) == stored
        if stored == 7:
            exec(edit, vars(module))


def test_a_list_that_is_loaded_on_first_use_is_no_count(store):
    class Lazy(Scaled):
        rows = None

        def __getitem__(self, index):
            self.rows = self.rows or [*self.numbers]
            return self.rows[index]

    dataset = CachedDataset(Lazy([1, 2, 3]), store, "train")
    assert list(dataset) == list(dataset) == [1, 2, 3]
    assert len(store.keys(prefix="train/")) == 3


class Files:
    def __init__(self, folder):
        self.folder, self.file = folder, None

    def __len__(self):
        return 5

    def __getitem__(self, index):
        self.file = self.file or threading.local()  # Stands for what each worker opens for itself.
        return Path(f"{self.folder}{self.ending}/{index}").read_text()

    ending = ""


@pytest.mark.parametrize(("ending", "edited"), [("", [2]), ("unseen", range(5))])
def test_changed_files_are_caught(store, tmp_path, ending, edited):
    (folder := tmp_path / f"folder{ending}").mkdir()
    source = Files(str(tmp_path / "folder"))
    source.ending = ending
    for index in range(5):
        (folder / str(index)).write_text("old")
    dataset = CachedDataset(source, store, "files")
    assert source.file is None
    assert list(dataset) == ["old"] * 5
    for index in edited:
        (folder / str(index)).write_text("new")
    assert (
        list(dataset)
        == list(CachedDataset(source, store, "files"))
        == [*map(source.__getitem__, range(5))]
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.rand(()).item(),
        lambda: random.random() < 1e-9,
        lambda: np.random.rand() < 1e-9,
        lambda: os.urandom(8),
    ],
)
def test_a_random_data_set_is_not_cached(store, draw):
    source = Scaled([0, 1, 2], lambda _: draw())
    torch.manual_seed(0)
    with pytest.warns(RuntimeWarning, match="random") as caught:
        list(dataset := CachedDataset(source, store, "noisy"))
    after = torch.rand(())
    torch.manual_seed(0)
    list(source)
    assert (torch.rand(()), len(caught), store.keys(prefix="noisy/")) == (after, 1, [])
    del dataset
    assert len(store) == 0


@pytest.mark.parametrize("generator", [random, np.random, np.random.default_rng(0)])
@pytest.mark.parametrize("numbers", [[0, 1, 1, 0], [1] * 4])
def test_samples_that_only_at_times_come_out_otherwise_are_not_cached(store, generator, numbers):
    source = Scaled(numbers, lambda draws: draws and generator.random() < 1e-9)
    with pytest.warns(RuntimeWarning, match="random") as caught:
        assert CachedDataset(source, store, "noisy").__getitems__(range(4)) == [0] * 4
    assert (len(caught), len(store.keys(prefix="noisy/"))) == (1, numbers.count(0))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seeds", [[1, 2, 3], [0, 2, 0]])
def test_a_data_set_that_seeds_each_sample_is_cached(store, seeds):
    source = Scaled(seeds, lambda seed: seed and [random.seed(seed), random.random()])
    assert list(CachedDataset(source, store, "seeded")) == [*source]
    assert len(store.keys(prefix="seeded/")) == 3


SYSTEM_RANDOM = random.SystemRandom()


def jitter_if_negative(number):
    return number if number >= 0 else SYSTEM_RANDOM.random()


def test_a_data_set_pickles_though_a_generator_that_it_reaches_does_not(store):
    dataset = CachedDataset(Scaled([1, 2], jitter_if_negative), store, "train", depends_on=1)
    assert list(pickle.loads(pickle.dumps(dataset))) == [1, 2]


def test_depends_on_speaks_for_what_cannot_be_hashed(store):
    def rows(middle, **options):
        connection = sqlite3.connect(":memory:")
        connection.execute(f"create table t as values (0), ({middle}), (0)")
        query = "select * from t limit 1 offset ?"
        source = Scaled([0, 1, 2], lambda at: connection.execute(query, [at]).fetchone()[0])
        return list(CachedDataset(source, store, "rows", **options))

    with pytest.warns(RuntimeWarning, match="Connection, which cannot be hashed"):
        assert [rows(1), rows(2)] == [[0, 1, 0], [0, 2, 0]]
    versions = [(3, "a"), (4, "a"), (4, lambda: "b")]
    assert [rows(middle, depends_on=version)[1] for middle, version in versions] == [3, 3, 4]


def test_a_transform_leaves_the_source_of_an_unstored_sample_alone(store):
    images = torch.ones(48, 1 << 17)
    dataset = CachedDataset(TensorDataset(images), store, "images", brighten, level="MEMORY_ONLY")
    for _ in range(2):
        assert all((batch == 2).all() for (batch,) in DataLoader(dataset, 8))
    assert (dataset[[0, 1]][0] == 2).all()
    assert (images == 1).all()


def test_samples_are_made_while_there_is_no_store(tmp_path):
    name = f"test-{os.getpid()}-samples"
    samples = Samples(tmp_path / "log", 8)
    dataset = CachedDataset(
        samples, spillway.open_store(name, "4m", persist=tmp_path / "d"), "train"
    )
    try:
        epoch(dataset)
        command("stop", "--store", name)
        with pytest.warns(RuntimeWarning, match="stopped"):
            epoch(dataset)
        spillway.open_store(name, "4m", persist=tmp_path / "d").close()
        epoch(dataset)
        assert samples.made() == sorted([*range(1, 7)] * 2)
    finally:
        command("stop", "--store", name, "--erase")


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
    assert samples.made() == sorted([*range(1, 7)] * 2)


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
    (tmp_path / "manual.py").write_text(snippets_of("python-caching.md")[2])
    python(tmp_path / "manual.py")
    assert store.status()["counters"]["memory_hits"] >= 100
    assert len(store.keys(prefix="train/")) == 100
