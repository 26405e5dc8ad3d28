"""Finds the files that a command is about to have in hand, so that those that git ignores can be kept first."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fanfold.contract.limits import MIB
from fanfold.contract.naming import command_paths
from fanfold.workspace import leftovers, walking

_MOST_FILES = 2000
_MOST_VISITED = 20_000
_MOST_BYTES = 256 * MIB
_EDITS = re.compile(
    r"\b(?:sed|perl|ruby)\s[^;&|]*?(?<!\S)(?:-\w*i|--in-place)|\b(?:truncate|shred|tee|cp|rsync)\s|--(?:write|fix)\b"
)
_TAKES_AWAY = re.compile(r"\b(?:mv|rm|move|rename|rmtree|clean|delete|rsync)\b")


class Named(NamedTuple):
    files: list[str]
    """Those that it names one by one."""
    within: list[str]
    """Those that it reaches through a folder or a wildcard."""


def unrecorded(root: str, text: str, cwd: str, is_recorded: Callable[[str], bool]) -> Named:
    """The existing files that a command line names, less those that a snapshot has."""
    one_by_one: list[str] = []
    reached: list[str] = []
    words = islice(command_paths(text, root, cwd), 4 * _MOST_FILES)
    for word in sorted(word for word in words if word.split("/")[0] not in (".", "..", ".git") and "\0" not in word):
        if os.path.isfile(f"{root}/{word}"):
            one_by_one += [] if is_recorded(word) else [word]
        elif "*" in word or "?" in word:
            reached += islice(glob.iglob(word, root_dir=root), _MOST_FILES) if word.count("*") < 5 else ()
        elif os.path.isdir(f"{root}/{word}"):
            reached.append(word)
    # A build's folder is named often and changes each time, so it is kept only from a command that may take it away.
    is_at_risk = _TAKES_AWAY.search(text) is not None
    found = islice((path for top in reached for path, _ in walking.beneath(root, top)), _MOST_VISITED)
    hidden = (path for path in found if not (is_recorded(path) or path[-1] == "/" or leftovers.is_remade(path)))
    return Named(one_by_one, affordable(root, (path for path in hidden if is_at_risk or not leftovers.is_output(path))))


def affordable(root: str, paths: Iterable[str], largest: int = _MOST_BYTES, room: int = _MOST_BYTES) -> list[str]:
    """As many of these files as it is reasonable to copy in passing."""
    taken: list[str] = []
    for path in paths:
        with suppress(OSError):
            if (length := os.lstat(f"{root}/{path}").st_size) <= min(room, largest):
                room -= length
                taken.append(path)
        if len(taken) == _MOST_FILES:
            break
    return taken


def edits_in_place(text: str) -> bool:
    return _EDITS.search(text) is not None
