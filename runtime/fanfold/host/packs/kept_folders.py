"""A kept worktree on its way: as it is read from its folder, and made again beside another workspace."""

from __future__ import annotations

import os
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from anyio.to_thread import run_sync
from msgspec.structs import replace

from fanfold.contract.changes import Version, is_file
from fanfold.contract.entries import WorktreeState
from fanfold.contract.limits import MIB, Limits
from fanfold.contract.values import listing
from fanfold.engine.worktrees import folder_name
from fanfold.host import diffs
from fanfold.host.packs.manifest import KeptFolder
from fanfold.journal import StoredRun
from fanfold.replay.past import Files
from fanfold.workspace import leftovers, own_commits, repository, walking
from fanfold.workspace.copying import environments
from fanfold.workspace.copying.filling import folders_of
from fanfold.workspace.copying.folders import Folders
from fanfold.workspace.snapshots import Store, trees

_MOST_IGNORED_BYTES = 64 * MIB
_ENVIRONMENTS = ".fanfold-env"


class Found(NamedTuple):
    kept: KeptFolder
    objects: set[str]
    """What its commits need."""
    is_stripped: bool


def top_of(run: StoredRun, name: str) -> Path:
    return run.worktrees / folder_name(name)


async def read(run: StoredRun, state: WorktreeState, files: Files, workspace: Path | None, limits: Limits) -> Found:
    """Its files go into the store."""
    store, root = Store(run.snapshots), (top := top_of(run, state.name)) / state.prefix
    tree = await diffs.tree_of(store, replace(state, path=str(root)), limits)
    recorded = await store.diff(trees.EMPTY, tree)
    ignored, is_stripped = await run_sync(_ignored, str(root), workspace, state, set(recorded), files.timeline.marks)
    versions = await run_sync(lambda: {path: one for path in ignored if (one := store.version(root, path))})
    users = await repository.locate(workspace) if workspace else None
    commits, objects = await own_commits.find(top, store.objects, users) or (None, set[str]())
    return Found(KeptFolder(tree, versions, commits), objects, is_stripped or state.lost_ignored or bool(state.on_node))


def _ignored(
    root: str, workspace: Path | None, state: WorktreeState, recorded: set[str], named: Container[str]
) -> tuple[list[str], bool]:
    """Those to take, and whether any stay. Packages are tied to their path, and without them the rest is no use."""
    folders, links = folders_of(list(recorded)), {*state.links, *state.provided, _ENVIRONMENTS}

    def enters(folder: str) -> bool:
        return folder in folders or (folder[:-1] not in links and walking.holds_work(root, folder))

    def is_made_again(path: str) -> bool:
        if path[:-1] in state.links and workspace:  # A private layer.
            return environments.packages(Path(root, path)) <= environments.packages(workspace / path)
        return path.endswith(".egg-info/") or (leftovers.is_cache(path) and path not in named)

    others = (path for path, _ in walking.beneath(root, "", enters) if path not in recorded and path not in links)
    found = [path for path in others if not (is_made_again(path) or path[:-1] in state.provided)]
    plain = [path for path in found if path[-1] != "/"]
    if len(plain) == len(found) and sum(os.lstat(f"{root}/{path}").st_size for path in plain) <= _MOST_IGNORED_BYTES:
        return plain, False
    return [path for path in plain if path in named], True


async def edits_by_hand(run: StoredRun, state: WorktreeState, files: Files, tree: str) -> dict[str, Version]:
    """Where a folder, which has this tree, is not as its journal last knew it."""
    store, root = Store(run.snapshots), top_of(run, state.name) / state.prefix
    moved = await store.diff((files.snapshot and files.snapshot.tree) or state.base, tree)
    known = {path: marks[-1].after for path, marks in files.timeline.marks.items() if is_file(path)}
    shared = tuple(f"{link}/" for link in state.links)
    now = {path: store.peek(root, path) for path in known if not f"{path}/".startswith(shared)}
    edits = {path: version for path, version in now.items() if version != known[path]}
    return edits | {path: after for path, (_, after) in moved.items() if path not in known}


async def make(folders: Folders, top: Path, state: WorktreeState, kept: KeptFolder) -> list[str]:
    """Returns what it lacks, in words. Raises FanfoldError."""
    store, workspace = folders.store, folders.original.root

    def lacks_bytes(path: str, version: str) -> bool:
        return store.objects.contents(version) is None and store.peek(workspace, path) != version

    wanted = {**await folders.listing(kept.tree), **kept.ignored}
    lost = await run_sync(lambda: sorted(path for path, version in wanted.items() if lacks_bytes(path, version)))
    await folders.build(top, state, await run_sync(trees.edit, store.objects, kept.tree, dict.fromkeys(lost)))
    ignored = {path: one for path, one in kept.ignored.items() if store.objects.contents(one) is not None}
    await store.restore(top / state.prefix, ignored)
    refs = await own_commits.restore(top, kept.commits) if kept.commits else []
    gaps = {"which no snapshot could keep": lost, "which git would not set": refs}
    return [f'The worktree "{state.name}" lacks {listing(names)}, {why}.' for why, names in gaps.items() if names]
