import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
import types
import uuid
from pathlib import Path

import spillway

KIB = 1 << 10
MIB = 1 << 20
ROOT = Path(__file__).parents[2]
COMPATIBILITY = ROOT / "tests/compatibility"
TIMEOUT = 60


def command(*arguments, stdin=b""):
    """Runs the `spillway` command, which must succeed, and returns its output."""
    executable = Path(spillway.__file__).parent / "bin" / "spillway"
    done = subprocess.run([executable, *arguments], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def served_with_http(*flags):
    """A store of 16 MiB, attached, and the address of its page."""
    name = f"http-{uuid.uuid4().hex}"
    said = command(
        *("serve", "--detach", "--exit-with", str(os.getpid()), "--store", name),
        *("--memory", "16m", "--http", "127.0.0.1:0", *flags),
    )
    try:
        with spillway.attach(name) as store:
            yield store, re.search(r"http://\S+", said.decode())[0]
    finally:
        command("stop", "--erase", "--store", name)


def read_in_rounds(store, count, rounds, group=None):
    """Puts so many blocks of 1 MiB, and gets each in turn."""
    for index in range(count):
        store.put_bytes(f"round/{index}", bytes(MIB), group=group)
    for index in range(count * rounds):
        store.get_bytes(f"round/{index % count}")


def python(*arguments):
    """Runs Python, which must succeed, and returns its output."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def running(script):
    """A Python process whose output can be read, and that is killed at the end."""
    with subprocess.Popen(
        [sys.executable, "-uc", script], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, TIMEOUT))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def _is_stopped(pid):
    """All its own threads: those of io_uring are the kernel's."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name, _, rest = (thread / "stat").read_text().rpartition(") ")
            if "(iou-" not in name and rest[0] != "T":
                return False
    return True


@contextlib.contextmanager
def stalled(store):
    """Stops the coordinator, so that whatever needs the disk waits. Gives a way to go on early.

    The spill files are out of sight meanwhile, as from a container, so that reads need it too.
    """
    pid = store.status()["coordinator_pid"]
    directory = Path(store.status()["disk"]["directories"][0])
    hidden = directory.with_name(f"hidden-{directory.name}")

    def go_on():
        with contextlib.suppress(FileNotFoundError):
            hidden.rename(directory)
        os.kill(pid, signal.SIGCONT)

    def stop_outside_the_lock():
        os.kill(pid, signal.SIGSTOP)
        eventually(lambda: _is_stopped(pid))
        if store.status()["lock_holder_pid"] != pid:
            return True
        os.kill(pid, signal.SIGCONT)
        return False

    try:
        eventually(stop_outside_the_lock)
        directory.rename(hidden)
        yield go_on
    finally:
        go_on()


def segment_of(store_name):
    return Path(f"/dev/shm/spillway.{os.geteuid()}.{store_name.rpartition('/')[2]}")


def in_shared_memory(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end:
            return "/dev/shm/spillway." in line
    return False


def pins(store):
    return sum(worker["pins"] for worker in store.status()["workers"])


def waiters(store):
    return sum(bool(worker["waiting_for"]) for worker in store.status()["workers"])


def storage_used(store):
    return store.status()["on_heap"]["storage_used"]


def fill(store, prefix="filler"):
    """Pushes everything that is not pinned out of a pool of 16 MiB."""
    for index in range(24):
        store.put(f"{prefix}/{index}", bytes([index]) * MIB)


def passes_its_own_tests(release, file, selection=""):
    assert " passed" in python("-m", "pytest", release / "python/tests" / file, "-k", selection)


def snippets_of(page, language="python"):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/using" / page).read_text(), re.DOTALL
    )


def module_from(source):
    module = types.ModuleType("made_up")
    exec(source, vars(module))
    return module


def computations(store):
    """How many values have been stored."""
    return store.status()["counters"]["puts"]
