"""Spill latency by percentile, as an SVG."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from .model import Results

SERIES = (
    ("spill-4m", "write", "Write of 4 MiB, flat out", "#0072b2"),
    ("spill-64k", "write", "Write of 64 KiB, flat out", "#56b4e9"),
    ("spill-4k", "write", "Write of 4 KiB, flat out", "#009e73"),
    ("paced", "write", "Write of 1 MiB, half speed", "#cc79a7"),
    ("paced", "put", "Put of 1 MiB, full pool", "#d55e00"),
    ("paced", "empty", "Put of 1 MiB, empty pool", "#666666"),
)
WIDTH, HEIGHT = 780, 380
LEFT, RIGHT, TOP, BOTTOM = 70, 560, 44, 330
NINES = 3  # The x axis counts the nines of a percentile: 0, 90, 99, 99.9.
STEPS_PER_NINE = 30


@dataclass(frozen=True)
class Curve:
    label: str
    colour: str
    decades: list[float]  # log10 of nanoseconds, at each step along the x axis.


def _quantile(histogram: Counter[int], share: float) -> int:
    wanted = share * histogram.total()
    seen = 0
    for bound, count in sorted(histogram.items()):
        seen += count
        if seen >= wanted:
            return bound
    return max(histogram)


def _curves(results: Results) -> Iterator[Curve]:
    shares = [1 - 10 ** (-step / STEPS_PER_NINE) for step in range(NINES * STEPS_PER_NINE + 1)]
    for probe, key, label, colour in SERIES:
        histogram: Counter[int] = Counter()
        for sample in results.of(probe, key):
            histogram.update(sample.histogram)
        if histogram:
            decades = [math.log10(max(1, _quantile(histogram, share))) for share in shares]
            yield Curve(label, colour, decades)


def _x(nines: float) -> float:
    return LEFT + (RIGHT - LEFT) * nines / NINES


def _y(decade: float, axis: range) -> float:
    return BOTTOM - (BOTTOM - TOP) * (decade - axis[0]) / (axis[-1] - axis[0])


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _stroke(points: list[tuple[float, float]], colour: str = "#dddddd", width: int = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _grid(axis: range) -> Iterator[str]:
    for decade in axis:
        unit = min(decade // 3, 3)
        y = _y(decade, axis)
        yield _stroke([(LEFT, y), (RIGHT, y)])
        label = f"{10 ** (decade - 3 * unit)} {('ns', 'us', 'ms', 's')[unit]}"
        yield _text(LEFT - 8, y + 4, label, "end")
    for percentile in (0, 50, 90, 99, 99.9):
        x = _x(-math.log10(1 - percentile / 100))
        yield _stroke([(x, TOP), (x, BOTTOM)])
        yield _text(x, BOTTOM + 18, f"{percentile:g}", "middle")
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 38, "Percentile", "middle")


def latency_chart(results: Results) -> str | None:
    """All repeats together. None if nothing that it shows was measured."""
    curves = list(_curves(results))
    if not curves:
        return None
    lowest = math.floor(min(curve.decades[0] for curve in curves))
    highest = math.floor(max(curve.decades[-1] for curve in curves)) + 1
    axis = range(lowest, highest + 1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#222222">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#ffffff"/>',
        _text(LEFT, 24, "Spill latency: the coordinator's writes, and a worker's puts meanwhile"),
        *_grid(axis),
    ]
    for index, curve in enumerate(curves):
        points = [(_x(i / STEPS_PER_NINE), _y(d, axis)) for i, d in enumerate(curve.decades)]
        legend = TOP + 8 + 22 * index
        parts.append(_stroke(points, curve.colour, 2))
        parts.append(_stroke([(RIGHT + 14, legend), (RIGHT + 32, legend)], curve.colour, 3))
        parts.append(_text(RIGHT + 38, legend + 4, curve.label))
    return "\n".join([*parts, "</svg>", ""])
