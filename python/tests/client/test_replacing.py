"""A replacing put from another process, while a block of that name is being written."""

import pytest

import spillway
from support import MIB, python


def replace_from_another_process():
    python("-c", "import spillway; spillway.attach().put('x', b'newer', replace=True)")


@pytest.mark.parametrize("size", [5, 2 * MIB, 20 * MIB])
def test_a_slow_computation_returns_the_newer_block(store, size):
    def compute():
        replace_from_another_process()
        return bytes(size)

    assert store.get_or_compute("x", compute) == store.get("x") == b"newer"


@pytest.mark.parametrize("size", [5, 2 * MIB, 20 * MIB])
def test_a_writer_s_seal_loses(store, size):
    with pytest.raises(spillway.AlreadyExistsError), store.create("x", size):
        replace_from_another_process()
    assert store.get("x") == b"newer"


@pytest.mark.parametrize("level", [None, "DISK_ONLY"])
def test_a_stream_s_seal_loses(store, level):
    with store.create_stream("x", level=level) as stream:
        stream.write(b"older")
        replace_from_another_process()
        with pytest.raises(spillway.AlreadyExistsError):
            stream.close()
    assert store.get("x") == b"newer"
