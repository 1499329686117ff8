"""Running, serving and compiling the programs that are measured."""

import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from .model import BenchmarkError, PeerMissingError

ROOT = Path(__file__).resolve().parents[2]
SPARK_JAR = ROOT / "build" / "spillway-spark.jar"
TPCH_QUERIES = ROOT / "build" / "tools" / "spark-sql_2.13-tests.jar"
RUN_LIMIT_SECONDS = 3600
START_LIMIT_SECONDS = 30

Command = Sequence[str | int | Path]


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def output_of(command: Command) -> str:
    text = shlex.join(words(command))
    try:
        done = subprocess.run(
            words(command),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=RUN_LIMIT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchmarkError(f"{text}: {error}") from error
    if done.returncode != 0:
        raise BenchmarkError(f"{text} ended with status {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout


def find_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise PeerMissingError(f"{name} is not installed")
    return path


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0


@contextmanager
def serving(command: Command, socket_path: Path) -> Iterator[None]:
    """Runs a server for the length of the block, which begins once it listens."""
    with (
        TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(words(command), stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + START_LIMIT_SECONDS
            while not _accepts(socket_path):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise BenchmarkError(f"{command[0]} did not start:\n{log.read().strip()}")
                time.sleep(0.01)
            yield
        finally:
            server.kill()


def _compiler() -> list[str]:
    name, *flags = shlex.split(os.environ.get("CXX") or "c++")
    return [find_program(name), *flags, "-std=c++20"]


@cache
def has_header(header: str) -> bool:
    check = [*_compiler(), "-E", "-x", "c++", "-include", header, os.devnull]
    return subprocess.run(check, capture_output=True, check=False).returncode == 0


def compiled_driver(bin_dir: Path, name: str, flags: Command = ()) -> Path:
    """Builds bench/peers/NAME.cpp beside `bin_dir`, unless that build is up to date."""
    program = bin_dir.parent / "peers" / name
    recipe = program.with_suffix(".command")
    workloads = ROOT / "tools" / "bench"
    peers = ROOT / "bench" / "peers"
    sources = [peers / f"{name}.cpp"]
    sources += [workloads / part for part in ("blocks.cpp", "processes.cpp", "spill_files.cpp")]
    includes = [f"-I{ROOT}", f"-I{ROOT / 'shm' / 'include'}"]
    command = words([*_compiler(), "-O2", "-DNDEBUG", *includes, *sources, *flags, "-o", program])
    inputs = [*sources, *workloads.glob("*.hpp"), *peers.parent.rglob("*.hpp")]
    if not (
        program.exists()
        and recipe.exists()
        and recipe.read_text() == shlex.join(command)
        and program.stat().st_mtime > max(path.stat().st_mtime for path in inputs)
    ):
        program.parent.mkdir(exist_ok=True)
        output_of(command)
        recipe.write_text(shlex.join(command))
    return program
