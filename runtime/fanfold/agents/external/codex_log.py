"""Finds the commands that Codex reports only as a read, a search or a listing, in its adapter's log.

Such a title says too little for a recheck: `cat list | xargs grep x` is given as a read of `list`.
"""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from fanfold.agents.external.fields import object_at, text_at
from fanfold.contract.entries import Json
from fanfold.models.streams import tool_input

_ENTRY = re.compile(rb'\[OUT\] (.*?) \{"pid":\d+\}\n', re.DOTALL)


class CodexLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "app-server.log"
        self._position = 0
        self._line = b""
        self._commands: dict[str, Json] = {}
        self._hidden: set[str] = set()

    def complete(self, news: Json) -> Json:
        """Gives news of a tool call as it would be for any other command. One that is not found stays opaque."""
        key = text_at(news, "toolCallId")
        if news.get("name") == "exec_command" and news.get("kind") not in (None, "execute"):
            self._hidden.add(key)
        if key not in self._hidden:
            return news
        self._read()
        if not (item := self._commands.get(key)):
            return news | {"kind": "other"}
        given = {"command": item.get("command"), "cwd": item.get("cwd")}
        ending = {"rawOutput": item.get("aggregatedOutput")}
        ending["_meta"] = {"terminal_exit": {"exit_code": item.get("exitCode")}}
        return news | {"kind": "execute", "rawInput": given, "locations": [], **ending}

    def _read(self) -> None:
        """The log has the pieces in which Codex's messages reached the adapter."""
        with suppress(OSError), self._path.open("rb") as log:
            start = log.seek(self._position)
            for entry in _ENTRY.finditer(log.read()):
                *lines, self._line = (self._line + entry[1]).split(b"\n")
                self._position = start + entry.end()
                for line in (line for line in lines if b'"commandExecution"' in line):
                    item = object_at(tool_input(line.decode(errors="replace")), "params", "item")
                    self._commands[text_at(item, "id")] = item
