"""Follows the user's HEAD and staged files, asking git only when their files have changed."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fanfold.contract.changes import HEAD, INDEX
from fanfold.workspace import children, repository

if TYPE_CHECKING:
    from pathlib import Path

    from fanfold.contract.changes import Version
    from fanfold.workspace.repository import Repository


@dataclass(frozen=True)
class GitState:
    repository: Repository | None = None
    head: Version = None
    index: Version = None
    tracked: frozenset[str] = frozenset()
    """The paths in the index, less those that a sparse checkout leaves out."""
    marks: dict[str, object] = field(default_factory=dict)
    """What was on disk just before each answer was worked out."""

    @property
    def versions(self) -> dict[str, Version]:
        return {HEAD: self.head, INDEX: self.index}

    async def refreshed(self, root: Path) -> GitState:
        state = self
        # A command may run `git init`.
        place = os.path.lexists(f"{root}/.git")
        if state.marks.get("place") != place:
            state = GitState(await repository.locate(root), marks={"place": place})
        if state.repository is None:
            return state
        marks = {"place": place, HEAD: _head_marks(state.repository), INDEX: mark(state.repository.git_dir / "index")}
        if marks[HEAD] != state.marks.get(HEAD):
            # With an unborn HEAD this fails, and the branch's name is all there is.
            commit = await children.git(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
            state = replace(
                state, head=_digest(_ends(state.repository.git_dir / "HEAD") if commit.code else commit.output)
            )
        if state.index is None or marks[INDEX] != state.marks[INDEX]:
            staged = await children.git(root, "ls-files", "-z", "-t", "--stage")
            if (index := _digest(staged.output)) != state.index:
                tracked = frozenset(row.partition("\t")[2] for row in staged.paths if row[0] != "S")
                state = replace(state, index=index, tracked=tracked)
        return replace(state, marks=marks)


def mark(path: Path) -> object:
    """Differs whenever git has replaced the file. Stat data alone can repeat within one tick of the clock."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, _ends(path)


def _head_marks(found: Repository) -> list[object]:
    places = [found.git_dir / "HEAD", found.common_dir / "packed-refs"]
    places += [folder / "reftable/tables.list" for folder in (found.git_dir, found.common_dir)]
    if (head := _ends(places[0])).startswith(b"ref: "):
        places.append(found.common_dir / os.fsdecode(head[5:].strip()))
    return [mark(place) for place in places]


def _ends(path: Path) -> bytes:
    """All of a ref, or the checksum that closes an index."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1024))
        return file.read(1024)
    return b""


def _digest(data: bytes) -> str:
    return f"git:{hashlib.sha256(data).hexdigest()[:40]}"
