import itertools
import subprocess
import time
from pathlib import Path

import pytest

import spillway
from comparison.python.isolation import enter_loopback_only
from support import COMPATIBILITY, MIB, command, segment_of

NOT_ISOLATED = enter_loopback_only()


def pytest_addoption(parser):
    parser.addoption("--fuzz-seconds", type=float, default=0, help="how long each fuzz test runs")


@pytest.fixture
def fuzz_rounds(request):
    """Like `range`, but it goes on until `--fuzz-seconds` have passed."""

    def rounds(least):
        end = time.monotonic() + request.config.getoption("--fuzz-seconds")
        for count in itertools.count():
            if count >= least and time.monotonic() >= end:
                break
            yield count
        print(f"\n{request.node.name}: {count:,} inputs")

    return rounds


@pytest.fixture(scope="session")
def loopback_only():
    if NOT_ISOLATED:
        pytest.skip(NOT_ISOLATED)


@pytest.fixture(scope="session", autouse=True)
def no_openmp_leftovers():
    """Under torch, each DataLoader worker leaves a file that is named after its pid."""
    pattern = "__KMP_REGISTERED_LIB_*"
    before = set(Path("/dev/shm").glob(pattern))
    yield
    for file in set(Path("/dev/shm").glob(pattern)) - before:
        if not Path("/proc", file.name.split("_")[5]).exists():
            file.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def spill_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("spill")


@pytest.fixture
def store(spill_dir):
    """A store of 16 MiB, whose metadata must be sound at the end."""
    with spillway.temporary_store(16 * MIB, spill_dir=spill_dir) as store:
        yield store
        command("check", "--store", store.name)
    assert not segment_of(store.name).exists()


@pytest.fixture
def last_release(tmp_path):
    """Its examples, its manual and their tests, as they were."""
    subprocess.run(["tar", "-C", tmp_path, "-xzf", COMPATIBILITY / "0.2.0.tar.gz"], check=True)
    return tmp_path
