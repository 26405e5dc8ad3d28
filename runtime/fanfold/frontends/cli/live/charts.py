"""A chart in characters: bars as blocks, lines and points as Braille dots."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rich.text import Text

from fanfold.frontends.cli.live.lines import FAINT, WARN, fit, joined, plain, spread
from fanfold.views import plots
from fanfold.views.dashboards import ArtifactView, cell, heading

_COLOURS = ("cyan", "magenta", "yellow", "green", "blue", "red")
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


@dataclass
class _Series:
    name: str
    style: str
    values: list[float | None]


def rows_wanted(chart: ArtifactView, plot: plots.Plot) -> int:
    bars = len(plot.rows) * (len(chart.fields()) - 1)
    return len(plot.omissions) + (1 + bars if chart.spec.get("type") == "bar" else 10)


def draw(chart: ArtifactView, plot: plots.Plot, width: int, rows: int) -> list[Text]:
    log, (across, *fields), placed = chart.spec.get("scale") == "log", chart.fields(), plot.rows
    xs = [row[0] for row in placed]
    series = [
        _Series(heading(y), _COLOURS[i % len(_COLOURS)], [_height(row[i + 1], log) for row in placed])
        for i, y in enumerate(fields)
    ]
    if chart.spec.get("baseline"):
        series[-1].style = FAINT
    notes = [plain(note, WARN) for note in plot.omissions]
    if not (series := [one for one in series if any(value is not None for value in one.values)]):
        return notes
    about, notes = f"by {heading(across)}" + ", log scale" * log, notes[: max(0, rows - 4)]
    room = rows - 1 - len(notes)
    if chart.spec.get("type") == "bar":
        shown = range(len(xs))[-max(1, room // len(series)) :]
        about += f", latest {len(shown)} of {len(xs):,}" * (len(shown) < len(xs))
        body = _bars(xs, shown, series, log, width)[:room]
    else:
        body = _plot(xs, series, log, chart.spec.get("type") != "scatter", width, room)
    return [spread(joined([_key(one) for one in series], "   "), plain(about, FAINT), width), *body, *notes]


def _height(value: Any, log: bool) -> float | None:
    number = plots.number(value)
    return None if log and number is not None and number <= 0 else number


def _figure(number: float) -> str:
    return str(number).removesuffix(".0")


def _told_apart(labels: list[str], width: int) -> list[str]:
    """Each that is too long keeps the part where it differs from the label that is most like it."""
    shown = []
    for label in labels:
        differences = (
            next((i for i, c in enumerate(label) if other[i : i + 1] != c), len(label))
            for other in set(labels) - {label}
        )
        shared = max(differences, default=0)
        start = min(max(0, shared - width // 2), len(label) - width + 1)
        shown.append(f"…{label[start:]}" if len(label) > width and start > 0 else label)
    return shown


def _key(series: _Series) -> Text:
    latest = next(value for value in reversed(series.values) if value is not None)
    mark = "┄ " if series.style == FAINT else "■ "
    return Text.assemble((mark, series.style), plain(series.name), " ", (_figure(latest), "bold"))


def _place(value: float, low: float, high: float, log: bool = False) -> float:
    """From 0 to 1. Halving keeps the widest range finite."""
    at, start, end = (math.log(v) if log else v / 2 for v in (value, low, high))
    return (at - start) / (end - start) if end > start else 0.5


def _bars(xs: list[Any], shown: range, series: list[_Series], log: bool, width: int) -> list[Text]:
    values = [value for one in series for i in shown if (value := one.values[i]) is not None] or [1]
    low, high = (min(values) / 10 or min(values), max(values)) if log else (min(0, *values), max(0, *values))
    labels = dict(zip(shown, map(plain, _told_apart([cell(xs[i]) for i in shown], width // 2)), strict=True))
    margin = min(max(label.cell_len for label in labels.values()), width // 2)
    span = max(width - margin - 3 - max(len(_figure(value)) for value in values), 1)
    zero = 0 if log or low == high else round(_place(0, low, high) * span)
    lines = []
    for i in shown:
        for one in series:
            line = fit(labels[i] if one is series[0] else Text(), margin + 1) + " "
            if (value := one.values[i]) is not None:
                start, end = sorted((zero, round(_place(value, low, high, log) * span) if value else zero))
                line = Text.assemble(line, " " * start, ("▇" * (end - start) or "▏", one.style), f" {_figure(value)}")
            lines.append(line)
    return lines


def _plot(xs: list[Any], series: list[_Series], log: bool, join: bool, width: int, rows: int) -> list[Text]:
    values = [value for one in series for value in one.values if value is not None]
    low, high, height = min(values), max(values), max(rows - 1, 1)
    numbers = [number for x in xs if (number := plots.number(x)) is not None and x in (number, _figure(number))]
    along = numbers if len(numbers) == len(xs) else list(map(float, range(len(xs))))
    first, last = min(along), max(along)
    ticks = {height - 1: _figure(low), 0: _figure(high)} if high > low else {(height - 1) // 2: _figure(low)}
    margin = max(map(len, ticks.values()))
    span = max(width - margin - 2, 2)
    grid = [[(0, "")] * span for _ in range(height)]
    for one in reversed(series):
        points = [
            (
                round(_place(x, first, last) * (2 * span - 1)),
                round((1 - _place(value, low, high, log)) * (4 * height - 1)),
            )
            for x, value in zip(along, one.values, strict=True)
            if value is not None
        ]
        points.sort(key=lambda point: point[0])
        if one.style == FAINT:  # A baseline reaches across the chart, even if only one item gave it.
            dots = {dot for dot in _traced([(0, points[0][1]), *points, (2 * span - 1, points[-1][1])]) if dot[0] % 2}
        else:
            dots = _traced(points) if join else set(points)
        for x, y in dots:
            grid[y // 4][x // 2] = grid[y // 4][x // 2][0] | _DOTS[y % 4][x % 2], one.style
    lines = [
        Text.assemble(
            (f"{ticks.get(y, ''):>{margin}} {'┤' if y in ticks else '│'}", FAINT),
            *((chr(0x2800 + bits), style) if bits else " " for bits, style in row),
        )
        for y, row in enumerate(grid)
    ]
    ends = (plain(cell(xs[along.index(end)]), FAINT) for end in (first, last))
    return [*lines, Text(" " * (margin + 2)) + spread(next(ends), next(ends), span)]


def _traced(points: list[tuple[int, int]]) -> set[tuple[int, int]]:
    dots = set(points)
    for (x0, y0), (x1, y1) in set(pairwise(points)):
        steps = max(abs(x1 - x0), abs(y1 - y0))
        dots.update((round(x0 + (x1 - x0) * i / steps), round(y0 + (y1 - y0) * i / steps)) for i in range(1, steps))
    return dots
