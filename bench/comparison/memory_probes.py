"""The in-memory cases of `spillway bench ops`, on Spillway, Plasma, Redis and LMDB."""

import json
from collections.abc import Callable, Set
from pathlib import Path
from tempfile import TemporaryDirectory

from .model import GIB, PeerMissingError, Sample, Setup
from .programs import Command, compiled_driver, find_program, has_header, output_of, serving


def spillway(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    flags: Command = ["--only", case, "--spill-dir", setup.spill_dir, "--json"]
    (result,) = json.loads(output_of([setup.spillway, "bench", "ops", *flags]))["cases"]
    return {"value": Sample(result["value"])}


def _on_new_server(server: Callable[[Path], Command], driver: Path, case: str) -> dict[str, Sample]:
    with TemporaryDirectory(prefix="spillway-compare-") as directory:
        socket_path = Path(directory) / "socket"
        with serving(server(socket_path), socket_path):
            return {"value": Sample(float(output_of([driver, socket_path, case])))}


def plasma(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    prefix = setup.plasma_prefix
    if prefix is None:
        raise PeerMissingError("Plasma needs --plasma-prefix or $PLASMA_PREFIX")
    server = prefix / "bin" / "plasma-store-server"
    if not server.exists():
        raise PeerMissingError(f"there is no {server}")
    libraries = [f"-L{prefix / 'lib'}", f"-Wl,-rpath,{prefix / 'lib'}", "-lplasma", "-larrow"]
    driver = compiled_driver(setup.bin, "plasma", ["-isystem", prefix / "include", *libraries])
    return _on_new_server(lambda path: [server, "-m", GIB, "-s", path], driver, case)


def redis(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    server = find_program("redis-server")
    if not has_header("hiredis/hiredis.h"):
        raise PeerMissingError("hiredis is not installed")
    driver = compiled_driver(setup.bin, "redis", ["-lhiredis"])
    in_memory = ["--port", "0", "--save", "", "--appendonly", "no"]
    return _on_new_server(
        lambda path: [server, *in_memory, "--dir", path.parent, "--unixsocket", path], driver, case
    )


def lmdb(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    if not has_header("lmdb.h"):
        raise PeerMissingError("liblmdb-dev is not installed")
    driver = compiled_driver(setup.bin, "lmdb", ["-llmdb"])
    # In memory like our pools, so that no write-back slows it.
    with TemporaryDirectory(prefix="compare-lmdb-", dir="/dev/shm") as directory:
        return {"value": Sample(float(output_of([driver, directory, case])))}
