"""Child processes, threads, signals and the life of a temporary store."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

import spillway
from support import TIMEOUT, eventually, pins, python, running, segment_of, waiters

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def double(store, number):
    store.put(f"doubled/{number}", 2 * store.get("numbers")[number])
    return store.get_or_compute("first", os.getpid)


def default_store_id():
    return spillway.attach().id


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_share_a_pickled_handle(store, method):
    store.put("numbers", list(range(300)))
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert len(set(pool.map(partial(double, store), range(300)))) == 1
    assert [store[f"doubled/{number}"] for number in range(300)] == list(range(0, 600, 2))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_find_the_latest_temporary_store(spill_dir, method):
    for _ in range(2):  # A fork server outlives the first store.
        with (
            spillway.temporary_store("4m", spill_dir=spill_dir) as store,
            multiprocessing.get_context(method).Pool(1) as pool,
        ):
            assert pool.apply(default_store_id) == store.id


def test_a_forked_child_releases_nothing_of_its_parent_s():
    script = """
import os, spillway
with spillway.temporary_store("4m") as store:
    store.put("parent", b"1")
    view = store.get_bytes("parent")
    with store.create("open", 1 << 20) as buffer:
        if os.fork() == 0:
            del view
            store.put("child", store.get("parent") + b"2")
            raise SystemExit
        assert os.wait()[1] == 0
        buffer[:1] = b"3"
    pins = sum(worker["pins"] for worker in store.status()["workers"])
    print(store.get("child"), store.get("open")[:1], pins)
"""
    assert python("-c", script) == "b'12' b'3' 1\n"


def test_a_killed_computation_is_taken_over(store):
    script = """
import signal, spillway
store = spillway.attach()
view = store.get_bytes("input")
store.get_or_compute("value", lambda: print("computing") or signal.pause())
"""
    store.put("input", b"1")
    with ThreadPoolExecutor(1) as threads, running(script) as process:
        assert process.stdout.readline() == "computing\n"
        waiting = threads.submit(store.get_or_compute, "value", lambda: "second")
        eventually(lambda: waiters(store) == 1)
        process.kill()
        assert waiting.result(TIMEOUT) == "second"
    eventually(lambda: pins(store) == 0)


def test_a_wait_lets_other_threads_run(store):
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(store.get, "late", wait=TIMEOUT)
        eventually(lambda: waiters(store) == 1)
        store.put("late", 7)
        assert waiting.result() == 7


def test_a_large_copy_lets_other_threads_run(spill_dir):
    data = bytes(64 << 20)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a call that gives up the GIL lets this thread go on.
    try:
        with (
            spillway.temporary_store("65m", spill_dir=spill_dir) as store,
            ThreadPoolExecutor(1) as threads,
        ):
            puts = threads.submit(lambda: [store.put("a", data, replace=True) for _ in range(2)])
            assert not puts.done()
            puts.result()
    finally:
        sys.setswitchinterval(interval)


def test_threads_compute_each_value_once(store):
    computed = []

    def square(number):
        return store.get_or_compute(str(number), lambda: computed.append(number) or number**2)

    numbers = [number // 8 for number in range(800)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(square, numbers)) == [number**2 for number in numbers]
    assert sorted(computed) == list(range(100))


@pytest.mark.parametrize("call", ["get('busy', wait=math.inf)", "get_or_compute('busy', int)"])
def test_ctrl_c_interrupts_a_wait(store, call):
    script = f"""
import math, signal, spillway
signal.signal(signal.SIGINT, signal.default_int_handler)
store = spillway.attach()
try:
    store.{call}
except KeyboardInterrupt:
    print(store.get("after"))
"""
    store.put("after", "still works")
    with store.create("busy", 1), running(script) as process:
        eventually(lambda: waiters(store) == 1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=TIMEOUT)[0] == "still works\n"


def test_python_can_exit_while_a_daemon_thread_waits(store):
    script = """
import math, spillway, threading, time
store = spillway.attach()
threading.Thread(target=lambda: store.get("never", wait=math.inf), daemon=True).start()
def compute():
    while True:
        time.sleep(0.01)
threading.Thread(target=lambda: store.get_or_compute("slow", compute), daemon=True).start()
while not any(worker["waiting_for"] for worker in store.status()["workers"]):
    time.sleep(0.01)
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
import sys; sys.slow = Slow()
print("done")
"""
    assert python("-c", script) == "done\n"


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "os._exit(0)", "pass"])
def test_a_temporary_store_goes_with_its_owner(tmp_path, ending):
    script = f"""
import os, spillway
store = spillway.temporary_store("4m", spill_dir={str(tmp_path)!r})
store.put("spilled", b"1", level="DISK_ONLY")
print(store.name, len(os.listdir({str(tmp_path)!r})))
{ending}
"""
    with running(script) as process:
        name, spill_directories = process.communicate()[0].split()
    assert spill_directories == "1"
    eventually(lambda: not segment_of(name).exists() and not os.listdir(tmp_path))


def test_closing_cleans_up_after_a_killed_coordinator(tmp_path):
    with spillway.temporary_store("4m", spill_dir=tmp_path) as store:
        os.kill(store.status()["coordinator_pid"], signal.SIGKILL)
        assert segment_of(store.name).exists()
    assert not segment_of(store.name).exists()
    assert not os.listdir(tmp_path)


def test_temporary_stores_restore_the_default_in_any_order(spill_dir, monkeypatch):
    monkeypatch.setenv("SPILLWAY_STORE", "before")
    first, second = (spillway.temporary_store("4m", spill_dir=spill_dir) for _ in range(2))
    other = spillway.attach()
    first.close()
    assert default_store_id() == other.id == second.id
    second.close()
    assert os.environ["SPILLWAY_STORE"] == "before"
    with pytest.raises(spillway.NoStoreError):
        other.put("late", 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"memory": "lots"}, "lots"), ({"colour": 1}, "--colour"), ({"keep": True}, "keep")],
)
def test_bad_settings_are_reported(flags, message):
    with pytest.raises(ValueError, match=message):
        spillway.temporary_store(**flags)


def test_the_package_brings_the_command_and_no_allocator():
    assert spillway.__version__ in python("-m", "spillway", "--version")
    assert "mimalloc" not in python("-c", "import spillway; print(open('/proc/self/maps').read())")
