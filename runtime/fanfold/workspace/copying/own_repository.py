"""Gives a copy a git repository of its own, which borrows the history of the user's and never writes to it.

Its last commit holds the copy as it was made. Were the user's uncommitted work left uncommitted there, an agent's
`git stash` or `git checkout .` would remove it, and the merge would remove it from the workspace.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from fanfold.contract.entries import WorktreeState
from fanfold.contract.errors import CallFailed
from fanfold.workspace import children, repository
from fanfold.workspace.repository import Repository
from fanfold.workspace.snapshots.baseline import index_of
from fanfold.workspace.snapshots.objects import Objects

_CONFIG = """\
[core]
\trepositoryFormatVersion = 0
\tlogAllRefUpdates = true
[user]
\tname = fanfold
\temail = fanfold@localhost
[commit]
\tgpgSign = false
[gc]
\tauto = 0
"""
# Snapshots hold a file's bytes as they are, so any conversion would make it look changed.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_SIGNATURE = "fanfold <fanfold@localhost> 946684800 +0000"
_BRANCHES = "refs/heads/"
_UNCOMMITTED = "refs/fanfold/uncommitted"
_OWN_REFS = ("refs/heads", "refs/tags")
_SHARED_REFS = (*_OWN_REFS, "refs/remotes", "refs/replace")


async def head(workspace: Path) -> tuple[str | None, str | None]:
    """The commit that is checked out, and its branch. A copy cannot borrow from a SHA-256 repository."""
    done = await children.git(workspace, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    commit, name, *_ = [*done.line.split("\n"), ""]
    if done.code or len(commit) != 40:
        return None, None
    return commit, name.removeprefix(_BRANCHES) if name.startswith(_BRANCHES) else None


async def make(
    top: Path,
    state: WorktreeState,
    rows: list[bytes],
    users: Repository | None,
    store: Objects,
    route_to: Callable[[Path], Path],
) -> None:
    """`rows` are the index entries of the tree `state.base`. `route_to` gives the way to a path of the user's."""
    (git_dir := top / ".git").mkdir()
    repository.make_stand_in(git_dir)
    parent, parent_tree = await _parent(users, state.commit)
    lenders = [store.folder, *([route_to(users.common_dir / "objects")] if users and parent else [])]
    _write(git_dir / "objects/info/alternates", "".join(f"{folder}\n" for folder in lenders))
    _write(git_dir / "config", _CONFIG)
    _write(git_dir / "info/attributes", _ATTRIBUTES)
    _write(git_dir / "info/exclude", await _rules_of(users) if users else "")
    exclude(top, [state.prefix + link for link in (*state.links, ".pnpm-store")])  # A confined pnpm makes that.
    (git_dir / "index").write_bytes(index_of(rows))
    tree = state.base
    if users:
        for folder in Path(state.prefix).parents:
            with suppress(FileNotFoundError):
                shutil.copyfile(users.top / folder / ".gitignore", top / folder / ".gitignore")
    if users and parent:
        refs = await _git(users.top, "for-each-ref", "--format=%(objectname) %(refname)", *_SHARED_REFS)
        _write(git_dir / "packed-refs", f"{refs}\n" if refs else "")
        with suppress(FileNotFoundError):
            shutil.copyfile(users.common_dir / "shallow", git_dir / "shallow")
    if state.prefix:
        tree = await _add_the_rest(top, state.prefix, parent)
    commit = parent if parent and tree == parent_tree else _commit(git_dir, tree, parent)
    if parent and commit != parent:
        _write(git_dir / _UNCOMMITTED, f"{commit}\n")
    if parent and not state.branch:
        _write(git_dir / "HEAD", f"{commit}\n")
    else:
        _write(git_dir / "HEAD", f"ref: {(ref := _BRANCHES + (state.branch or 'main'))}\n")
        _write(git_dir / ref, f"{commit}\n")


async def dropped(root: Path, parent: str) -> list[str]:
    """The user's uncommitted files, if the copy's HEAD has left the commit that holds them, as a reset does."""
    if (await children.git(root, "merge-base", "--is-ancestor", _UNCOMMITTED, "HEAD")).code != 1:
        return []
    return (await children.git(root, "diff-tree", "-r", "-z", "--name-only", "--relative", parent, _UNCOMMITTED)).paths


async def own_branches(top: Path) -> list[str]:
    """The branches and tags that end in a commit made in the copy, which would be lost with it."""
    if not (top / ".git/logs").exists():
        return []
    listed = await children.git(top, "for-each-ref", "--format=%(objectname) %(refname:short) %(committer)", *_OWN_REFS)
    refs = (row.split(" ", 2) for row in listed.line.splitlines() if not row.endswith(_SIGNATURE))
    return [name for commit, name, *_ in refs if (top / ".git/objects" / commit[:2] / commit[2:]).exists()]


def exclude(top: Path, paths: Sequence[str]) -> None:
    with (top / ".git/info/exclude").open("ab") as file:
        file.writelines(os.fsencode(f"\n{repository.rule_for(path)}\n") for path in paths)


async def _parent(users: Repository | None, commit: str | None) -> tuple[str | None, str | None]:
    if users and commit and not (tree := await children.git(users.top, "rev-parse", f"{commit}^{{tree}}", "--")).code:
        return commit, tree.line[:40]
    return None, None


async def _rules_of(users: Repository) -> str:
    """The ignore rules that are in no .gitignore file, weakest first."""
    named = (await children.git(users.top, "config", "--local", "--path", "core.excludesFile")).line
    rules = ""
    for source in (users.top / named, users.common_dir / "info/exclude"):
        with suppress(OSError):
            rules += os.fsdecode(source.read_bytes()).removeprefix("\ufeff") + "\n"
    return rules


async def _add_the_rest(top: Path, prefix: str, parent: str | None) -> str:
    """Enters the files outside the workspace in the index, as a sparse checkout has them. Returns the whole tree."""
    listed = (await children.git(top, "ls-tree", "-r", "-z", parent)).paths if parent else []
    if rest := [row for row in listed if not row.partition("\t")[2].startswith(prefix)]:
        await _git(top, "update-index", "-z", "--index-info", stdin=rest)
        await _git(top, "update-index", "--skip-worktree", "-z", "--stdin", stdin=[r.partition("\t")[2] for r in rest])
    return await _git(top, "write-tree", "--missing-ok")


def _commit(git_dir: Path, tree: str, parent: str | None) -> str:
    message = "What was not committed in the workspace" if parent else "The workspace, as this worktree found it"
    lines = [
        f"tree {tree}",
        *([f"parent {parent}"] if parent else []),
        f"author {_SIGNATURE}",
        f"committer {_SIGNATURE}",
    ]
    return Objects(git_dir / "objects").put(b"commit", "\n".join([*lines, "", message, ""]).encode())


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))


async def _git(folder: Path, *words: str, stdin: Sequence[str] = ()) -> str:
    done = await children.git(folder, *words, stdin=os.fsencode("".join(f"{row}\0" for row in stdin)) or None)
    if done.code:
        raise CallFailed("GitFailed", f"git could not set up the worktree: {done.complaint}")
    return done.line
