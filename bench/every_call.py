"""Times every public call through each interface, in a small store and in a large one.

A call stands beside the best ordinary peer, or else beside the C++ call beneath it. The drivers in
calls/ each print a line of JSON for a call.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import spillway

ROOT = Path(__file__).resolve().parents[1]
INTERFACES = ("C++", "C", "Python", "Java", "Command")
Row = dict[str, Any]


def driver(interface: str, programs: Path) -> list[str | Path]:
    sources = ROOT / "bench" / "calls"
    drivers: dict[str, list[str | Path]] = {
        "C++": [programs / "spillway-cpp-calls"],
        "C": [programs / "spillway-c-calls"],
        "Python": [sys.executable, sources / "python_calls.py"],
        "Java": ["java", "-cp", ROOT / "build" / "spillway-spark.jar", sources / "JavaCalls.java"],
        "Command": [sys.executable, sources / "command_calls.py", programs / "spillway"],
    }
    return drivers[interface]


def measure(interfaces: list[str], blocks: int, programs: Path) -> Iterator[Row]:
    batch = 10_000
    with spillway.temporary_store(memory=(512 << 20) + 64 * blocks) as store:
        for first in range(0, blocks, batch):
            numbers = range(first, min(first + batch, blocks))
            store.put_many({f"fill/{number}": b"small" for number in numbers})
        for interface in interfaces:
            print(f"{interface} among {blocks:,} blocks", file=sys.stderr)
            line = [*driver(interface, programs), "--store", store.name, "--blocks", str(blocks)]
            for text in subprocess.check_output(line, text=True).splitlines():
                yield {"blocks": blocks, **json.loads(text)}


def with_references(rows: list[Row]) -> list[Row]:
    """Gives a row that has no peer the C++ call beneath it as one."""
    cpp = {(r["call"], r.get("bytes", 0), r["blocks"]): r for r in rows if r["interface"] == "C++"}
    for row in rows:
        call, blocks = row.get("beneath"), row["blocks"]
        beneath = cpp.get((call, row.get("bytes", 0), blocks)) or cpp.get((call, 0, blocks))
        if "peer" not in row and beneath and beneath is not row:
            batch = row.get("batch", 1)  # C++'s times are for each block of one.
            mean, tail = batch * beneath["ns"], batch * beneath["p99_ns"]
            row.update(peer=f"C++ {call}", peer_ns=mean, peer_p99_ns=tail)
    return rows


def duration(nanoseconds: float) -> str:
    for scale, unit in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")):
        if nanoseconds >= 0.9995 * scale:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds:.0f} ns"


def cell(row: Row | None) -> str:
    if row is None:
        return " | "
    ours = f"{duration(row['ns'])}, p99 {duration(row['p99_ns'])}"
    if "peer" not in row:
        return f"{ours} | "
    return f"{ours} | {row['ns'] / row['peer_ns']:.2f} (p99 {duration(row['peer_p99_ns'])})"


def table(rows: list[Row], counts: list[int]) -> Iterator[str]:
    calls: dict[tuple[str, str, str], dict[int, Row]] = {}
    for row in rows:
        calls.setdefault((row["interface"], row["call"], row["value"]), {})[row["blocks"]] = row
    headings = [f"Among {count:,} | Over its time" for count in counts]
    yield f"| Interface | Call | Value | Beside | {' | '.join(headings)} |"
    yield "|---" * (4 + 2 * len(counts)) + "|"
    for call, by_count in calls.items():
        peer = next(iter(by_count.values())).get("peer", "")
        yield f"| {' | '.join([*call, peer, *(cell(by_count.get(count)) for count in counts)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--bin", type=Path, default=ROOT / "build" / "release" / "bin", metavar="DIR")
    add("--only", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    add("--blocks", nargs="+", type=int, default=[10, 10_000_000], metavar="COUNT")
    add("--json", action="store_true", help="print JSON")
    options = parser.parse_args()
    rows = [row for count in options.blocks for row in measure(options.only, count, options.bin)]
    rows = with_references(rows)
    print(json.dumps(rows) if options.json else "\n".join(table(rows, options.blocks)))


if __name__ == "__main__":
    main()
