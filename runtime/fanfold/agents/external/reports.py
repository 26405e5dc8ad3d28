"""An agent's report of one tool call, as a use of the tool of fanfold's own that does the same."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from fanfold.agents.external.fields import at, list_at, object_at, text_at
from fanfold.agents.external.task_server import SERVER
from fanfold.agents.prompts import STILL_RUNNING
from fanfold.contract.entries import Json
from fanfold.contract.values import shorten

_TOOL = r"[\w-]+"
_OURS = re.compile(rf"(?:Tool: |mcp\W*_*)?{SERVER}(?:\W+|_+){_TOOL}|{_TOOL} \({SERVER}\b[^)]*\)|submit_result")
_EXIT = re.compile(r"\AExit code (-?\d+)\n?")
_SHELLS = ("sh", "bash", "zsh", "dash")
_CONTEXT_LINES = 3
_KEPT_CHARACTERS = 200_000


class Report:
    """`root` is the folder that the agent works in."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._fields: Json = {}
        self._printed = ""
        self._exit_code: int | None = None
        self._diffs: list[Json] = []
        self._is_mcp = False

    def update(self, news: Json) -> None:
        self._fields |= {key: value for key, value in news.items() if value is not None}
        printed = (text_at(news, "_meta", key, "data") for key in ("terminal_output", "terminal_output_delta"))
        self._printed = "".join([self._printed, *printed])[-_KEPT_CHARACTERS:]
        if type(code := at(news, "_meta", "terminal_exit", "exit_code")) is int:
            self._exit_code = code
        self._diffs = [one for one in list_at(news, "content") if at(one, "type") == "diff"] or self._diffs
        self._is_mcp |= at(news, "_meta", "is_mcp_tool_call") is True

    @property
    def kind(self) -> str:
        return "other" if self._is_mcp else text_at(self._fields, "kind") or "other"

    @property
    def status(self) -> str:
        return text_at(self._fields, "status") or "pending"

    @property
    def is_ours(self) -> bool:
        """Whether it calls fanfold's server, which hears of that itself."""
        names = text_at(self._fields, "title"), text_at(self._fields, "name")
        return any(map(_OURS.fullmatch, names)) and not (self.command or self.paths)

    @property
    def command(self) -> str:
        """As it would be given at the top of the folder. Empty if it is none, or is not known yet."""
        given = object_at(self._fields, "rawInput")
        line = text_at(given, "command") or shlex.join(map(str, list_at(given, "command")))
        if self.kind != "execute" or not line:
            return ""
        with suppress(ValueError):
            words = shlex.split(line)
            if len(words) == 3 and os.path.basename(words[0]) in _SHELLS and words[1] in ("-c", "-lc"):
                line = words[2]
        folder = self._named(text_at(given, "cwd") or ".")
        return line if folder == "." else f"cd {shlex.quote(folder)} && {line}"

    @property
    def paths(self) -> list[str]:
        """Relative, unless they lie outside the folder."""
        named = (text_at(one, "path") for one in (*list_at(self._fields, "locations"), *self._diffs))
        return list(dict.fromkeys(self._named(path) for path in named if path))

    @property
    def changes_files(self) -> bool:
        return self.kind in ("edit", "delete", "move")

    def _named(self, path: str) -> str:
        full = Path(os.path.normpath(self._root / path))
        return str(full.relative_to(self._root) if full.is_relative_to(self._root) else full)

    def uses(self) -> list[tuple[str, Json]]:
        """Each a tool's name and input. One that is none of fanfold's has the name of its kind, and a `title`."""
        title, given = shorten(text_at(self._fields, "title"), 2000), object_at(self._fields, "rawInput")
        is_inside = bool(self.paths) and not any(map(os.path.isabs, self.paths))
        if self.command:
            return [("bash", {"command": self.command})]
        if self.kind == "edit" and self._diffs and is_inside:
            return [_edit(self._named(text_at(diff, "path")), diff) for diff in self._diffs]
        if self.kind == "read" and is_inside and not any(os.path.isdir(self._root / path) for path in self.paths):
            part = {key: given[key] for key in ("offset", "limit") if type(given.get(key)) is int and given[key] > 0}
            return [("read", {"path": path, **part}) for path in self.paths]
        if self.kind == "search":
            pattern, within = text_at(given, "pattern"), self._named(text_at(given, "path") or ".")
            return [("search", {"title": title} | ({"pattern": pattern, "within": within} if pattern else {}))]
        return [(self.kind if self.kind in ("think", "fetch") else "other", {"title": title})]

    def result(self, room: int) -> tuple[str, bool]:
        """At most about `room` characters, and whether the tool failed. A command that has run has not."""
        texts = [text_at(one, "content", "text") for one in list_at(self._fields, "content")]
        raw = (text_at(self._fields, "rawOutput", *key) for key in ((), ("formatted_output",), ("output",)))
        output = self._printed or "\n".join(filter(None, texts)) or next(filter(None, raw), "")
        failed = self.status == "failed"
        if not self.command:
            return shorten(output, room) or ("It failed." if failed else "Done."), failed
        told = _EXIT.match(output) if failed else None
        code = int(told[1]) if told else self._exit_code
        if code is None and failed:
            return output[-room:] or "It failed.", True
        output = output[told.end() if told else 0 :].rstrip()
        output = output[-room:].partition("\n")[2] if len(output) > room else output
        has_ended = self.status in ("completed", "failed") and not at(self._fields, "rawInput", "run_in_background")
        return f"{output}\n{f'[exit code {code or 0}]' if has_ended else STILL_RUNNING}".lstrip("\n"), False


def _edit(path: str, diff: Json) -> tuple[str, Json]:
    """Codex gives the whole file, before and after."""
    old, new = (text_at(diff, key).splitlines(keepends=True) for key in ("oldText", "newText"))
    if not old:
        return "write", {"path": path, "content": "".join(new)}
    start = _shared(old, new)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - _CONTEXT_LINES)
    old, new = (lines[max(0, start - _CONTEXT_LINES) : len(lines) - end] for lines in (old, new))
    return "edit", {"path": path, "old": "".join(old), "new": "".join(new)}


def _shared(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
