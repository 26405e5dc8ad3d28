"""Takes keys as they are pressed, unechoed, and edits the line that they type."""

from __future__ import annotations

import codecs
import os
import re
import select
import termios
from contextlib import suppress
from typing import Any

from fanfold.frontends.cli.live.screen import write

_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(\[[0-?]*)?\Z")
_PASTE, _PASTED = "\x1b[200~", "\x1b[201~"


class Keyboard:
    def __init__(self) -> None:
        self._modes: list[Any] | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rest = ""
        self.held = False

    def hold(self, wanted: bool) -> None:
        """Ctrl-C and Ctrl-Z stay signals. A paste is marked, so that its line breaks do not send an answer."""
        if wanted == self.held:
            return
        self.held = wanted
        with suppress(termios.error):
            if wanted:
                self._modes, modes = termios.tcgetattr(0), termios.tcgetattr(0)
                modes[3] &= ~(termios.ECHO | termios.ICANON)
                modes[6][termios.VMIN], modes[6][termios.VTIME] = 1, 0
                termios.tcflush(0, termios.TCIFLUSH)
                termios.tcsetattr(0, termios.TCSANOW, modes)
            elif self._modes:
                termios.tcsetattr(0, termios.TCSANOW, self._modes)
        write("\x1b[?2004h" if wanted else "\x1b[?2004l")

    def keys(self) -> list[str]:
        """Those pressed since it was last asked. It never waits."""
        with suppress(OSError):
            while self.held and select.select([0], [], [], 0)[0] and (data := os.read(0, 65536)):
                self._rest += self._decoder.decode(data)
        cut = found.start() if (found := _UNFINISHED.search(self._rest)) else len(self._rest)
        whole, self._rest = self._rest[:cut], self._rest[cut:]
        return _KEY.findall(whole)


class Draft:
    """The text on either side of the cursor."""

    def __init__(self) -> None:
        self.before = self.after = ""
        self._pasting = False

    def press(self, key: str) -> bool:
        """Returns whether the key sends the line."""
        before, after = self.before, self.after
        match key:
            case _ if key in (_PASTE, _PASTED):
                self._pasting = key == _PASTE
            case _ if self._pasting:
                before += key.replace("\r", "\n")
            case "\r" | "\n":
                return bool((before + after).strip())
            case "\x7f" | "\x08":
                before = before[:-1]
            case "\x1b[3~" | "\x04":
                after = after[1:]
            case "\x15":
                before = ""
            case "\x0b":
                after = ""
            case "\x17":
                before = before.rstrip()[: before.rstrip().rfind(" ") + 1]
            case "\x1b[D" | "\x1bOD" | "\x02":
                before, after = before[:-1], before[-1:] + after
            case "\x1b[C" | "\x1bOC" | "\x06":
                before, after = before + after[:1], after[1:]
            case "\x1b[H" | "\x1bOH" | "\x1b[1~" | "\x01":
                before, after = "", before + after
            case "\x1b[F" | "\x1bOF" | "\x1b[4~" | "\x05":
                before, after = before + after, ""
            case _ if key >= " ":
                before += key
        self.before, self.after = before, after
        return False
