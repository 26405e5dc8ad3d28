"""Puts into words what only the times of this machine's files can tell about a chain, before it leaves them."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import is_file
from fanfold.contract.entries import Left, Wrote
from fanfold.contract.errors import FanfoldError
from fanfold.contract.limits import Limits
from fanfold.engine.ignored_changes import IgnoredChanges
from fanfold.engine.lineage import Lineage
from fanfold.engine.recovery import Recovery
from fanfold.host.chains import Chain
from fanfold.host.packs import kept_folders
from fanfold.journal import Journal
from fanfold.replay.past import PastRun
from fanfold.workspace import checkouts, ignored_files
from fanfold.workspace.snapshots import Scanner, Store, trees
from fanfold.workspace.tracked_place import TrackedPlace


def workspace_now(pasts: list[PastRun], store: Store, present: Path) -> Path | None:
    """A chain's own, or if that is gone the present one, provided that it looks like it."""
    if (own := Path(pasts[-1].header.workspace)).is_dir():
        return own.resolve()
    snapshots = (past.files[WORKSPACE].snapshot for past in reversed(pasts))
    with suppress(FanfoldError):
        if tree := next((snapshot.tree for snapshot in snapshots if snapshot and snapshot.tree), None):
            names = trees.entries(store.objects, tree)
            if 2 * sum(os.path.lexists(present / name) for name in names) >= len(names):
                return present
    return None


class _MovedPlace(TrackedPlace):
    def changed_at(self, path: str) -> float:
        """A move to another file system renews the time of a file's status, and keeps that of its contents."""
        with suppress(OSError):
            return os.lstat(self.root / path).st_mtime
        return super().changed_at(path)


@asynccontextmanager
async def _looking_at(
    root: Path, store: Store, limits: Limits, home: Path | None, kind: type[TrackedPlace] = TrackedPlace
) -> AsyncIterator[TrackedPlace]:
    """`home` is the state folder, for a workspace."""
    scanner = Scanner(store, root, limits, exclude=[home] if home else [], lasting=home is not None)
    try:
        await (place := kind(root, (), store, scanner, lambda _: None)).start()
        yield place
    finally:
        await scanner.aclose()


async def take_stock(chain: Chain, pasts: list[PastRun], root: Path | None, limits: Limits) -> dict[str, Left]:
    """By run. One that was killed is first given the writes that it did not live to store, as a resume would."""
    found = {
        past.id: past.left
        or Left(dict.fromkeys(past.ignored.entries if past.ignored else (), ""), unsettled=not past.ended)
        for past in pasts
    }
    local = [past for past in pasts if not past.left and past.files[WORKSPACE].snapshot]
    shelf = chain.runs[pasts[-1].id].shelf
    store = Store(shelf.snapshots)
    for past in (past for past in local if not past.ended):
        for name, state in past.worktrees.items():
            if state.path and (folder := kept_folders.top_of(chain.runs[past.id], name) / state.prefix).is_dir():
                async with _looking_at(folder, store, limits, None) as place:
                    await _settle(chain, past, name, place)
    if not (root and local):
        return found
    kind = TrackedPlace if os.path.isdir(pasts[-1].header.workspace) else _MovedPlace
    async with _looking_at(root, store, limits, shelf.home, kind) as place:
        for past in (past for past in local if not past.ended):
            await _settle(chain, past, WORKSPACE, place)
        with Journal(None) as unused:
            changes = IgnoredChanges(unused, local[0], lambda run: chain.runs[run].last_active(), amends=True)
            await changes.open(WORKSPACE, place, {past.header.script_file or "" for past in pasts})
        entries, (refs, _) = (await place.ignored_now())[0], await checkouts.refs(place.scanner.repository)
        former = pasts[-1].header.workspace, *(home.workspace for home in pasts[-1].header.homes)
        fingerprint = cache(partial(ignored_files.fingerprint, former=former))
        for past in local:
            changed, moved = (await changes.since(past))[0], await place.refs_moved_since(changes.end_of(past))
            had = past.ignored.entries if past.ended and past.ignored else entries
            ignored = {one: "" if one in changed else await run_sync(fingerprint, str(root), one) for one in had}
            is_copy = not past.ended and place.has_lost_its_times(chain.runs[past.id].last_active() + 1, ())
            found[past.id] = Left(ignored, refs | dict.fromkeys(moved, ""), unsettled=is_copy)
    return found


async def _settle(chain: Chain, past: PastRun, name: str, place: TrackedPlace) -> None:
    stored = chain.runs[past.id]
    with stored.open() as journal:
        lineage = Lineage(journal, past, chain.history, chain.conversation)
        recovery = Recovery(past, chain.history, lineage, None, stored.last_active(), lambda _: 0)
        for wrote in await recovery.unrecorded(name, place):
            if changes := {path: one for path, one in wrote.changes.items() if name == WORKSPACE or is_file(path)}:
                journal.append(last := Wrote(wrote.calls, changes, wrote.tool, name), at=past.latest)
                past.assume(last)
        journal.commit()
