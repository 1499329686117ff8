"""Prints, a line for each, the flags, JSON keys and metrics of a `spillway` command.

Usage: surface.py PATH_OF_SPILLWAY
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator

STORE = f"surface-{os.getpid()}"
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def run(*arguments: str, stdin: str = "") -> str:
    done = subprocess.run(
        [sys.argv[1], *arguments],
        input=stdin,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | {"SPILLWAY_STORE": STORE},
    )
    return done.stdout


def flags(*command: str) -> Iterator[str]:
    text = run(*command, "--help")
    for names in re.findall(r"^ +(-[-\w]+(?:, *-[-\w]+)*)", text, re.MULTILINE):
        for flag in re.split(", *", names):
            yield " ".join(["flag", *command, flag])
    for section in re.findall(r"^(?:Sub)?commands:\n(.*?)(?:\n\n|\Z)", text, re.I | re.M | re.S):
        for name in re.findall(r"^  (\w+)", section, re.MULTILINE):
            yield from flags(*command, name)


def keys(path: str, value: object) -> Iterator[str]:
    """A null may stand for any type, so it shows only that its key is there."""
    yield f"json {path}"
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from keys(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from keys(f"{path}[]", inner)
    elif value is not None:
        yield f"json {path} {JSON_TYPES[type(value)]}"


def fetch(address: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
        return str(page.read().decode())


def of_a_store_in_use(address: str) -> Iterator[str]:
    run("put", "cached", "--group", "some", stdin="hello")
    run("put", "spilled", "--level", "DISK_ONLY", stdin="hello")
    run("get", "spilled")
    waiter = [sys.argv[1], "get", "awaited", "--wait", "--store", STORE]
    with subprocess.Popen(waiter, stdout=subprocess.DEVNULL) as worker:
        while worker.poll() is None and '"block"' not in run("status", "--json"):
            pass
        for command in ("status", "ls", "check"):
            yield from keys(command, json.loads(run(command, "--json")))
        ours = [one for one in json.loads(run("stores", "--json")) if one["store"].endswith(STORE)]
        yield from keys("stores", ours)
        yield from keys("/status.json", json.loads(fetch(f"{address}/status.json")))
        metrics = fetch(f"{address}/metrics")
        run("put", "awaited")
    for name, labels in re.findall(r"^(spillway_\w+)(\S*) ", metrics, re.MULTILINE):
        yield f"metric {name}"
        yield from (f"metric {name} {label}" for label in re.findall(r'(\w+)="', labels))


def surface(directory: str) -> Iterator[str]:
    yield from flags()
    store = ["--memory", "16m", "--spill-dir", directory]
    yield from keys("plan", json.loads(run("plan", "--json", *store)))
    started = run(
        "serve", "--detach", "--exit-with", str(os.getpid()), "--http", "127.0.0.1:0", *store
    )
    try:
        yield from of_a_store_in_use(re.findall(r"http://[\d.:]+", started)[0])
    finally:
        run("stop")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        print(*sorted(set(surface(scratch))), sep="\n")
