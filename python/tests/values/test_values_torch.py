"""Tensors over dtypes, strides, slices and nesting, and whole models."""

import copy
import io
import pickle
import random

import pytest

from spillway import _tensors, _torch_storage
from support import KIB, in_shared_memory, pins, python

torch = pytest.importorskip("torch", reason="needs torch, which ./dev test-torch installs")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUANTIZED = ("torch.qint", "torch.quint")
DTYPES = sorted(
    {
        value
        for value in vars(torch).values()
        if isinstance(value, torch.dtype) and not str(value).startswith(QUANTIZED)
    },
    key=str,
)
INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


def bits_of(tensor):
    return tensor.view(INTEGERS[tensor.element_size()])


def random_tensor(chance, dtype):
    shape = chance.choice([(), (0, 3), (7,), (80_000,), (5, 4), (300, 300), (30, 40, 60)])
    count = torch.Size(shape).numel()
    tensor = torch.arange(count).remainder(2 if dtype is torch.bool else 97).reshape(shape)
    tensor = tensor.to(INTEGERS[dtype.itemsize])
    if shape and chance.random() < 0.6:
        tensor = tensor[
            tuple(slice(chance.randrange(3), None, chance.choice([1, 1, 3])) for _ in shape)
        ]
    if chance.random() < 0.5:
        tensor = tensor.permute(chance.sample(range(len(shape)), len(shape)))
    size = tensor.nbytes
    if chance.random() < 0.2:
        tensor = tensor.expand(4, *tensor.shape)
    return tensor.view(dtype), size


def test_any_tensor_comes_back_equal_small_and_safe_to_write(store):
    chance = random.Random(0)
    for dtype in DTYPES * 10:
        tensor, size = random_tensor(chance, dtype)
        nested = chance.random() < 0.5
        store.put("it", {"x": (tensor, 1)} if nested else tensor, replace=True)
        assert store.info("it").size < size + KIB
        for _ in range(2):
            result = store.get("it")["x"][0] if nested else store.get("it")
            assert (type(result), result.dtype) == (torch.Tensor, dtype)
            assert torch.equal(bits_of(result), bits_of(tensor))
            assert result.is_contiguous() or not tensor.is_contiguous()
            assert size < 64 * KIB or in_shared_memory(result.data_ptr())
            result.untyped_storage().fill_(1)


def test_dense_strides_are_kept(store):
    image = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    values = [image, torch.rand(3, 4).T, torch.rand(9).unfold(0, 4, 1)]
    store.put("it", values)
    for result, value in zip(store.get("it"), values, strict=True):
        assert (result.stride(), result.tolist()) == (value.stride(), value.tolist())


def test_a_put_leaves_the_original_resizable(store):
    store.put("it", tensor := torch.ones(3))
    assert tensor.resize_(100).shape == (100,)


def test_a_small_tensor_can_be_resized_and_trained_even_beside_a_shared_one(store):
    store.put("it", [torch.ones(3), torch.ones(2, 2, requires_grad=True), torch.ones(100_000)])
    small, weights, _ = store.get("it")
    assert small.resize_(5000)[:3].tolist() == [1, 1, 1]
    weights.sum().backward()
    assert weights.detach_().grad.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("options", [{}, {"copy": True}, {"writable": True}])
def test_a_shared_tensor_grows_into_memory_of_its_own(store, options):
    numbers = torch.arange(100_000)
    store.put("it", [numbers, numbers.float(), tied := numbers.double(), tied[5:]])
    plain, output, whole, part = store.get("it", **options)
    assert in_shared_memory(plain.data_ptr()) != ("copy" in options)

    plain.resize_(5_000_000)[100_000:] = 1
    assert torch.equal(plain[:100_000], numbers)
    torch.add(torch.ones(300_000), 1, out=output.resize_(0))
    assert output.sum() == 600_000
    whole.resize_(5_000_000).fill_(2)
    assert (part == 2).all()
    assert pins(store) == 0
    assert torch.equal(store.get("it")[0], numbers)


def test_a_tensor_is_copied_for_a_torch_whose_storages_are_unknown(store, monkeypatch):
    monkeypatch.setattr(_torch_storage, "_offset_of_members", lambda: None)
    store.put("it", torch.ones(100_000))
    result = store.get("it")
    assert (pins(store), result.resize_(200_000)[:100_000].sum()) == (0, 100_000)


def tied_model():
    torch.manual_seed(0)
    layers = [torch.nn.Embedding(500, 64), torch.nn.BatchNorm1d(64), torch.nn.Linear(64, 500)]
    layers[2].weight = layers[0].weight
    layers[2].bias.requires_grad = False
    return torch.nn.Sequential(*layers)


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.arange(8)).square().mean().backward()
    optimizer.step()
    return model[0].weight


def test_a_model_keeps_its_tied_weights_and_can_be_trained(store):
    model = tied_model()
    store.put("model", model)
    result = store.get("model")
    assert result[2].weight is result[0].weight
    assert [weight.requires_grad for weight in result.parameters()] == [True, True, True, False]
    assert in_shared_memory(result[0].weight.data_ptr())
    assert torch.equal(train(result), train(copy.deepcopy(model)))
    assert torch.equal(store.get("model")[0].weight, model[0].weight)


@pytest.mark.parametrize("options", [{}, {"copy": True}])
def test_a_state_dict_keeps_its_ties(store, options):
    weights = tied_model().state_dict()
    store.put("weights", weights)
    assert store.info("weights").size < 1.1 * weights["0.weight"].nbytes
    result = store.get("weights", **options)
    assert (type(result), result._metadata) == (type(weights), weights._metadata)
    torch.testing.assert_close(result, weights, rtol=0, atol=0)
    torch.save(result, saved := io.BytesIO())
    assert saved.tell() < 1.1 * weights["0.weight"].nbytes
    result["0.weight"].zero_()
    assert not result["2.weight"].any()
    tied_model().load_state_dict(result, assign=True)


def test_views_stay_tied_unless_that_would_bring_their_parent(store):
    parent = torch.rand(1000, 1000) + 1
    row, column = parent[5], parent[:, 0]
    views = [
        row.view(torch.uint8)[1:],
        row[1:],
        row[10:20:2],
        column,
        column.detach(),
        parent[:, 1],
    ]
    store.put("it", views)
    assert store.info("it").size < 16 * KIB
    assert all(map(torch.equal, store.get("it"), views))

    data, row, part, column, same, other = store.get("it")
    row.zero_()
    assert (data[3:].any(), part.any()) == (False, False)
    column.zero_()
    assert (same.any(), other.any()) == (False, True)


class Tagged(torch.Tensor):
    pass


def test_subclasses_attributes_and_gradients_are_as_with_pickle(store):
    parent = torch.rand(100, 20_000)
    values = [parent[0], parent[1].as_subclass(Tagged), torch.nn.Parameter(parent[2])]
    values += [parent[3].requires_grad_(), torch.rand(20_000, requires_grad=True) * 2]
    for value in values[:3]:
        value.tag = "kept"
    store.put("it", values)
    assert store.info("it").size < 6 * parent[0].nbytes
    for result, value in zip(store.get("it"), values, strict=True):
        assert (type(result), vars(result)) == (type(value), vars(value))
        assert (result.requires_grad, result.is_leaf) == (value.requires_grad, True)
        assert torch.equal(result, value)
        assert in_shared_memory(result.data_ptr())


def test_other_kinds_of_tensor_come_back_and_let_go_of_their_pin(store):
    dense = torch.rand(200, 200)
    numbers = torch.rand(20_000, dtype=torch.complex64)
    large = torch.quantize_per_tensor(torch.rand(1000, 1000), 0.01, 3, torch.quint8)
    scales, zeros = torch.full((200,), 0.01), torch.zeros(200, dtype=torch.int64)
    values = [dense.to_sparse(), dense.to_sparse_csr(), dense.to_sparse_bsc((2, 2))]
    values += [dense.to_sparse().requires_grad_(), numbers.conj(), numbers.conj().imag, large[5]]
    values += [large, torch.quantize_per_channel(dense, scales, zeros, 0, torch.qint8)]
    for value in values:
        store.put("it", value, replace=True)
        torch.testing.assert_close(store.get("it"), value, rtol=0, atol=0)
        assert store.get("it").requires_grad == value.requires_grad
        assert pins(store) == 0
    store.put("row", large[5])
    assert store.info("row").size < 4 * KIB

    store.put("it", [torch.empty(9, device="meta"), dense.untyped_storage()], replace=True)
    meta, storage = store.get("it")
    assert meta.is_meta
    assert torch.equal(torch.empty(0).set_(storage), dense.flatten())


@pytest.mark.skipif(torch.__version__ < "2.2", reason="this release cannot pickle them")
def test_a_nested_tensor_comes_back(store):
    store.put("it", torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]))
    assert [len(row) for row in store.get("it").unbind()] == [2, 3]


def test_a_tensor_without_its_memory_is_refused(store):
    tensor = torch.ones(100)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(pickle.PicklingError, match="freed"):
        store.put("it", tensor)


def test_a_reader_imports_torch_only_for_a_tensor(store):
    store.put("tensor", torch.ones(3, dtype=torch.bfloat16))
    store.put("list", [1])
    script = """
import sys, spillway
store = spillway.attach()
print(store.get("list"), "torch" in sys.modules, store.get("tensor").sum().item())
"""
    assert python("-c", script) == "[1] False 3.0\n"


def test_a_dask_worker_shares_a_model_unless_it_would_lose_its_gradients(store):
    from spillway.dask._claims import owner_of
    from spillway.dask._results import Results

    results = Results(owner_of(store.name))
    trained = tied_model()
    train(trained)
    results.update(fresh=tied_model(), trained=trained, output=trained(torch.arange(100)))
    results["weights"] = trained.state_dict()
    assert in_shared_memory(results["fresh"][0].weight.data_ptr())
    assert in_shared_memory(results["weights"]["2.weight"].data_ptr())
    assert (results["trained"] is trained, results["output"].is_leaf) == (True, False)


def test_windows_over_a_column_take_the_size_of_the_column(store):
    windows = torch.rand(2000, 500)[:, 3].unfold(0, 100, 1).expand(5, -1, -1)
    store.put("it", windows)
    assert store.info("it").size < 9 * KIB
    assert torch.equal(store.get("it"), windows)


@pytest.fixture(params=["stand-in", "cuda"])
def device(request, monkeypatch):
    """torch copies to and from "cpu:0" as it does with any other device."""
    if request.param == "stand-in":
        monkeypatch.setattr(_tensors, "_device_of", lambda storage: "cpu:0")
        return "cpu"
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda"


def test_tensors_on_a_device_take_their_own_size_and_go_back_there(store, device):
    parent = torch.rand(1000, 1000, device=device)
    values = [parent[100:130], parent[:, 3], parent[:0], parent[7].expand(50, -1)]
    values += [parent[8].as_subclass(Tagged), torch.nn.Parameter(parent[9]), parent[9].bfloat16()]
    for value in values:
        store.put("it", {"x": value}, replace=True)
        assert store.info("it").size < (121 if value is values[0] else 5) * KIB
        result = store.get("it")["x"]
        assert (type(result), result.device) == (type(value), value.device)
        assert result.requires_grad == value.requires_grad
        assert torch.equal(result, value)
        assert pins(store) == 0


def test_tensors_on_a_device_keep_their_ties(store, device):
    weights = tied_model().to(device).state_dict()
    weights["rows"] = weights["0.weight"][5:9]
    store.put("it", weights)
    assert store.info("it").size < 1.1 * weights["0.weight"].nbytes
    result = store.get("it")
    torch.testing.assert_close(result, weights, rtol=0, atol=0)
    assert pins(store) == 0
    result["0.weight"].zero_()
    assert (result["2.weight"].any(), result["rows"].any()) == (False, False)
