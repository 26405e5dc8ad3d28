"""Guesses which of the changed files are behind a difference, so that its reason can name them."""

from __future__ import annotations

import re
from collections.abc import Container
from contextlib import suppress

from fanfold.contract import naming
from fanfold.contract.changes import Changes
from fanfold.contract.errors import FanfoldError
from fanfold.contract.values import utf8
from fanfold.workspace import leftovers
from fanfold.workspace.snapshots.objects import Objects

_MOST_READ = 200
_WORD = re.compile(rb"\w+")


def likely(
    objects: Objects, changes: Changes, newest: Container[str], command: str, clues: str, root: str
) -> list[str]:
    """`clues` are the lines that differ. The best are those that they name, and then those that have their words."""
    in_command, in_clues = naming.command_paths(command, root), naming.candidates(clues[:20_000], root)
    words = set(_WORD.findall(utf8(clues)))

    def is_named(path: str) -> bool:
        parts = path.split("/")
        is_new_or_gone = None in changes[path]
        return path in in_command or bool(in_clues & {path, *(parts if is_new_or_gone else parts[-1:])})

    def rank(path: str) -> tuple[bool, bool, int, bool]:
        sides: list[set[bytes]] = [set(), set()]
        with suppress(FanfoldError):
            sides = [set(_WORD.findall((version and objects.contents(version)) or b"")) for version in changes[path]]
        shared = 0 if is_named(path) else len(words & (sides[0] ^ sides[1]))
        return is_named(path), path in newest, shared, leftovers.is_code(path)

    ranks = {path: rank(path) for path in sorted(changes, key=lambda path: not is_named(path))[:_MOST_READ]}
    best = max(ranks.values(), default=None)
    return sorted(path for path in ranks if ranks[path] == best)
