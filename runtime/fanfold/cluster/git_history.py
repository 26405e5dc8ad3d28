"""What a worktree's repository borrows, in a form that a node can be sent."""

from __future__ import annotations

from pathlib import Path

import anyio

from fanfold.contract.errors import CallFailed
from fanfold.workspace import children

_OF_ITS_OWN = ("--all", "--reflog", "--indexed-objects")


class GitHistory:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.packs: list[Path] = []
        """Of the user's history. Each has what those before it lack."""
        self._packed: set[str] = set()
        self._lock = anyio.Lock(fast_acquire=True)

    async def cover(self, top: Path, commit: str | None) -> list[str]:
        """Has the packs cover the worktree in `top`, made at `commit`. Returns the other objects that it refers to."""
        refs = await children.git(top, "--git-dir=.git", "for-each-ref", "--format=%(objectname)")
        if refs.code:  # An agent has removed or broken it.
            return []
        tips = {tip for tip in (commit, *refs.line.split()) if tip and not _is_own(top, tip)}
        async with self._lock:
            if tips - self._packed:
                await self._pack(top, tips - self._packed)
        words = "rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--stdin"
        own = await children.git(top, "--git-dir=.git", *words, *_OF_ITS_OWN, stdin=_revisions(set(), tips))
        return own.line.split()

    async def _pack(self, top: Path, tips: set[str]) -> None:
        known = await children.git(
            top, "--git-dir=.git", "cat-file", "--batch-check", stdin=_revisions(tips | self._packed, set())
        )
        there = {row.split()[0] for row in known.line.splitlines() if not row.endswith(" missing")}
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with (pack := self._folder / f"{len(self.packs)}.pack").open("wb") as file:

            def write(chunk: bytes) -> None:
                file.write(chunk)

            words = "pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", "--missing=allow-any"
            revisions = _revisions(tips & there, self._packed & there)
            done = await children.git(top, "--git-dir=.git", *words, stdin=revisions, sink=write)
        if done.code:
            raise CallFailed("GitFailed", f"git could not pack the history for the cluster: {done.complaint}")
        self.packs.append(pack)
        self._packed |= tips & there


def _is_own(top: Path, name: str) -> bool:
    return (top / ".git/objects" / name[:2] / name[2:]).exists()


def _revisions(wanted: set[str], had: set[str]) -> bytes:
    return "".join([*(f"{name}\n" for name in wanted), *(f"^{name}\n" for name in had)]).encode()
