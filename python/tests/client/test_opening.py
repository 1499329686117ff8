"""Starting stores from Python, and finding them from workers."""

import contextlib
import fcntl
import multiprocessing
import os
import pickle
import secrets
import shutil
import signal
import socket
import struct
import subprocess
import sys

import numpy as np
import pytest

import spillway
from support import MIB, ROOT, command, eventually, python, segment_of


@pytest.fixture
def name():
    name = f"test-{secrets.token_hex(6)}"
    yield name
    if segment_of(name).exists():
        command("stop", "--store", name)


def test_a_store_outlives_the_process_that_opened_it(name, spill_dir):
    opening = f"spillway.open_store({name!r}, '4m', spill_dir={str(spill_dir)!r})"
    python("-c", f"import spillway; {opening}.put('a', 1)")
    with pytest.warns(RuntimeWarning, match="4.0 MiB.*8.0 MiB.*spillway resize"):
        store = spillway.open_store(name, "8m")
    with store:
        assert store["a"] == 1
        assert store.status()["on_heap"]["unified"] == 4 * MIB
    assert spillway.attach(name)["a"] == 1


@pytest.mark.filterwarnings("error")
def test_only_settings_that_differ_from_the_running_stores_are_warned_of(name, spill_dir):
    settings = {"spill_dir": spill_dir, "spill_limit": "64m", "max_workers": 9}
    with spillway.open_store(name, "4m", **settings) as store:
        for same in ({}, {"memory": 4 * MIB, **settings}, {"log_level": "debug"}):
            spillway.open_store(name, **same).close()
        for key, value in [("spill_limit", "32m"), ("when_full", "evict"), ("max_workers", 8)]:
            with pytest.warns(RuntimeWarning, match=key.replace("_", "-")):
                spillway.open_store(name, **{key: value}).close()
        store.resize("8m")
        spillway.open_store(name, "8m").close()


def open_and_put(name, flags, index):
    store = spillway.open_store(name, "4m", **flags)
    store.put(str(index), index)
    return store.id


def test_many_that_open_at_once_get_one_store(name, spill_dir):
    with multiprocessing.get_context("fork").Pool(6) as pool:
        calls = [(name, {"spill_dir": spill_dir}, index) for index in range(6)]
        ids = pool.starmap(open_and_put, calls, chunksize=1)
    store = spillway.attach(name)
    assert (set(ids), len(store)) == ({store.id}, 6)


def test_opening_replaces_a_dead_coordinator(name, spill_dir):
    store = spillway.open_store(name, "4m", spill_dir=spill_dir)
    store.put("a", 1, level="DISK_ONLY")
    os.kill(store.status()["coordinator_pid"], signal.SIGKILL)
    eventually(lambda: not store.status()["coordinator_alive"])
    assert spillway.open_store(name, "4m", spill_dir=spill_dir)["a"] == 1


def test_opening_waits_for_a_coordinator_that_is_starting(name, spill_dir):
    with open(segment_of(name), "wb", opener=lambda *how: os.open(*how, 0o600)) as starting:
        # At first a coordinator has only locked byte 0.
        fcntl.fcntl(starting, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 1, 0))
        with pytest.raises(spillway.TimedOutError, match="waited"):
            spillway.open_store(name, "4m", spill_dir=spill_dir, timeout=1)
    assert len(spillway.open_store(name, "4m", spill_dir=spill_dir)) == 0


def test_a_directory_s_name_is_not_taken_for_a_reason_to_wait(name, tmp_path):
    directory = tmp_path / "is already being served"
    spillway.open_store(name, "4m", persist=directory)
    with pytest.raises(spillway.AlreadyExistsError, match="in use by another store"):
        spillway.open_store(f"{name}-2", "4m", persist=directory)


def test_memoized_results_outlast_a_stop(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = []

    def squares(count):
        calls.append(count)
        return np.arange(count) ** 2

    for _ in range(3):
        with spillway.open_store(name, "4m", persist="kept here") as store:
            assert store.memoize(squares)(1000)[-1] == 999**2
            store.flush()
            assert store.info(*store.keys()).on_disk
        command("stop", "--store", name)
    assert calls == [1000]


def test_many_that_reopen_at_once_find_its_blocks(name, tmp_path):
    spillway.open_store(name, "4m", persist=tmp_path).put("old", 1, ttl=3600)
    command("stop", "--store", name)
    with multiprocessing.get_context("fork").Pool(4) as pool:
        calls = [(name, {"persist": tmp_path}, index) for index in range(4)]
        assert len(set(pool.starmap(open_and_put, calls, chunksize=1))) == 1
    store = spillway.open_store(store=name)
    assert (store.keys(), store.info("old").ttl > 0) == (["0", "1", "2", "3", "old"], True)


def test_a_caller_that_wants_its_blocks_kept_is_not_given_another_kind_of_store(name, tmp_path):
    with spillway.temporary_store("4m", spill_dir=tmp_path) as scratch:
        with pytest.raises(ValueError, match="scratch space"):
            scratch.flush()
        with pytest.raises(ValueError, match="scratch space"):
            spillway.open_store(scratch.name, persist=tmp_path / "one")
    spillway.open_store(name, "4m", persist=tmp_path / "one")
    with pytest.raises(ValueError, match=r"is kept in .*one, not"):
        spillway.open_store(name, persist=tmp_path / "two")
    with pytest.raises(spillway.AlreadyExistsError, match="in use by another store"):
        spillway.open_store(f"{name}-2", "4m", persist=tmp_path / "one")
    assert not segment_of(f"{name}-2").exists()


def test_the_variable_makes_an_opened_store_persistent_and_no_temporary_one(
    name, tmp_path, monkeypatch
):
    monkeypatch.setenv("SPILLWAY_PERSIST", str(tmp_path / "kept"))
    monkeypatch.setenv("SPILLWAY_SPILL_DIR", str(tmp_path / "scratch"))
    with spillway.open_store(name, "4m") as store:
        assert store.status()["disk"]["directories"] == [str(tmp_path / "kept")]
    with spillway.temporary_store("4m") as scratch:
        assert scratch.status()["persistence"] is None


def test_a_store_on_a_read_only_volume_opens_for_reading(name, tmp_path):
    mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    read_only = ["unshare", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*read_only, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs the privilege to mount")
    with spillway.open_store(name, "4m", persist=tmp_path) as store:
        store["saved"] = 1
    command("stop", "--store", name)
    opening = f"import spillway; spillway.open_store({name!r}, '4m', persist={str(tmp_path)!r})"
    subprocess.run([*read_only, sys.executable, "-c", opening], check=True)

    with spillway.attach(name) as store:
        assert store.status()["read_only"]
        with pytest.raises(spillway.IoError, match="read-only"):
            store["new"] = 2
        with pytest.raises(spillway.IoError, match="read-only"):
            store.pop("saved")
        with pytest.warns(RuntimeWarning, match="read-only"):
            assert store.get_or_compute("computed", lambda: 3) == 3
        assert dict(store) == {"saved": 1}


def test_a_store_kept_in_memory_gets_a_warning(name):
    with pytest.warns(RuntimeWarning, match="a reboot loses the store"):
        spillway.open_store(name, "4m", persist=f"/dev/shm/{name}")
    command("stop", "--store", name, "--erase")


def test_a_store_whose_segment_was_deleted_is_named_and_then_reopens(name, tmp_path):
    with spillway.open_store(name, "4m", persist=tmp_path) as store:
        segment_of(name).unlink()
        store["a"] = 1
        pid = store.status()["coordinator_pid"]
        with pytest.raises(spillway.AlreadyExistsError, match=f"pid {pid}"):
            spillway.open_store(name, "4m", persist=tmp_path)
    assert spillway.open_store(name, "4m", persist=tmp_path)["a"] == 1


def test_bad_settings_start_nothing(name):
    for flags, message in [({"memory": "lots"}, "lots"), ({"colour": "red"}, "--colour")]:
        with pytest.raises(ValueError, match=message):
            spillway.open_store(name, **flags)
    with pytest.raises(TypeError, match="directory"):
        spillway.open_store(name, persist=True)
    with pytest.raises(ValueError, match="open_store"):
        spillway.temporary_store(persist="kept")
    assert not segment_of(name).exists()


def test_nothing_is_sent_to_the_program_s_service_manager(name, spill_dir, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        spillway.temporary_store("4m", spill_dir=spill_dir).close()
        spillway.open_store(name, "4m", spill_dir=spill_dir)
        with pytest.raises(BlockingIOError):
            manager.recv(100, socket.MSG_DONTWAIT)


def read_round():
    return spillway.attach()["round"]


def test_a_kept_worker_finds_its_parent_s_next_temporary_store(spill_dir):
    with contextlib.ExitStack() as stack:
        pool = None
        for index in range(3):
            with spillway.temporary_store("4m", spill_dir=spill_dir) as store:
                pool = pool or stack.enter_context(multiprocessing.get_context("fork").Pool(1))
                store.put("round", index)
                assert pool.apply(read_round) == index
        with pytest.raises(
            spillway.NoStoreError, match=f"temporary store of process {os.getpid()}"
        ):
            pool.apply(read_round)


def test_a_named_temporary_store_is_never_swapped_for_another(spill_dir):
    with spillway.temporary_store("4m", spill_dir=spill_dir) as first:
        pickled = pickle.dumps(first)
    with spillway.temporary_store("4m", spill_dir=spill_dir):
        for attach in (lambda: pickle.loads(pickled), lambda: spillway.attach(first.name)):
            with pytest.raises(spillway.NoStoreError, match="has been closed"):
                attach()


def test_a_worker_older_than_the_store_is_told_how_to_find_it(name, spill_dir, monkeypatch):
    monkeypatch.setenv("SPILLWAY_STORE", name)
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        spillway.temporary_store("4m", spill_dir=spill_dir),
        pytest.raises(spillway.NoStoreError, match="pass it the Store"),
    ):
        pool.apply(read_round)


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_building_the_package_names_every_missing_library(tmp_path):
    hidden = ["-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY", f"-DCMAKE_FIND_ROOT_PATH={tmp_path}"]
    as_pip_does = ["-DSKBUILD=2", f"-DPython_EXECUTABLE={sys.executable}"]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *as_pip_does, *hidden], capture_output=True, text=True
    )
    assert done.returncode != 0
    for package in ("liburing-dev", "libfmt-dev", "libcpp-httplib-dev"):
        assert package in done.stderr
