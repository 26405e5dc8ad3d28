"""Artifacts as a reader sees them: a document's versions, and a dashboard's items, rows and text."""

from __future__ import annotations

import json
import unicodedata
from dataclasses import dataclass, field
from typing import Any

from fanfold.contract.entries import Document
from fanfold.contract.values import printable, shorten

CELL = 120
"""The most characters that a cell shows as text."""
DASHBOARDS = ("chart", "table", "metrics", "board")
ABSENT = object()
"""A field that an item lacks leaves a metric as it was, while a null clears it."""


@dataclass
class ArtifactView:
    id: str
    kind: str
    title: str
    description: str = ""
    primary: bool = False
    spec: dict[str, Any] = field(default_factory=dict)
    versions: list[tuple[Document, float]] = field(default_factory=list)
    """Of a document: each, with its time."""
    reported: list[Any] = field(default_factory=list)

    @property
    def items(self) -> list[Any]:
        """A later item takes the place of an earlier one with the same key."""
        if not (key := self.spec.get("key")):
            return self.reported
        by_key = {}
        for index, item in enumerate(self.reported):
            value = pick(item, key)
            by_key[index if value is None else json.dumps(value, sort_keys=True)] = item
        return list(by_key.values())

    def fields(self) -> list[dict[str, Any]]:
        """The columns of the dashboard, as a table."""
        spec = self.spec
        if self.kind == "board":
            names = dict.fromkeys([spec["status"], spec["key"], spec.get("cardTitle") or spec["key"]])
            return [*({"field": name} for name in names), *spec.get("detail", ())]
        if self.kind == "chart":
            return [
                spec["x"],
                *(spec["y"] if isinstance(spec["y"], list) else [spec["y"]]),
                *filter(None, [spec.get("baseline")]),
            ]
        return list(spec["metrics" if self.kind == "metrics" else "columns"])

    def rows(self) -> list[list[Any]]:
        """The values under `fields`. Metrics have one row, of the latest value of each."""
        fields = self.fields()
        if self.kind == "metrics":
            return [[_latest(self.reported, column["field"]) for column in fields]]
        rows = [[pick(item, column["field"]) for column in fields] for item in self.items]
        if self.kind == "board":
            order = {name: index for index, name in enumerate(self.spec["columns"])}
            rows.sort(key=lambda row: order.get(cell(row[0]), len(order)))
        return rows

    def as_text(self) -> str:
        headings, rows = [heading(column) for column in self.fields()], [list(map(cell, row)) for row in self.rows()]
        body = aligned(
            list(map(list, zip(headings, rows[0], strict=True))) if self.kind == "metrics" else [headings, *rows]
        )
        return f"{printable(self.title, one_line=True)}\n\n{body}"


def _latest(items: list[Any], path: str) -> Any:
    return next((value for item in reversed(items) if (value := pick(item, path, ABSENT)) is not ABSENT), None)


def pick(item: Any, path: str, missing: Any = None) -> Any:
    """Follows a dotted path. A key that itself holds dots comes first."""
    if isinstance(item, dict) and path in item:
        return item[path]
    for step in path.split("."):
        if isinstance(item, list) and step.isdecimal() and len(step) < 10 and int(step) < len(item):
            item = item[int(step)]
        else:
            item = item.get(step, missing) if isinstance(item, dict) else missing
    return item


def heading(column: dict[str, Any]) -> str:
    return str(column.get("label") or column["field"]) + (f" ({column['unit']})" if column.get("unit") else "")


def cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def width(text: str) -> int:
    """The columns that printable text takes on a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def aligned(rows: list[list[str]]) -> str:
    rows = [[shorten(printable(text, one_line=True), CELL) for text in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(text + " " * (w - width(text)) for text, w in zip(row, widths, strict=True)).rstrip() for row in rows
    )
