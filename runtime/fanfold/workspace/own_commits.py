"""Carries the commits that were made in a worktree to another copy of it, which may lack the history beneath them."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from anyio.to_thread import run_sync
from msgspec import Struct

from fanfold.workspace import children
from fanfold.workspace.repository import Repository
from fanfold.workspace.snapshots.objects import KEPT_BYTES, Objects

REFS = ("refs/heads/", "refs/tags/", "refs/stash", "refs/fanfold/")
_AT_ONCE = 256
_PARENT = re.compile(rb"(?m)^parent ([0-9a-f]{40})$")


class Commits(Struct):
    head: str
    """A ref, or a commit."""
    refs: dict[str, str]
    objects: list[bytes]
    """Commits and tags, each with git's header. Those that the worktree's own rest on directly are among them."""

    @property
    def by_name(self) -> dict[str, bytes]:
        return {hashlib.sha1(whole, usedforsecurity=False).hexdigest(): whole for whole in self.objects}


class _Git:
    def __init__(self, top: Path, lenders: Iterable[Path] = ()) -> None:
        self._top = top
        self._env = {
            "GIT_DIR": str(top / ".git"),
            "GIT_REF_PARANOIA": "0",  # What a ref names may be gone with the repository that lent it.
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(json.dumps(str(one), ensure_ascii=False) for one in lenders),
        }

    async def __call__(self, *words: str, lines: Iterable[str] = (), stdin: bytes = b"") -> children.Exit:
        stdin = stdin or os.fsencode("".join(f"{line}\n" for line in lines))
        return await children.git(self._top, *words, env=self._env, stdin=stdin or None)

    async def present(self, names: Collection[str]) -> dict[str, tuple[str, int]]:
        """Those objects that it has, each with its kind and length."""
        rows = (row.split() for row in (await self("cat-file", "--batch-check", lines=names)).line.splitlines())
        return {row[0]: (row[1], int(row[2])) for row in rows if len(row) == 3}

    async def read(self, names: Collection[str]) -> list[tuple[bytes, bytes]]:
        return list(_objects((await self("cat-file", "--batch", lines=names)).output))


def _objects(output: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while (end := output.find(b"\n", at)) >= 0:
        row, at = output[at:end].split(), end + 1
        if len(row) == 3:
            yield row[1], output[at : at + int(row[2])]
            at += int(row[2]) + 1


def _parents(commit: bytes) -> set[str]:
    return {name.decode() for name in _PARENT.findall(commit.partition(b"\n\n")[0])}


async def find(top: Path, store: Objects, users: Repository | None) -> tuple[Commits, set[str]] | None:
    """With the trees and blobs that they need, which are put in the store. None if no ref has moved there."""
    if not (top / ".git/logs").exists():
        return None
    git = _Git(top, [store.folder, *([users.common_dir / "objects"] if users else [])])
    names = {file.parent.name + file.name for file in (top / ".git/objects").glob("??/*")}
    for index in (top / ".git/objects/pack").glob("*.idx"):
        names |= {row.split()[1] for row in (await git("show-index", stdin=index.read_bytes())).line.splitlines()}
    own = {name for name, (kind, _) in (await git.present(names)).items() if kind in ("commit", "tag")}
    if (tip := await git("rev-parse", "--verify", "-q", "HEAD^{commit}")).code:
        return None
    head = (await git("symbolic-ref", "-q", "HEAD")).line or tip.line
    rows = (
        row.split(" ", 1) for row in (await git("for-each-ref", "--format=%(objectname) %(refname)")).line.split("\n")
    )
    refs = {row[1]: row[0] for row in rows if row[1:] and row[1].startswith(REFS) and (row[0] in own or row[1] == head)}
    wanted = own | {tip.line} | {name for _, data in await git.read(own) for name in _parents(data)}
    wanted = set(await git.present(wanted))
    listed = await git("rev-list", "--objects", "--no-walk", "--missing=allow-any", "--stdin", lines=sorted(wanted))
    found = await git.present({row[:40] for row in listed.line.split("\n")})
    files = {name for name, (kind, length) in found.items() if kind in ("tree", "blob") and length <= KEPT_BYTES}
    lacked = sorted(name for name in files if not store.has(name))
    for at in range(0, len(lacked), _AT_ONCE):
        for kind, data in await git.read(lacked[at : at + _AT_ONCE]):
            await run_sync(store.put, kind, data)
    objects = [b"%s %d\0%s" % (kind, len(data), data) for kind, data in await git.read(sorted(wanted))]
    return Commits(head, refs, objects), files


async def restore(top: Path, commits: Commits) -> list[str]:
    """Into a worktree that has just been made, whose files stay as they are. Returns the refs that could not be set."""
    git, carried, objects = _Git(top), commits.by_name, Objects(top / ".git/objects")
    parents = {name: _parents(whole) for name, whole in carried.items()}
    present = await git.present({*carried, *(name for names in parents.values() for name in names)})
    with (top / ".git/shallow").open("a") as shallow:
        for name in carried.keys() - present.keys():
            header, _, data = carried[name].partition(b"\0")
            objects.put(header.split()[0], data)
            shallow.write(f"{name}\n" * bool(parents[name] - carried.keys() - present.keys()))
    if not (top / ".git/shallow").stat().st_size:
        (top / ".git/shallow").unlink()
    failed = [ref for ref, name in commits.refs.items() if (await git("update-ref", "--create-reflog", ref, name)).code]
    if commits.head not in failed:
        is_branch = commits.head.startswith("refs/")
        await git(*(("symbolic-ref",) if is_branch else ("update-ref", "--no-deref")), "HEAD", commits.head)
    await git(f"--work-tree={top}", "reset", "-q")
    return failed
