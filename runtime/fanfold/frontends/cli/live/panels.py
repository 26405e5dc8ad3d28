"""A script's dashboards, each drawn in the rows that it is given."""

from __future__ import annotations

import json
import time
from functools import cache
from typing import Any

from rich.text import Text

from fanfold.contract.values import plural
from fanfold.frontends.cli.live import charts
from fanfold.frontends.cli.live.lines import BAD, FAINT, GOOD, Section, fit, joined, plain, rule, share
from fanfold.views import plots
from fanfold.views.dashboards import ABSENT, ArtifactView, cell, heading, pick

_COLOURS = ("yellow", "green", "magenta", "blue", "cyan")
_NARROWEST = 12


class Panel:
    """Keeps a dashboard's items and drawing, and redraws a big one less often than a small one."""

    def __init__(self, artifact: ArtifactView) -> None:
        self.artifact = artifact
        self._read = 0
        self._items: dict[int | str, Any] = {}
        """By key, the latest to change last."""
        self._places: dict[int | str, int] = {}
        self._latest: dict[str, Any] = {}
        self._plot = plots.Plot([], [])
        self._reading_seconds = 0.0
        self._section: Section | None = None
        self._width = 0
        self._rest_until = 0.0

    def section(self, width: int, *, final: bool) -> Section:
        behind = self._read < len(self.artifact.reported) and (final or time.monotonic() >= self._rest_until)
        if self._section is None or behind or width != self._width:
            self._catch_up()
            self._width, most = width, 1 + self._wanted(width)
            least = min(most, 6 if self.artifact.kind == "chart" else 4)
            self._section = Section(least, most, cache(lambda rows: self._draw(width, rows)))
        return self._section

    def _catch_up(self) -> None:
        spec, began = self.artifact.spec, time.thread_time()
        for index, item in enumerate(self.artifact.reported[self._read :], self._read):
            value = pick(item, spec["key"]) if spec.get("key") else None
            key = index if value is None else json.dumps(value, sort_keys=True)
            self._items.pop(key, None)
            self._items[key] = item
            self._places.setdefault(key, index)
            for metric in spec["metrics"] if self.artifact.kind == "metrics" else ():
                if (value := pick(item, metric["field"], ABSENT)) is not ABSENT:
                    self._latest[metric["field"]] = value
        self._read = len(self.artifact.reported)
        if self.artifact.kind == "chart":
            self._plot = plots.of(self.artifact, self.artifact.rows())
            self._reading_seconds = time.thread_time() - began

    def _wanted(self, width: int) -> int:
        match self.artifact.kind:
            case _ if not self._items:
                return 0
            case "metrics":
                return len(self._metrics(width))
            case "chart":
                return charts.rows_wanted(self.artifact, self._plot)
            case "board":
                return 1 + 2 * len(self._items) if len(self._items) > 200 else len(self._board(width, 200))
        return 1 + len(self._items)

    def _draw(self, width: int, rows: int) -> list[Text]:
        began, kind, count = time.thread_time(), self.artifact.kind, len(self._items)
        if not count:
            note, body = "nothing yet", []
        elif kind == "metrics":
            note, body = "", self._metrics(width)
        elif kind == "chart":
            note, body = plural(count, "point"), charts.draw(self.artifact, self._plot, width - 2, rows - 1)
        elif kind == "board":
            note, body = plural(count, "card"), self._board(width, rows - 1)
        else:
            note = f"latest {rows - 2} of " * (count > rows - 2) + plural(count, "row")
            body = self._table(width, rows - 1)
        self._rest_until = time.monotonic() + 30 * (time.thread_time() - began + self._reading_seconds)
        return [rule(self.artifact.title, note, width), *(Text("  ") + line for line in body[: rows - 1])]

    def _metrics(self, width: int) -> list[Text]:
        lines: list[Text] = []
        for metric in self.artifact.spec["metrics"]:
            value = self._latest.get(metric["field"])
            tile = Text.assemble(
                plain(f"{metric.get('label') or metric['field']} ", FAINT),
                plain("-" if value is None else cell(value), "bold cyan"),
                plain(f" {metric['unit']}" if metric.get("unit") else ""),
            )
            if lines and lines[-1].cell_len + tile.cell_len + 6 <= width:
                lines[-1] = Text.assemble(lines[-1], "    ", tile)
            else:
                lines.append(tile)
        return lines

    def _table(self, width: int, rows: int) -> list[Text]:
        fields = self.artifact.fields()[: max(1, width // 8)]
        keys = sorted(list(self._items)[-max(rows - 1, 1) :], key=lambda key: self._places[key])
        values = [[pick(self._items[key], column["field"]) for column in fields] for key in keys]
        grid = [[plain(heading(column), FAINT) for column in fields], *([_value(v) for v in row] for row in values)]
        wanted = [max(text.cell_len for text in column) for column in zip(*grid, strict=True)]
        widths = share(wanted, width - 2 * len(fields))
        numeric = [{type(v) for v in column if v is not None} in _NUMERIC for column in zip(*values, strict=True)]
        return [joined([fit(text, widths[i], right=numeric[i]) for i, text in enumerate(row)], "  ") for row in grid]

    def _board(self, width: int, rows: int) -> list[Text]:
        spec = self.artifact.spec
        columns: dict[str, list[Any]] = {name: [] for name in spec["columns"]}
        for item in reversed(self._items.values()):
            status = cell(pick(item, spec["status"]))
            columns.setdefault(status if status in spec["columns"] else "(other)", []).append(item)
        colours = [_COLOURS[i % len(_COLOURS)] for i in range(len(columns))]
        heads = [
            Text.assemble(plain(name, f"bold {colour}"), f" {len(cards):,}")
            for (name, cards), colour in zip(columns.items(), colours, strict=True)
        ]
        if (each := width // len(columns) - 2) < _NARROWEST:  # Too many to stand side by side: a line for each.
            return [
                joined([head, *(self._title(card) for card in cards[:10])])
                for head, cards in zip(heads, columns.values(), strict=True)
            ]
        tall = bool(spec.get("detail")) and 2 * max(map(len, columns.values())) < rows
        stacks = [
            [head, *self._cards(cards, colour, rows - 1, tall)]
            for head, cards, colour in zip(heads, columns.values(), colours, strict=True)
        ]
        return [
            joined([fit(stack[y] if y < len(stack) else Text(), each) for stack in stacks], "  ")
            for y in range(max(map(len, stacks)))
        ]

    def _cards(self, cards: list[Any], colour: str, rows: int, tall: bool) -> list[Text]:
        shown, lines = cards if len(cards) <= rows else cards[: max(rows - 1, 0)], []
        for card in shown:
            lines.append(Text.assemble(("▪ ", colour), self._title(card)))
            if tall:
                details = ((field, pick(card, field["field"])) for field in self.artifact.spec["detail"])
                lines.append(plain("  " + " · ".join(_detail(f, v) for f, v in details if v is not None), FAINT))
        return lines + [Text(f"  {len(cards) - len(shown):,} more", FAINT)] * (len(cards) > len(shown))

    def _title(self, card: Any) -> Text:
        spec = self.artifact.spec
        return plain(cell(pick(card, spec.get("cardTitle") or spec["key"])) or cell(pick(card, spec["key"])))


_NUMERIC = ({int}, {float}, {int, float})


def _value(value: Any) -> Text:
    return plain(cell(value), GOOD if value is True else BAD if value is False else "")


def _detail(field: dict[str, Any], value: Any) -> str:
    """Words speak for themselves, and a bare number does not."""
    name = "" if isinstance(value, str) or field.get("unit") else field.get("label") or field["field"]
    return f"{name} {cell(value)} {field.get('unit') or ''}".strip()
