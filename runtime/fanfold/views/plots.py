"""What a chart can draw of its items, and what it has to leave out."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from fanfold.contract.values import listing, plural, shorten
from fanfold.views.dashboards import ArtifactView, cell

_DECIMAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)


def number(value: Any) -> float | None:
    """A number, or one that is written as text."""
    is_number = type(value) in (int, float) or (isinstance(value, str) and _DECIMAL.fullmatch(value))
    return found if is_number and math.isfinite(found := float(str(value))) else None


class Plot(NamedTuple):
    rows: list[list[Any]]
    """Those that have an x. A bar chart has one for each x, with the latest value of each series."""
    omissions: list[str]
    """A sentence for each reason that something is not drawn."""


def of(chart: ArtifactView, every: list[list[Any]]) -> Plot:
    """`every` is the chart's rows."""
    placed = [row for row in every if row[0] is not None]
    rows = _merged(placed) if chart.spec.get("type") == "bar" else placed
    return Plot(rows, _omissions(chart, rows, len(every) - len(placed)))


def _merged(rows: list[list[Any]]) -> list[list[Any]]:
    merged: dict[str, list[Any]] = {}
    for row in rows:
        held = merged.get(label := cell(row[0]), row)
        merged[label] = [old if new is None else new for old, new in zip(held, row, strict=True)]
    return list(merged.values())


def _omissions(chart: ArtifactView, placed: list[list[Any]], unplaced: int) -> list[str]:
    across, *series = (field["field"] for field in chart.fields())
    notes = []
    if unplaced:
        notes.append(
            f'Not drawn: {plural(unplaced, "item")} with no "{across}", the x field.{_offer(chart) * (not placed)}'
        )
    for index, name in enumerate(series if placed else (), 1):
        given = [(row[0], row[index], number(row[index])) for row in placed if row[index] is not None]
        if not given:
            notes.append(f'Not drawn: "{name}", which no item has.{_offer(chart)}')
        faults = {"not a number": [point for point in given if point[2] is None]}
        if chart.spec.get("scale") == "log":
            faults["not above 0, on a log scale"] = [point for point in given if point[2] is not None and point[2] <= 0]
        for why, points in faults.items():
            if points:
                where = [f"{shorten(cell(y), 30)} at {shorten(cell(x), 30)}" for x, y, _ in points]
                notes.append(f'Not drawn: "{name}" where it is {why}: {listing(where, 3)}.')
    return notes


def _offer(chart: ArtifactView) -> str:
    names = dict.fromkeys(shorten(key, 40) for item in chart.reported[:100] if isinstance(item, dict) for key in item)
    return f" The items have: {listing(list(names))}." if names else ""
