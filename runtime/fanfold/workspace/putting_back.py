"""Puts files back as they were, and destroys nothing that is there now."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.changes import Version
from fanfold.contract.errors import FanfoldError
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.trees import EMPTY


async def put_back(
    store: Store,
    root: Path,
    now: Mapping[str, Version],
    due: Mapping[str, Version],
    modes: Mapping[str, int],
    keep: Path,
) -> None:
    """Gives each path its `due` version. What that removes or overwrites is first copied into the folder `keep`."""
    moves = await run_sync(_moves, store, now, due)
    moved = {*moves, *moves.values()}
    rest = {path: version for path, version in due.items() if path not in moved}
    await run_sync(_copy, root, [path for path in rest if now[path]], keep)
    await store.restore(root, rest, modes)
    for old, new in moves.items():
        try:
            os.renames(root / new, root / old)
        except OSError as error:
            message = (
                f"Cannot move {new!r} back to {old!r}: {error.strerror}. The other files are back. Move it by hand."
            )
            raise FanfoldError("RestoreFailed", message) from None


async def only_copies(
    store: Store, root: Path, now: Mapping[str, Version], due: Mapping[str, Version], tree: str | None, since: float
) -> list[str]:
    """The files due to go that are older than `since`, and whose contents are nowhere else that is known."""
    older = [path for path in due if due[path] is None and (root / path).lstat().st_mtime < since]
    known = set(due.values())
    if older and tree:
        known.update(version for _, version in (await store.diff(EMPTY, tree)).values())
    return [path for path in older if now[path] not in known]


def _moves(store: Store, now: Mapping[str, Version], due: Mapping[str, Version]) -> dict[str, str]:
    """For each file too large for the store that was only moved: where it is now."""
    arrived = {now[path]: path for path in due if due[path] is None}
    return {
        path: arrived.pop(version)
        for path, version in due.items()
        if version in arrived and version and not now[path] and store.objects.contents(version) is None
    }


def _copy(root: Path, paths: list[str], folder: Path) -> None:
    try:
        for path in paths:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / path, folder / path, follow_symlinks=False)
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        advice = "Make room in the state folder, or make that file readable."
        message = f"Nothing was undone, because no copy of {path!r} could be kept: {error.strerror}. {advice}"
        raise FanfoldError("RestoreFailed", message) from None
