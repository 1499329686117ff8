"""The outcomes as Markdown and as JSON."""

import json
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from .model import GIB, Setup
from .programs import output_of
from .rows import SIZE, Goal, Row
from .verdicts import Outcome, Summary


def describe_run(setup: Setup, repeats: int) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in cpuinfo if line.startswith("model name")]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
    file_system = output_of(["df", "--output=fstype", setup.spill_dir]).split()[-1]
    text = (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{memory:.0f} GiB of memory, Linux {platform.release().partition('-')[0]}, {file_system}. "
        f"Medians of {repeats} interleaved repeats, with the lowest and highest."
    )
    if setup.shrink > 1:
        text += f" Sizes on disk and Python's large arrays were divided by {setup.shrink}."
    if versions := setup.results.versions:
        text += f" With {', '.join(f'{name} {versions[name]}' for name in sorted(versions))}."
    return text


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _time(nanoseconds: int) -> str:
    if nanoseconds < 1000:
        return f"{nanoseconds} ns"
    unit, size = ("us", 1e3) if nanoseconds < 1e6 else ("ms", 1e6)
    return f"{_number(nanoseconds / size)} {unit}"


def _figure(summary: Summary | None) -> str:
    if summary is None:
        return ""
    label = f"{summary.label}: " if summary.label else ""
    spread = f"{_number(summary.lowest)} to {_number(summary.highest)}"
    text = f"{label}{_number(summary.median)} {summary.unit} ({spread})"
    if times := summary.latency:
        text += f"; p50 {_time(times.p50_ns)}, p99 {_time(times.p99_ns)}, max {_time(times.max_ns)}"
    return text


def _ratio(outcome: Outcome) -> str:
    if outcome.ratio is None:
        return ""
    cost = "bytes" if outcome.row.ours.unit == SIZE else "time"
    return f"{_number(outcome.ratio)}x the {'speed' if outcome.row.goal is Goal.FASTER else cost}"


def _target(row: Row) -> str:
    if row.bound is None:
        return ""
    return f"{row.goal.value} {row.bound:g}{'x' if row.reference else ''}"


def _device(outcome: Outcome) -> str:
    reached = {side.reached_device for side in (outcome.ours, outcome.reference) if side}
    return "no" if False in reached else "yes" if True in reached else ""


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def markdown(description: str, outcomes: Sequence[Outcome]) -> str:
    columns = ["Row", "Work", "Spillway", "Reference", "Ratio", "Target", "On device", "Result"]
    lines = [description, "", _line(columns), _line("---" for _ in columns)]
    for outcome in outcomes:
        row = outcome.row
        figures = [_figure(outcome.ours), _figure(outcome.reference), _ratio(outcome)]
        result = outcome.verdict + (f": {outcome.reason}" if outcome.reason else "")
        lines.append(
            _line([f"`{row.name}`", row.work, *figures, _target(row), _device(outcome), result])
        )
    return "\n".join(lines)


def as_json(description: str, outcomes: Sequence[Outcome]) -> str:
    rows = [
        {
            "name": outcome.row.name,
            "work": outcome.row.work,
            "spillway": asdict(outcome.ours) if outcome.ours else None,
            "reference": asdict(outcome.reference) if outcome.reference else None,
            "ratio": outcome.ratio,
            "target": _target(outcome.row) or None,
            "result": outcome.verdict or None,
            "reason": outcome.reason or None,
        }
        for outcome in outcomes
    ]
    return json.dumps({"description": description, "rows": rows}, indent=2)
