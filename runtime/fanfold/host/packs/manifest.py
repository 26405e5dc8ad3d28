"""What a pack says of itself. docs/packs.md gives its stored form."""

from __future__ import annotations

from msgspec import Struct

from fanfold.contract.entries import Home, Left
from fanfold.workspace.own_commits import Commits

FORMAT = 1


class Versions(Struct, rename="camel"):
    """All that a fanfold of any age can count on finding."""

    format: int
    journal_format: int


class KeptFolder(Struct):
    """A kept worktree as it was on disk, edits by hand included."""

    tree: str
    ignored: dict[str, str]
    """The versions of its files that git ignores."""
    commits: Commits | None


class PackedRun(Struct, rename="camel"):
    id: str
    started: int
    """In microseconds since 1970."""
    last_active: float
    removed: bool
    left: Left
    worktrees: dict[str, KeptFolder]


class Manifest(Versions, rename="camel"):
    chain: str
    run: str
    """The one that was named."""
    homes: list[Home]
    runs: list[PackedRun]
