"""Keeps a frame at the foot of the terminal, under lines that scroll away as usual.

Between paints the hidden cursor rests at the frame's first row. Terminals keep the cursor on its line when they rewrap
text for a new size, so erasing from there down removes the old frame, however many rows it has come to fill.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from rich.console import Console
from rich.text import Text

_HIDE, _SHOW = "\x1b[?25l", "\x1b[?25h"
_CLIP, _WRAP = "\x1b[?7l", "\x1b[?7h"
_ERASE_LINE, _ERASE_DOWN = "\x1b[K", "\x1b[J"
# Erasing down from the very first cell makes some terminals save the whole screen to the scrollback.
_ERASE = f"\r{_ERASE_LINE}\x1b[C{_ERASE_DOWN}\r"


class Screen:
    def __init__(self) -> None:
        self._console = Console(stderr=True, color_system="standard")
        self._styled = not os.environ.get("NO_COLOR")
        self._shown: list[str] = []
        self._size = (0, 0)

    def size(self) -> tuple[int, int]:
        """The columns and rows that a frame may fill."""
        try:
            columns, rows = os.get_terminal_size(2)
        except OSError:
            columns = rows = 0
        return max((columns or 80) - 1, 1), max((rows or 24) - 1, 1)

    def paint(self, scrolled: Sequence[Text], frame: Sequence[Text], *, echoing: bool = False) -> str:
        """What to write, to add lines to the scrollback and replace the frame. No frame leaves the cursor showing.

        While the terminal is `echoing`, keys can move the cursor, so even unchanged rows are written.
        """
        lines, size, parts = list(map(self._encode, frame)), self.size(), []
        if self._shown and (scrolled or size != self._size or not lines):
            parts.append(_ERASE + ("" if lines else _SHOW))
            self._shown = []
        parts += [self._encode(line) + "\n" for line in scrolled]
        if lines and lines != self._shown:
            rows = lines + [""] * (len(self._shown) - len(lines))
            known = [] if echoing else self._shown
            changed = ("" if known[y : y + 1] == [line] else f"{line}{_ERASE_LINE}" for y, line in enumerate(rows))
            back = f"\x1b[{len(rows) - 1}A" * (len(rows) > 1)
            parts += [_HIDE, _CLIP, "\r", "\n".join(changed), "\r", back, _WRAP]
        self._shown, self._size = lines, size
        return "".join(parts)

    def release(self) -> None:
        """Also undoes a paint that was not all written: at Ctrl-C a terminal drops the output that it has queued."""
        self._shown = []
        write(_ERASE + _WRAP + _SHOW)

    def _encode(self, line: Text) -> str:
        if not self._styled or not (line.spans or line.style):
            return line.plain.rstrip()
        pieces = Text.assemble(line).render(self._console)
        return "".join(style.render(text) if style else text for text, style, _ in pieces).rstrip()


def write(text: str) -> None:
    """A run goes on even if its terminal has gone."""
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()
