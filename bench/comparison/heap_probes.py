"""The growing heap beside plain mimalloc, and an Arrow pool on it beside Arrow's own."""

import json
from collections.abc import Set

from .model import PeerMissingError, Sample, Setup
from .programs import Command, output_of


def side_by_side(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    """A case is "heap" or "arrow" and then that probe's arguments, joined by dashes."""
    name, *arguments = case.split("-")
    probe = setup.bin / f"spillway_{name}_probe"
    if not probe.exists():
        raise PeerMissingError(f"{probe.name} is not built")
    store: Command = [setup.spillway, "run", "--memory", "1g", "--spill-dir", setup.spill_dir]
    times = json.loads(output_of([*store, "--", probe, *arguments]))
    return {side: Sample(nanoseconds) for side, nanoseconds in times.items()}
