"""`Store.transport` with tensors and loaders."""

import multiprocessing
from pathlib import Path

import numpy as np
import pytest

import spillway
from support import KIB, MIB, computations, in_shared_memory, storage_used
from transport_support import SLACK, empties, itself, puts_nothing, through_a_pipe

torch = pytest.importorskip("torch", reason="needs torch")
DataLoader = torch.utils.data.DataLoader


def large(seed=0):
    return torch.arange(MIB // 4, dtype=torch.float32) + seed


def in_the_pool(tensor):
    return in_shared_memory(tensor.data_ptr())


def place_in_the_pool(tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, _, offset, *_ = line.split()
        start, end = (int(bound, 16) for bound in addresses.split("-"))
        if start <= tensor.data_ptr() < end:
            return int(offset, 16) + tensor.data_ptr() - start
    raise LookupError


def test_a_tensor_arrives_equal_writable_and_apart(store):
    sent = {"large": large(), "label": torch.tensor(7), "half": large().bfloat16()}
    with store.transport():
        received = through_a_pipe(sent)
    assert in_the_pool(received["large"])
    for key, tensor in sent.items():
        assert received[key].dtype == tensor.dtype
        assert torch.equal(received[key], tensor)
        received[key].zero_()
        assert tensor.any()
        assert not tensor.is_shared()
    assert received["large"].resize_(MIB).share_memory_().is_shared()


def test_shared_tensors_stay_shared_and_small_ones_go_as_before(store):
    shared, small = large().share_memory_(), torch.zeros(4)
    with store.transport():
        for tensor in (shared, small):
            puts_nothing(store, lambda tensor=tensor: through_a_pipe(tensor))[0] = -1
            assert tensor[0] == -1
        received, _ = through_a_pipe([shared, large()])
    received[1] = -1
    assert shared[1] == -1


def test_a_slice_takes_its_own_size_and_ties_stay(store):
    whole = torch.arange(2 * MIB, dtype=torch.float32)
    part = whole[MIB : MIB + MIB // 4]
    with store.transport():
        first, corner = through_a_pipe([part, part[:2]])
    assert storage_used(store) == MIB
    assert torch.equal(first, part)
    corner[0] = -1
    assert first[0] == -1


def test_a_module_keeps_its_parameters(store):
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(16)))
    model[1].weight = model[0].weight
    model[2].bias.requires_grad_(False)
    model[3].bias.note = lambda: "does not pickle, and torch leaves it out"
    with store.transport():
        received = through_a_pipe(model)
    assert computations(store) == 1
    assert received[1].weight is received[0].weight
    for ours, theirs in zip(model.parameters(), received.parameters(), strict=True):
        assert type(theirs) is torch.nn.Parameter
        assert theirs.requires_grad == ours.requires_grad
        assert torch.equal(theirs, ours)
    received(torch.ones(64)).sum().backward()
    assert received[0].weight.grad is not None


class Subclass(torch.Tensor):
    pass


def test_what_torch_refuses_or_treats_specially_is_left_to_it(store):
    plain = large()
    with store.transport():
        first, second = through_a_pipe([plain, plain.as_subclass(Subclass)])
        second[0] = -1
        assert type(second) is Subclass
        assert first[0] == -1
        with pytest.raises(RuntimeError, match="non-leaf"):
            through_a_pipe(large().requires_grad_() * 2)


def test_stored_weights_travel_without_a_copy(store):
    store.put("weights", {"a": large(), "b": large(1)})
    with store.transport(), multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        weights = store.get("weights")
        weights["b"][0] = -1
        results = pool.map(itself, [weights] * 3, chunksize=1)
    assert storage_used(store) < (2 + 3) * MIB + SLACK
    assert all(torch.equal(one[key], weights[key]) for one in results for key in weights)


def test_joblib_carries_tensors(store):
    joblib = pytest.importorskip("joblib")
    noted = large()
    noted.note = "kept by joblib"
    try:
        with store.transport():
            tasks = map(joblib.delayed(itself), [large(), noted, torch.ones(2)])
            plain, with_note, small = joblib.Parallel(2, batch_size=1)(tasks)
    finally:
        joblib.externals.loky.get_reusable_executor(reuse=True).shutdown()
    assert in_the_pool(plain)
    assert torch.equal(plain, large())
    assert with_note.note == noted.note
    assert small.tolist() == [1, 1]


class Images:
    def __len__(self):
        return 32

    def __getitem__(self, index):
        image = (torch.arange(64 * KIB // 4) + index).float().reshape(128, -1).T
        return {"image": image, "mask": np.full(64 * KIB, index, np.uint8), "label": index}


def assert_same_batches(loader, expected):
    for batch, wanted in zip(loader, expected, strict=True):
        assert in_the_pool(batch["image"])
        assert in_the_pool(batch["mask"])
        for key in wanted:
            assert batch[key].stride() == wanted[key].stride()
            assert torch.equal(batch[key], wanted[key])
            batch[key].zero_()


def collate_and_check(samples):
    batch = torch.utils.data.default_collate(samples)
    assert in_the_pool(batch["image"])
    return batch


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_loader_s_workers_collate_into_the_pool(store, method):
    options = {"num_workers": 1, "multiprocessing_context": method}
    with store.transport():
        loader = DataLoader(Images(), 4, collate_fn=collate_and_check, **options)
        assert_same_batches(loader, DataLoader(Images(), 4))
    empties(store)


def test_a_cached_data_set_s_samples_are_copied_once(store):
    def collate(samples):
        assert all(in_the_pool(sample["image"]) for sample in samples)
        batch = torch.utils.data.default_collate(samples)
        return batch, place_in_the_pool(batch["image"])

    cached = spillway.torch.CachedDataset(Images(), store, "images")
    expected = next(iter(DataLoader(cached, 32)))
    with store.transport():
        ((batch, stacked_at),) = DataLoader(cached, 32, num_workers=1, collate_fn=collate)
    assert place_in_the_pool(batch["image"]) == stacked_at
    assert_same_batches([batch], [expected])


def test_a_batch_that_is_changed_after_collating_arrives_changed(store):
    def collate(samples):
        batch = torch.utils.data.default_collate(samples)
        batch["image"][-1] += 1
        return batch

    with store.transport():
        loader = DataLoader(Images(), 4, num_workers=1, collate_fn=collate)
        assert_same_batches(loader, DataLoader(Images(), 4, collate_fn=collate))


def test_epochs_that_are_cut_short_leave_nothing(store):
    with store.transport():
        for _ in range(3):
            next(iter(DataLoader(Images(), 4, num_workers=2)))
    empties(store)


def test_a_batch_that_is_larger_than_the_pool_goes_in_torch_s_way(spill_dir):
    with spillway.temporary_store("1m", spill_dir=spill_dir) as store, store.transport():
        (batch,) = DataLoader(Images(), 32, num_workers=1)
    assert batch["image"].is_shared()
    assert torch.equal(batch["image"][31], Images()[31]["image"])


def test_samples_of_different_sizes_fail_and_leave_nothing(store):
    with store.transport():
        batches = iter(DataLoader([large(), large()[1:]], 2, num_workers=1))
        with pytest.raises(RuntimeError, match="equal size"):
            next(batches)
        assert storage_used(store) == 0
        assert list(batches) == []
    empties(store)
