"""`Store.transport` with joblib, whose workers are older than the transport and outlast it."""

import os

import numpy as np
import pytest

import spillway
from support import KIB, MIB, computations, eventually, storage_used
from transport_support import empties, in_the_pool, itself, large, negate, puts_nothing

joblib = pytest.importorskip("joblib")


def each(function, arguments, **options):
    return joblib.Parallel(2, **options)(map(joblib.delayed(function), arguments))


@pytest.fixture(scope="module", autouse=True)
def workers():
    each(itself, range(2))
    yield
    joblib.externals.loky.get_reusable_executor(reuse=True).shutdown()


def test_arguments_and_results_are_blocks_within_the_with(store):
    sent = [large(seed, 2 * MIB) for seed in range(3)]
    with store.transport():
        replies = each(negate, [{"arrays": [array]} for array in sent])
        assert all(map(in_the_pool, each(lambda seed: large(seed), range(2))))
    for seed, (was_in_the_pool, reply) in enumerate(replies):
        assert was_in_the_pool
        assert in_the_pool(reply["arrays"][0])
        assert np.array_equal(reply["arrays"][0], -large(seed, 2 * MIB))
        assert np.array_equal(sent[seed], large(seed, 2 * MIB))
    del replies, reply
    empties(store)
    results = puts_nothing(store, lambda: each(itself, sent))
    assert np.array_equal(results, sent)


def test_the_same_workers_serve_one_store_after_another(spill_dir):
    for _ in range(2):
        with spillway.temporary_store("8m", spill_dir=spill_dir) as store, store.transport():
            assert all(each(in_the_pool, [large(), large()]))


def test_an_array_for_every_task_is_not_copied_for_each(store, tmp_path):
    array = large(size=2 * MIB)
    dispatched = tmp_path / "dispatched"

    def arguments():
        yield from [array] * 12
        dispatched.touch()

    def once_all_are_pending(argument):  # Only a pending task keeps the shared copy.
        eventually(dispatched.exists)
        return argument

    with store.transport():
        for _ in range(2):
            dispatched.unlink(missing_ok=True)
            results = each(once_all_are_pending, arguments(), batch_size=1, pre_dispatch="all")
            assert storage_used(store) == 2 * array.nbytes
            assert np.array_equal(results, [array] * 12)
            del results
            empties(store)
            array += 1


def test_the_pool_is_not_taken_for_a_worker_s_leak(store):
    pytest.importorskip("psutil")

    def growth_from_filling_the_pool(store):
        from joblib.externals.loky import process_executor

        ones = np.ones(12 * MIB, np.int8)
        before = process_executor._get_memory_usage(os.getpid())
        store.put("ones", ones)
        return process_executor._get_memory_usage(os.getpid()) - before

    with store.transport():
        assert each(growth_from_filling_the_pool, [store])[0] < 6 * MIB


def test_files_stay_files(store, tmp_path):
    mapped = np.memmap(tmp_path / "file", np.int8, "w+", shape=4 * MIB)
    halves = np.asarray(mapped).reshape(2, -1)
    with store.transport():
        each(lambda half: half.fill(7), halves)
        kinds = each(type, [large(size=2 * MIB)], mmap_mode="r+")
    assert (mapped == 7).all()
    assert kinds == [np.memmap]
    assert computations(store) == 0


def test_small_values_and_errors_go_as_before(store):
    with store.transport():
        results = puts_nothing(store, lambda: each(itself, [large(size=KIB), "text"]))
        with pytest.raises(ZeroDivisionError):
            each(lambda number: 1 / number, [0])
    assert np.array_equal(results[0], large(size=KIB))
    assert results[1] == "text"
