"""The cases of `spillway_c_probe`: a call through the C interface, beside the same from C++."""

import json
from collections.abc import Set

from .model import Sample, Setup
from .programs import Command, output_of


def beside_cpp(call: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    store: Command = [setup.spillway, "run", "--memory", "64m", "--spill-dir", setup.spill_dir]
    times = json.loads(output_of([*store, "--", setup.bin / "spillway_c_probe", call]))
    return {language: Sample(nanoseconds) for language, nanoseconds in times.items()}
