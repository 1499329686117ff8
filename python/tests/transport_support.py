"""What the tests of `Store.transport` run in their workers, which must be able to import it."""

import fcntl
import multiprocessing

import numpy as np

from support import KIB, MIB, computations, eventually, in_shared_memory, storage_used

METHODS = ("fork", "spawn", "forkserver")
SLACK = 64 * KIB


def large(seed=0, size=MIB):
    return np.arange(size // 8) + seed


def in_the_pool(array):
    return in_shared_memory(array.ctypes.data)


def roomy_pipe():
    """For a test that sends before anybody reads."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, MIB)
    return reader, writer


def through_a_pipe(value):
    reader, writer = roomy_pipe()
    with reader, writer:
        writer.send(value)
        return reader.recv()


def itself(value):
    return value


def negate(message):
    """Writes to what it was given, and says whether that came through the store."""
    (array,) = message["arrays"]
    was_in_the_pool = in_the_pool(array)
    array *= -1
    return was_in_the_pool, {"arrays": [array]}


def empties(store):
    eventually(lambda: len(store) == 0 and storage_used(store) == 0)


def puts_nothing(store, call):
    before = computations(store)
    result = call()
    assert computations(store) == before
    return result
