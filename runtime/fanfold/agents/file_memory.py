"""Which version of each file an agent knows, so that its `write` cannot erase a change that it has not seen."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from glob import iglob
from itertools import chain
from typing import TypeAlias

from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import MIB
from fanfold.contract.naming import command_paths
from fanfold.contract.text import decode
from fanfold.workspace.place import Place

_MOST_NAMED = 64
_PATTERN = re.compile(r"(?:[\w.@+-]+/)*[\w.-]*\*[\w.*-]*")
"""Of the files in one folder."""
_ONE_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|[^;&|\n])+""")
_REDIRECTED = re.compile(r""">+\s*("[^"]+"|'[^']+'|[^\s;&|]+)""")
_CHANGES_FILES = re.compile(
    r"\b(?:cd|pushd|cp|mv|rm|tee|touch|patch|truncate|checkout|restore|format|black|isort|rustfmt)\s"
    r"|\b(?:sed|perl|\w*fmt)\b.*\s-[a-zE]?[iw]\b|--(?:in-place|fix|write)\b|\.write"
)

Before: TypeAlias = dict[str, tuple[bytes | None, int]]
"""By path: a file before a command, and how often a file tool had written it."""


def _mark(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()[:16]


class FileMemory:
    """Paths are those that `Place.resolve` gives, and a content of None is a missing file."""

    def __init__(self, place: Place, knows: Callable[[str], str | None]) -> None:
        self._place = place
        self._knows = knows
        self._read: dict[str, str] = {}
        self._touched: dict[str, str] = {}

    def take(self) -> tuple[dict[str, str], dict[str, str]]:
        """What the latest tool call has read and touched."""
        taken = self._read, self._touched
        self._read, self._touched = {}, {}
        return taken

    def is_stale(self, path: str, content: bytes | None) -> bool:
        return self._knows(path) not in (None, _mark(content))

    def shown(self, path: str, content: bytes | None) -> None:
        self._read[path] = _mark(content)

    def changed(self, path: str, before: bytes | None, after: bytes | None) -> None:
        """A change of its own does not show it anyone else's."""
        if not self.is_stale(path, before):
            self._touched[path] = _mark(after)

    def wrote(self, path: str) -> None:
        """With a tool that is not fanfold's."""
        with suppress(CallFailed):
            self._touched[path] = _mark(self._place.read_if_any(path, MIB))

    def read(self, path: str, content: bytes, offset: int, limit: int | None) -> None:
        """A part of a file that has changed may not show the change."""
        is_whole = offset <= 1 and (not limit or limit >= len(content.splitlines()))
        if is_whole or not self.is_stale(path, content):
            self.shown(path, content)

    def before(self, command: str) -> Before:
        return {path: (content, self._place.writes[path]) for path, content in self._named_by(command).items()}

    def ran(self, command: str, before: Before, output: str) -> None:
        """A change during a command is the agent's own only if the command evidently made it."""
        targets = self._paths(_writing_parts(command))
        for path, now in self._named_by(command).items():
            was, writes = before.get(path, (None, self._place.writes[path]))
            if now and _is_in(now, output):
                self.shown(path, now)
            else:
                is_own = path in targets and writes == self._place.writes[path]
                self.changed(path, was, now if is_own else was)

    def _named_by(self, command: str) -> dict[str, bytes | None]:
        """The files that a shell command names, as they are now."""
        found: dict[str, bytes | None] = {}
        for path in self._paths(command):
            with suppress(CallFailed):
                found[path] = self._place.read_if_any(path, MIB)
        return found

    def _paths(self, command: str) -> list[str]:
        words, found = sorted(command_paths(command, self._place.address)), list[str]()
        matches = (iglob(word, root_dir=self._place.root) for word in words if _PATTERN.fullmatch(word))
        for path in chain(words, *matches):
            if len(found) < _MOST_NAMED and (self._knows(path) or self._place.has(path)):
                with suppress(CallFailed):
                    found.append(self._place.resolve(path))
        return found


def _writing_parts(command: str) -> str:
    """Those of its commands that change their arguments or its folder, and the targets of its redirections."""
    if "<<" in command and _CHANGES_FILES.search(command):  # A script's lines are not commands.
        return command
    parts = [part for part in _ONE_COMMAND.findall(command) if _CHANGES_FILES.search(part)]
    return "\n".join([*parts, *_REDIRECTED.findall(command)])


def _is_in(content: bytes, output: str) -> bool:
    """Whether every line is there in order, with or without a number before it."""
    at = 0
    for line in decode(content[: 2 * len(output) + 4], "replace")[0].splitlines():
        if (at := output.find(line.strip(), at)) < 0:
            return False
        at += len(line.strip())
    return at > 0
