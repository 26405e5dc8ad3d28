"""The pieces that the live view's lines are made of. Text from a run enters only through `plain` and `wrapped`."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from fanfold.contract.values import printable, shorten

GOOD, BAD, BUSY, WARN, REUSED, FAINT = "green", "red", "cyan", "yellow", "blue", "dim"
_LONGEST = 500


@dataclass(frozen=True)
class Section:
    """Something that can be drawn in any number of rows from `least` to `most`."""

    least: int
    most: int
    draw: Callable[[int], list[Text]]


def plain(text: str, style: str = "") -> Text:
    return Text(printable(shorten(text, _LONGEST), one_line=True), style)


def wrapped(text: str, width: int, style: str = "") -> list[Text]:
    return list(Text(printable(text), style).wrap(Console(file=io.StringIO()), max(width, 2), tab_size=4))


def fit(text: Text, width: int, *, right: bool = False) -> Text:
    """Exactly `width` columns."""
    if width < 1:
        return Text()
    text = text.copy()
    text.truncate(width, overflow="ellipsis")
    gap = " " * (width - text.cell_len)
    return Text.assemble(gap, text) if right else Text.assemble(text, gap)


def joined(parts: Sequence[Text], joint: str = " · ") -> Text:
    return Text().join(piece for i, part in enumerate(parts) for piece in (Text(joint * bool(i), FAINT), part))


def spread(left: Text, right: Text, width: int) -> Text:
    """`right` at the right edge, unless that would leave `left` too little."""
    room = width - right.cell_len - 2
    return Text.assemble(fit(left, room), "  ", right) if room >= min(left.cell_len, width // 3) else left


def rule(title: str, note: str, width: int) -> Text:
    name = plain(title, "bold")
    name.truncate(max(width - len(note) - 6, 8), overflow="ellipsis")
    tail = f" {note}" if note else ""
    return Text.assemble(name, (" " + "─" * (width - name.cell_len - len(tail) - 1) + tail, FAINT))


def bar(parts: Sequence[tuple[float, str]], total: float, width: int) -> Text:
    """Shares of `total` in their styles. Any share above nothing shows, and only the whole fills it."""
    cells = [max(1, int(width * min(amount / total, 1))) if amount and total else 0 for amount, _ in parts]
    target = width if total and sum(amount for amount, _ in parts) >= total else min(sum(cells), width - 1)
    cells[cells.index(max(cells))] += target - sum(cells)
    filled = [("━" * count, style) for count, (_, style) in zip(cells, parts, strict=True)]
    return Text.assemble(*filled, ("─" * (width - target), FAINT))


def share(wanted: Sequence[int], room: int) -> list[int]:
    """Divides room so that those who want little get all of it, and the others equal parts of the rest."""
    given = [0] * len(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=lambda i: wanted[i])):
        given[index] = max(0, min(wanted[index], room // (len(wanted) - done)))
        room -= given[index]
    return given


def clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def compact(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size * 0.9995 <= abs(number) < 1e12:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.4g}"
