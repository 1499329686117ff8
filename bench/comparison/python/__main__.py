"""Runs Spillway's Python benchmarks, each beside its peer. Close other programs first."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import sys
import time
from typing import Any

from harness import compare
from isolation import enter_loopback_only

MODULES = {
    "ray": "beside_ray",
    "readers": "eight_readers",
    "dask": "beside_dask",
    "pyspark": "beside_broadcast",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MODULES)}; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MODULES):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(MODULES)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def print_report(name: str, report: dict[str, Any]) -> None:
    print(f"{name}: median (min to max) of {report['repeats']}, in {report['seconds']:.0f} s")
    results = report["results"]
    for figure in dict.fromkeys(figure for each in results.values() for figure in each):
        cells = (
            "{:>9} {median:9.1f} ({min:.1f} to {max:.1f})".format(contender, **each[figure])
            for contender, each in results.items()
            if figure in each
        )
        print(f"  {figure:<32}" + "".join(f"{cell:<44}" for cell in cells).rstrip())
    for contender, reason in report["skipped"].items():
        print(f"  skipped {contender}: {reason}")
    sys.stdout.flush()


def main() -> None:
    arguments = parse_arguments()
    not_isolated = enter_loopback_only()
    reports = {}
    for name in arguments.names or MODULES:
        contenders = importlib.import_module(MODULES[name]).CONTENDERS
        start = time.monotonic()
        with contextlib.redirect_stdout(sys.stderr):
            reports[name] = compare(contenders, arguments.repeats, not_isolated)
        reports[name]["seconds"] = time.monotonic() - start
        if not arguments.json:
            print_report(name, reports[name])
    if arguments.json:
        print(json.dumps(reports, indent=2))


if __name__ == "__main__":
    main()
