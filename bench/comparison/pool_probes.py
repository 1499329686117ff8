"""The cases of `spillway_probe`: latencies in a full pool, and counts of instructions."""

import json
import os
import re
from collections.abc import Set
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .model import BenchmarkError, PeerMissingError, Sample, Setup
from .programs import Command, find_program, output_of

MOST_BLIND = 0.1


def _sample(figure: dict[str, Any]) -> Sample:
    histogram = {int(upper): count for upper, count in figure.get("histogram", {}).items()}
    return Sample(figure["value"], histogram=histogram, max_ns=figure.get("max_ns", 0))


def samples_in(figures: dict[str, Any]) -> dict[str, Sample]:
    return {key: _sample(figure) for key, figure in figures.items()}


def timed(case: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    return samples_in(json.loads(output_of([setup.probe, case, setup.spill_dir, setup.shrink])))


def as_watched(holds: Sample, blind_share: float) -> Sample:
    """A watcher that was often off the CPU may have missed the longest hold."""
    if blind_share > MOST_BLIND:
        return replace(holds, flaw=f"the watcher was off the CPU for {blind_share:.0%} of the time")
    return holds if holds.histogram else replace(holds, flaw="the watcher saw no hold")


def lock_holds(case: str, setup: Setup, wanted: Set[str]) -> dict[str, Sample]:
    if len(os.sched_getaffinity(0)) < 2:
        raise PeerMissingError("the lock's watcher needs a CPU of its own")
    samples = timed(case, setup, wanted)
    return {"value": as_watched(samples["value"], samples["blind"].value)}


def counted_instructions(profile: str) -> int:
    total = re.search(r"^totals: ([1-9]\d*)", profile, re.MULTILINE)
    if total is None:
        raise BenchmarkError("Callgrind counted nothing: spillway_probe must keep its symbols")
    return int(total[1])


def instructions(call: str, setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    valgrind: Command = [find_program("valgrind"), "--tool=callgrind"]
    store: Command = [setup.spillway, "run", "--memory", "64m", "--spill-dir", setup.spill_dir]
    with TemporaryDirectory(prefix="spillway-compare-") as directory:
        profile = Path(directory) / "profile"
        flags = ["--toggle-collect=*::counted_loop(*", f"--callgrind-out-file={profile}"]
        printed = output_of([*store, "--", *valgrind, *flags, setup.probe, "count", call])
        total = counted_instructions(profile.read_text())
    return {"value": Sample(total / json.loads(printed)["operations"]["value"])}
