"""Makes and removes the folders of worktrees. Each is a git repository of its own, so the user's is never involved."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.changes import Version
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.workspace import children
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.trees import EMPTY

_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "fanfold"), ("EMAIL", "fanfold@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}


async def listing(store: Store, tree: str) -> dict[str, Version]:
    return {path: version for path, (_, version) in (await store.diff(EMPTY, tree)).items()}


async def build(
    folder: Path, store: Store, base: str, contents: Mapping[str, Version], workspace: Path, links: Sequence[str]
) -> None:
    """The folder appears whole or not at all. Its one commit is the tree `base`, so `git diff` shows the work."""
    draft = await _fresh_draft(folder)
    try:
        await store.restore(draft, contents)
    except FanfoldError:  # The store keeps no bytes of a huge file, so those come from the workspace.
        huge = await run_sync(lambda: [p for p, v in contents.items() if v and store.objects.contents(v) is None])
        await store.restore(draft, {path: contents[path] for path in contents.keys() - set(huge)})
        for path in huge:
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            await run_sync(shutil.copy2, workspace / path, draft / path)
    await _git(draft, "init", "-q", "--template=", "--object-format=sha1")
    (draft / ".git/objects/info/alternates").write_bytes(os.fsencode(f"{store.objects.folder}\n"))
    (draft / ".git/info").mkdir(exist_ok=True)
    anchored = ("/" + re.sub(r"([\\*?\[ ])", r"\\\1", link) for link in links)
    (draft / ".git/info/exclude").write_bytes(os.fsencode("".join(f"{pattern}\n" for pattern in anchored)))
    commit = await _git(draft, "commit-tree", "--no-gpg-sign", "-m", "The workspace, as this worktree found it", base)
    await _git(draft, "reset", "-q", commit)
    for link in links:
        (draft / link).parent.mkdir(parents=True, exist_ok=True)
        (draft / link).symlink_to(workspace / link)
    draft.rename(folder)


async def duplicate(source: Path, folder: Path) -> None:
    """Copies a worktree with all that git ignores in it, such as what a reused command installed."""

    def special(parent: str, names: list[str]) -> list[str]:
        kinds = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        return [name for name in names if stat.S_IFMT(os.lstat(f"{parent}/{name}").st_mode) not in kinds]

    draft = await _fresh_draft(folder)
    await run_sync(lambda: shutil.copytree(source, draft, symlinks=True, ignore=special, dirs_exist_ok=True))
    draft.rename(folder)


async def holds_ignored(folder: Path, links: Sequence[str]) -> bool:
    """Whether it has files that no snapshot records."""
    found = await children.git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return any(path not in links for path in found.paths)


async def remove(folder: Path) -> None:
    """A crash part of the way through must not leave what looks like a worktree with files deleted."""
    draft = _draft_of(folder)
    await run_sync(delete, draft)
    with suppress(FileNotFoundError):
        folder.rename(draft)
    await run_sync(delete, draft)


def delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Some tools leave folders read-only.
        for parent, inner, _ in os.walk(folder):
            for name in inner:
                if not os.path.islink(path := f"{parent}/{name}"):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _draft_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.draft")


async def _fresh_draft(folder: Path) -> Path:
    await remove(folder)
    for parent in (folder.parent.parent, folder.parent):
        parent.mkdir(0o700, parents=True, exist_ok=True)
    (draft := _draft_of(folder)).mkdir()
    return draft


async def _git(folder: Path, *words: str) -> str:
    done = await children.git(folder, *words, env=_AUTHOR)
    if done.code:
        raise CallFailed("GitFailed", f"git could not set up the worktree: {done.complaint}")
    return done.line
