"""Times each subcommand that acts on a running store, from its start to its exit."""

import argparse
import json
import subprocess
import time
from collections.abc import Sequence
from statistics import mean

SECONDS_EACH = 0.1
VALUES = {"1 KiB": 1 << 10, "4 MiB": 4 << 20}


class Command:
    def __init__(self, program: str, store: str) -> None:
        self.program = program
        self.store = store

    def run(self, words: Sequence[str], data: bytes = b"") -> int:
        line = [self.program, *words, "--store", self.store]
        began = time.perf_counter_ns()
        subprocess.run(line, input=data, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter_ns() - began

    def report(self, call: str, times: list[int], beneath: str = "", value: str = "") -> None:
        row = {"interface": "Command", "call": call, "value": value, "bytes": VALUES.get(value, 0)}
        figures = {"ns": mean(times), "p99_ns": sorted(times)[len(times) * 99 // 100]}
        print(json.dumps(row | figures | {"beneath": beneath}), flush=True)

    def time_blocks(self, value: str) -> None:
        times: dict[str, list[int]] = {"put": [], "get": [], "rm": []}
        while sum(times["put"]) < SECONDS_EACH * 1e9:
            for call, spent in times.items():
                spent.append(self.run([call, "timed"], bytes(VALUES[value] * (call == "put"))))
        for (call, spent), beneath in zip(times.items(), ("put", "get", "remove"), strict=True):
            self.report(call, spent, beneath, value)

    def time(self, call: str, beneath: str = "") -> None:
        times: list[int] = []
        while sum(times) < SECONDS_EACH * 1e9:
            times.append(self.run(call.split()))
        self.report(call, times, beneath)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--store", required=True)
    parser.add_argument("--blocks", type=int)
    options = parser.parse_args()
    command = Command(options.program, options.store)
    for value in VALUES:
        command.time_blocks(value)
    for call in ("ls", "ls --json"):
        command.time(call)
    for call in ("status", "status --json"):
        command.time(call, "report")
    for call in ("ls --prefix fill/1234567", "check", "resize --when-full refuse"):
        command.time(call)


if __name__ == "__main__":
    main()
