"""Where git's HEAD and index stand: recording that, and putting it back in a copy."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from fanfold.contract.entries import Checkout
from fanfold.workspace import children
from fanfold.workspace.repository import Repository

_MOST_STAGED = 5000
_REFLOG_TIME = re.compile(r"[^{]*\{(\d+)\} (\S*)")


async def current(users: Repository) -> Checkout:
    """One with no `commit` stands for any: the repository has none yet, or too much is staged to record."""
    head = await children.git(users.top, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    if head.code:
        return Checkout()
    commit, name, *_ = head.line.split("\n")
    rows = (await children.git(users.top, "diff-index", "--cached", "-z", "--no-renames", commit, "--")).paths
    staged = {path: "{1} {3}".format(*row.split()) for row, path in zip(rows[::2], rows[1::2], strict=True)}
    return Checkout() if len(staged) > _MOST_STAGED else Checkout(commit, name if name != "HEAD" else None, staged)


async def write(users: Repository, checkout: Checkout, folder: Path) -> None:
    """Makes the files that, laid over the repository's own, give that HEAD and index. None, if its commit is gone."""
    (own := folder / users.git_dir.relative_to(users.common_dir)).mkdir(parents=True)
    with suppress(FileNotFoundError):
        shutil.copy2(users.git_dir / "index", own / "index")  # For its files' stat data.
    env, alone = {"GIT_INDEX_FILE": str(own / "index")}, children.settings("core.splitIndex=false")
    if (await children.git(users.top, *alone, "read-tree", "-i", "--reset", str(checkout.commit), env=env)).code:
        (own / "index").unlink(missing_ok=True)
        return
    if rows := "".join(f"{entry}\t{path}\0" for path, entry in checkout.staged.items()):
        await children.git(users.top, *alone, "update-index", "-z", "--index-info", env=env, stdin=os.fsencode(rows))
    (own / "HEAD").write_bytes(os.fsencode(f"ref: {checkout.branch}\n" if checkout.branch else f"{checkout.commit}\n"))
    if checkout.branch:
        (folder / checkout.branch).parent.mkdir(parents=True, exist_ok=True)
        (folder / checkout.branch).write_text(f"{checkout.commit}\n")


async def brought_by_git(root: Path, paths: set[str], since: float) -> set[str]:
    """Those that are as HEAD has them, if since then git has checked out, pulled, reset, stashed or cloned."""
    with suppress(OSError):
        log = await children.git(root, "reflog", "-n500", "--date=unix", "--format=%gd %gs", "HEAD", "--")
        moves = (_REFLOG_TIME.match(line) for line in log.line.split("\n"))
        if any(move and int(move[1]) >= int(since) and not move[2].startswith("commit") for move in moves):
            status = await children.git(root, "status", "--porcelain", "-z", "-uall", "--no-renames", "--", ".")
            prefix = (await children.git(root, "rev-parse", "--show-prefix")).line
            return paths - {row[3:].removeprefix(prefix) for row in status.paths}
    return set()
