"""Finds the files that a command is about to have in hand, so that those that git ignores can be kept first."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fanfold.contract.limits import MIB
from fanfold.contract.naming import candidates, shell_words
from fanfold.workspace import leftovers, walking

_MOST_FILES = 2000
_MOST_VISITED = 20_000
_MOST_BYTES = 256 * MIB
_TAKES_AWAY = re.compile(r"\b(?:mv|rm|move|rename|rmtree|clean|delete|rsync)\b")


class Named(NamedTuple):
    files: list[str]
    """Those that it names one by one."""
    within: list[str]
    """Those that it reaches through a folder or a wildcard."""


def unrecorded(root: str, text: str, cwd: str, is_recorded: Callable[[str], bool]) -> Named:
    """The existing files that a command line names, less those that a snapshot has."""
    named = Named([], [])
    words = islice(candidates(text, root, cwd) | shell_words(text, root, cwd), _MOST_FILES)
    reached: list[str] = []
    for word in sorted(word for word in words if word.split("/")[0] not in (".", "..", ".git") and "\0" not in word):
        if os.path.isfile(f"{root}/{word}"):
            named.files.extend([] if is_recorded(word) else [word])
        elif "*" in word or "?" in word:
            reached += islice(glob.iglob(word, root_dir=root), _MOST_FILES) if word.count("*") < 5 else ()
        elif os.path.isdir(f"{root}/{word}"):
            reached.append(word)
    # A build's folder is named often and changes each time, so it is kept only from a command that may take it away.
    room, is_at_risk = _MOST_BYTES, _TAKES_AWAY.search(text) is not None
    for path in islice((path for top in reached for path, _ in walking.beneath(root, top)), _MOST_VISITED):
        if len(named.within) < _MOST_FILES and not (is_recorded(path) or path[-1] == "/" or leftovers.is_remade(path)):
            with suppress(OSError):
                if (is_at_risk or not leftovers.is_output(path)) and (
                    length := os.lstat(f"{root}/{path}").st_size
                ) <= room:
                    room -= length
                    named.within.append(path)
    return named
