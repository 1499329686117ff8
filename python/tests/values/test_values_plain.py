"""Small plain values, which C++ pickles and unpickles. Python's pickle is the judge of both."""

import pickle
import random
import struct

import numpy as np
import pytest

from spillway import CorruptError, _codec
from support import KIB

REPLACING = (None, None, False, True, False, None)
NUMBERS = [0, 255, 256, 65_536, -1, 2**31, -(2**31) - 1, 2**63 - 1, -(2**63), 2**63, 10**30]
OTHERS = [
    None,
    True,
    False,
    -0.0,
    1e300,
    float("inf"),
    "",
    "é😀\0",
    "\ud800",
    "x" * 256,
    b"y" * 300,
]
# Those that the C++ reader knows, less the ones that name a function, and small arguments.
OPCODES = b"().BCGJKMNX]aehstu}\x85\x86\x87\x88\x89\x8a\x8c\x94\x00\x01\x02\x08"


def random_value(chance, made, depth=0):
    """With objects that occur twice, and cycles."""
    kind = chance.choice("lllstdm" if depth < 4 else "l")
    if kind == "l":
        return chance.choice(NUMBERS + OTHERS)
    if kind == "m":
        return chance.choice(made) if made else b""
    count = chance.choice([0, 1, 2, 3, 5])
    if kind == "t":
        made.append(tuple(random_value(chance, made, depth + 1) for _ in range(count)))
        return made[-1]
    made.append(value := [] if kind == "s" else {})
    for _ in range(count):
        item = random_value(chance, made, depth + 1)
        value.append(item) if kind == "s" else value.update({chance.choice(OTHERS): item})
    return value


def outline(value, seen=None):
    """Shows which containers are one and the same."""
    seen = {} if seen is None else seen
    if type(value) not in (tuple, list, dict) or value == ():
        return repr(value)
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = len(seen)
    items = [*value, *value.values()] if type(value) is dict else value
    return type(value), [outline(item, seen) for item in items]


def put_pickle(store, program):
    store._client.put("it", (_codec.PICKLE, True, [program]), REPLACING)


def test_pickle_reads_what_we_write_and_we_read_what_it_writes(store):
    chance = random.Random(1)
    for _ in range(3000):
        store["it"] = value = [random_value(chance, [])] if chance.random() < 0.9 else (1.5,)
        assert outline(pickle.loads(store.get_bytes("it")[64:])) == outline(value)
        assert outline(store["it"]) == outline(value)
        put_pickle(store, pickle.dumps(value, 5))
        assert outline(store["it"]) == outline(value)


def damaged_pickle(chance):
    program = bytearray(pickle.dumps(random_value(chance, []), 5))
    if program[2:3] == pickle.FRAME:
        del program[2:11]
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(2, len(program))
        program[at : at + chance.randrange(2)] = chance.choices(OPCODES, k=chance.randrange(3))
    # With a wild index, this opcode makes pickle fill gigabytes.
    return bytes(program.replace(pickle.LONG_BINPUT, b"N"))


@pytest.mark.fuzz
def test_a_damaged_pickle_is_refused_or_read_as_pickle_reads_it(store, fuzz_rounds):
    chance = random.Random(2)
    compared = 0
    for _ in fuzz_rounds(5000):
        program = damaged_pickle(chance)
        table = [1, len(program), *[0] * 6]  # How many parts there are, and their sizes.
        if chance.random() < 0.2:
            table[1] = chance.randrange(2 * len(program))
        if chance.random() < 0.1:
            table[chance.randrange(2)] = chance.choice([0, len(program) + 64, 2**61, 2**64 - 64])
        block = struct.pack("<8Q", *table) + program
        store._client.put("it", (_codec.PICKLE, False, [block]), REPLACING)
        if table[0] != 1 or table[1] > len(program):
            with pytest.raises(CorruptError):
                store["it"]
            continue
        try:
            theirs = outline(pickle.loads(program[: table[1]]))
        except Exception as error:
            with pytest.raises(type(error)):
                store["it"]
        else:
            assert outline(store["it"]) == theirs, program
            compared += 1
    assert compared > 100


def test_values_at_and_beyond_the_limits(store):
    cycle = ([],)
    cycle[0].append(cycle)
    deep = []
    for _ in range(40):
        deep = [deep]
    twice = [[index] for index in range(200)]
    for value in (*NUMBERS, *OTHERS, cycle, deep, twice + twice, [0] * 1025, ["z" * 40 * KIB]):
        store["it"] = value
        assert outline(store["it"]) == outline(value)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "c16", ">i4", "M8[s]", "U2", "O"])
def test_arrays_inside_come_back_equal_writable_and_shared_as_they_were(store, dtype):
    grid = np.arange(6).reshape(2, 3).astype(dtype)
    for array in (grid, grid.T, grid[:, ::2], grid[:0], grid[:1, :1].reshape(())):
        store["it"] = (array, {"again": array}, "label")
        first, rest, label = store["it"]
        np.testing.assert_array_equal(first, array, strict=True)
        assert (first.flags.writeable, rest["again"] is first, label) == (True, True, "label")


class Nested:
    def __init__(self, store):
        self.store = store

    def __reduce__(self):
        self.store["inner"] = range(3)
        return int, (7,)


def test_one_object_s_pickle_leaves_nothing_behind_for_the_next(store):
    items = {1, 2}
    store["first"] = items
    items.add(3)
    store["second"] = [items, Nested(store), items]
    with pytest.raises(TypeError):
        store["bad"] = [items, (item for item in items)]
    store["third"] = [items, bytearray(200 * KIB), b"x" * 200 * KIB]
    assert (store["first"], store["inner"]) == ({1, 2}, range(3))
    assert store["second"] == [items, 7, items]
    assert store["third"] == [items, bytes(200 * KIB), b"x" * 200 * KIB]
