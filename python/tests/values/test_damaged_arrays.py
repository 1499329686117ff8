"""Fuzzes the reader of .npy headers, with NumPy's own as the judge of what it accepts."""

import io
import random

import numpy as np
import pytest

import spillway
from spillway import _npy

ARRAYS = [np.array(7, "u1"), np.arange(12, dtype="<f4").reshape(3, 4), np.zeros((2, 0), ">c16")]
TOKENS = [b"", b"0", b"1", b"9", b"9" * 20, b",", b" ", b"b", b"f", b"O", b"|", b"-", b"\xff"]


def damaged_block(chance):
    array = chance.choice(ARRAYS)
    header = bytearray(_npy.header(array.dtype, array.shape))
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(header.rstrip()))
        header[at : at + chance.randrange(2)] = chance.choice(TOKENS)
    if chance.random() < 0.9:
        header[8:10] = (len(header) - 10).to_bytes(2, "little")
    block = bytes(header) + array.tobytes()
    return block if chance.random() < 0.9 else block[: chance.randrange(len(block))]


@pytest.mark.fuzz
def test_a_damaged_array_is_refused_or_read_as_numpy_reads_it(fuzz_rounds):
    chance = random.Random(1)
    compared = 0
    for _ in fuzz_rounds(10_000):
        block = damaged_block(chance)
        try:
            ours = _npy.load(memoryview(block))
        except spillway.CorruptError:
            continue
        assert ours.nbytes <= len(block), block
        try:
            theirs = np.load(io.BytesIO(block))
        except ValueError:
            continue  # It is stricter about a shape's commas and leading zeros.
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), block
        assert ours.tobytes() == theirs.tobytes(), block
        compared += 1
    assert compared > 100
