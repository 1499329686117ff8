"""Runs one side of one piece of work once, for `python_probes`, and prints the outcome as JSON."""

import argparse
import importlib
import importlib.metadata
import json
import os
import sys
from pathlib import Path
from typing import Any

from .isolation import enter_loopback_only


def run(options: argparse.Namespace) -> dict[str, Any]:
    not_isolated = enter_loopback_only()
    try:
        versions = {name: importlib.metadata.version(name) for name in ["numpy", *options.engine]}
    except importlib.metadata.PackageNotFoundError as error:
        return {"skipped": f"{error.name} is not installed"}
    if options.engine and not_isolated:
        return {"skipped": not_isolated}
    module = importlib.import_module(f".{options.module}", __package__)
    figures = getattr(module, f"run_{options.side}")(options.scratch, options.shrink)
    return {"figures": figures, "versions": versions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("side")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("shrink", type=int)
    parser.add_argument("engine", nargs="*", help="packages that it needs and that use the network")
    options = parser.parse_args()
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as outcome:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Engines and their children chatter.
        json.dump(run(options), outcome)


if __name__ == "__main__":
    main()
