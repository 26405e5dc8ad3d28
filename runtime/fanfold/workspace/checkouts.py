"""Where git's HEAD and index stand: recording that, and putting it back in a copy."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fanfold.contract.changes import Version
from fanfold.contract.entries import Checkout
from fanfold.workspace import children, repository
from fanfold.workspace.repository import Repository
from fanfold.workspace.snapshots.objects import Objects

_MOST_STAGED = 5000


async def current(users: Repository) -> Checkout:
    """One with no `commit` stands for any: the repository has none yet, or too much is staged to record."""
    head = await children.git(users.top, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    if head.code:
        return Checkout()
    commit, name, *_ = head.line.split("\n")
    staged = _entries(
        (await children.git(users.top, "diff-index", "--cached", "-z", "--no-renames", commit, "--")).paths
    )
    return Checkout() if len(staged) > _MOST_STAGED else Checkout(commit, name if name != "HEAD" else None, staged)


async def committed_since(users: Repository, checkout: Checkout, laid: Mapping[str, Version]) -> dict[str, str]:
    """Those of these changed files that have been committed since, each as an entry of the index.

    One with no uncommitted edit gets the version that it is laid as.
    """
    moved = await children.git(users.top, "diff-tree", "-r", "-z", "--no-renames", str(checkout.commit), "HEAD", "--")
    entries = {path: entry for path, entry in _entries(moved.paths).items() if path.removeprefix(users.prefix) in laid}
    for path in entries.keys() - await _uncommitted(users) if entries and len(checkout.commit or "") == 40 else ():
        entries[path] = (laid[path.removeprefix(users.prefix)] or f"0:{'0' * 40}").replace(":", " ")
    return entries


async def write(users: Repository, checkout: Checkout, committed: Mapping[str, str], store: Objects, to: Path) -> None:
    """Makes the files that, laid over the repository's own, give that HEAD and index. None, if its commit is gone.

    What has been `committed` since goes into that commit, which keeps its name: the changes show, and no new commit.
    """
    (own := to / users.git_dir.relative_to(users.common_dir)).mkdir(parents=True)
    (objects := Objects(to / "objects")).folder.mkdir()
    with suppress(FileNotFoundError):
        shutil.copy2(users.git_dir / "index", own / "index")  # For its files' stat data.
    env = {
        "GIT_INDEX_FILE": str(own / "index"),
        "GIT_OBJECT_DIRECTORY": str(objects.folder),
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(str(users.common_dir / "objects"), ensure_ascii=False),
    }

    async def git(*words: str, stdin: bytes | None = None) -> children.Exit:
        return await children.git(users.top, *children.settings("core.splitIndex=false"), *words, env=env, stdin=stdin)

    async def enter(entries: Mapping[str, str]) -> None:
        if rows := "".join(f"{entry}\t{path}\0" for path, entry in entries.items()):
            await git("update-index", "-z", "--index-info", stdin=os.fsencode(rows))

    if (await git("read-tree", "-i", "--reset", commit := str(checkout.commit))).code:
        (own / "index").unlink(missing_ok=True)
        return
    refs = {checkout.branch: commit} if checkout.branch else {}
    if committed:
        for blob in (entry.split()[1] for entry in committed.values()):
            if store.has(blob):
                objects.put(b"blob", store.get(b"blob", blob))
        await enter(committed)
        rest = (await git("cat-file", "commit", commit)).output.partition(b"\n")[2]
        tree = (await git("write-tree", "--missing-ok")).output.strip()
        made = await git("hash-object", "-w", "-t", "commit", "--stdin", stdin=b"tree %s\n%s" % (tree, rest))
        refs |= {} if made.code else {f"refs/replace/{commit}": made.line}
    await enter({path: entry for path, entry in checkout.staged.items() if path not in committed})
    (own / "HEAD").write_bytes(os.fsencode(f"ref: {checkout.branch}\n" if checkout.branch else f"{commit}\n"))
    for ref, name in refs.items():
        (to / ref).parent.mkdir(parents=True, exist_ok=True)
        (to / ref).write_text(f"{name}\n")


async def holds(users: Repository, commit: str, branch: str) -> bool:
    """Whether a commit is in the history of a branch, or of HEAD."""
    return not (await children.git(users.top, "merge-base", "--is-ancestor", commit, branch)).code


async def brought_by_git(root: Path, paths: set[str], since: float) -> set[str]:
    """Those that are as HEAD has them, if since then git has checked out, pulled, reset, stashed or cloned."""
    with suppress(OSError):
        if users := await repository.locate(root):
            traces = (users.git_dir / name for name in ("HEAD", "ORIG_HEAD"))  # A commit writes neither.
            if any(trace.exists() and trace.stat().st_mtime > since for trace in traces):
                return paths - {path.removeprefix(users.prefix) for path in await _uncommitted(users)}
    return set()


async def refs(users: Repository | None) -> tuple[dict[str, str], str]:
    """The object that each ref names, and the ref that is checked out. Each is named as it is under `refs/`."""
    if users is None:
        return {}, ""
    listed = await children.git(users.top, "for-each-ref", "--format=%(objectname) %(refname:lstrip=1) %(HEAD)")
    rows = [row.split(" ", 2) for row in listed.line.split("\n") if row]
    return {name: target for target, name, _ in rows}, next((name for _, name, mark in rows if mark == "*"), "")


def moved_refs(users: Repository, since: int) -> set[str]:
    """The refs that have been written since a time in nanoseconds, but for the branch that is checked out.

    Each is named as it is under `refs/`. Its log tells of one that has been packed since.
    """
    moved = set()
    for top in (users.common_dir / "refs", users.common_dir / "logs/refs"):
        for path in top.rglob("*"):
            with suppress(OSError):
                if path.is_file() and path.stat().st_mtime_ns > since:
                    moved.add(str(path.relative_to(top)))
    with suppress(OSError):
        moved.discard(os.fsdecode((users.git_dir / "HEAD").read_bytes()).strip().removeprefix("ref: refs/"))
    return moved


async def _uncommitted(users: Repository) -> set[str]:
    status = await children.git(users.top, "status", "--porcelain", "-z", "-uall", "--no-renames")
    return {row[3:] for row in status.paths}


def _entries(rows: list[str]) -> dict[str, str]:
    """The new side of git's raw diff."""
    return {path: "{1} {3}".format(*row.split()) for row, path in zip(rows[::2], rows[1::2], strict=True)}
