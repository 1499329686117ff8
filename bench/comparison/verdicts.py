"""From samples to medians, ratios and verdicts."""

import statistics
from dataclasses import dataclass

from .latency import Latency, pooled_latency
from .model import Figure, Results
from .rows import RATE, Goal, Row


@dataclass(frozen=True)
class Summary:
    label: str
    unit: str
    median: float
    lowest: float
    highest: float
    samples: list[float]
    reached_device: bool | None  # True only if it did in every repeat.
    flaw: str | None
    latency: Latency | None


@dataclass(frozen=True)
class Outcome:
    row: Row
    ours: Summary | None
    reference: Summary | None
    ratio: float | None
    verdict: str  # "met", "missed", "skipped", "void", or "" where there is no target.
    reason: str = ""


def _summarise(figure: Figure | None, results: Results) -> Summary | None:
    if figure is None or not (samples := results.of(figure.probe, figure.key)):
        return None
    values = [sample.value for sample in samples]
    reached = [sample.reached_device for sample in samples]
    return Summary(
        label=figure.label,
        unit=figure.unit,
        median=statistics.median(values),
        lowest=min(values),
        highest=max(values),
        samples=values,
        reached_device=None if None in reached else all(reached),
        flaw=next((sample.flaw for sample in samples if sample.flaw), None),
        latency=pooled_latency(samples),
    )


def _ratio(goal: Goal, ours: Summary, reference: Summary) -> float:
    if goal is Goal.FASTER and ours.unit != RATE:
        return reference.median / ours.median
    return ours.median / reference.median


def _within(goal: Goal, value: float, bound: float) -> bool:
    if goal is Goal.FASTER:
        return value >= bound
    return value < bound if goal is Goal.UNDER else value <= bound


def _flaw(summary: Summary | None) -> str | None:
    if summary is None:
        return None
    return "the data did not reach the device" if summary.reached_device is False else summary.flaw


def judge(row: Row, results: Results) -> Outcome:
    ours = _summarise(row.ours, results)
    reference = _summarise(row.reference, results)
    if ours is None:
        return Outcome(row, ours, reference, None, "skipped", results.skipped[row.ours.probe])
    if row.reference is not None and reference is None:
        return Outcome(row, ours, reference, None, "skipped", results.skipped[row.reference.probe])
    ratio = None if reference is None else _ratio(row.goal, ours, reference)
    if flaw := _flaw(ours) or _flaw(reference):
        return Outcome(row, ours, reference, ratio, "void", flaw)
    if row.bound is None:
        return Outcome(row, ours, reference, ratio, "")
    alone = ours.highest if row.goal is Goal.NEVER_OVER else ours.median
    met = _within(row.goal, alone if ratio is None else ratio, row.bound)
    return Outcome(row, ours, reference, ratio, "met" if met else "missed")
