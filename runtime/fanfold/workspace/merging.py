"""Works out a three-way merge of a worktree into the workspace, without changing either."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import NamedTuple, TypeAlias

from anyio.to_thread import run_sync

from fanfold.contract.changes import LINK, Version
from fanfold.contract.entries import WorktreeState
from fanfold.contract.patches import Presence
from fanfold.workspace import checkouts, children
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.restore import obstacle

Displaced: TypeAlias = dict[str, list[list[Version]]]
"""By path, for each merge that wrote it: what the workspace held before, and the ancestor that it was merged from.

Where both are the worktree's base, nothing is noted.
"""


class Merge(NamedTuple):
    versions: dict[str, Version]
    """What to write in the workspace."""
    conflicts: list[str]
    displaced: Displaced
    """As it will be after this merge."""


async def plan(store: Store, root: Path, state: WorktreeState, tree: str, since: float) -> Merge:
    """The worktree now holds `tree`, and its chain began at the time `since`.

    What was merged before is not applied twice, unless it is no longer in the file.
    """
    base, merged, displaced = state.base, state.merged, state.displaced
    paths = (await store.diff(base, tree)).keys() | (await store.diff(merged, tree)).keys()
    first, last, theirs = [await store.lookup(state, paths) for state in (base, merged, tree)]
    present = await run_sync(lambda: {path: store.version(root, path) for path in sorted(paths)})
    merge = Merge({}, [], after := dict(displaced))
    by_git = await checkouts.brought_by_git(root, paths, since) if merged != base else set()
    for path, ours in present.items():
        ancestors = {first[path]: first[path]} | {pair[0]: pair[1] for pair in displaced.get(path, ())}
        ancestor, wanted = last[path] if ours == last[path] else ancestors.get(ours, last[path]), theirs[path]
        if ours not in ancestors:
            found = store.patching.presence(first[path], last[path], ours)
            if found is Presence.ABSENT or (found is Presence.REPLACED and path in by_git):
                ancestor = first[path]
        if wanted in (ancestor, ours):
            continue
        if ours != ancestor and (wanted := await _blend(store, ancestor, ours, wanted)) is None:
            merge.conflicts.append(path)
        elif wanted != ours:
            merge.versions[path] = wanted
            if not ours == ancestor == first[path]:
                after[path] = [*displaced.get(path, ()), [ours, ancestor]]
    removed = {path for path, version in merge.versions.items() if version is None}
    merge.conflicts.extend(
        path for path, version in merge.versions.items() if version and obstacle(root, path, removed)
    )
    merge.conflicts.sort()
    return merge


async def _blend(store: Store, base: Version, ours: Version, theirs: Version) -> Version:
    """Both sides' changes to one text file, or None if they clash."""
    if not (base and ours and theirs):
        return None
    modes, blobs = zip(*(version.split(":") for version in (ours, base, theirs)), strict=True)
    if LINK in modes:
        return None
    mode = modes[2] if modes[0] == modes[1] else modes[0]
    if blobs[1] in (blobs[0], blobs[2]) or blobs[0] == blobs[2]:
        return f"{mode}:{blobs[2] if blobs[0] == blobs[1] else blobs[0]}"
    with tempfile.TemporaryDirectory(prefix="fanfold-") as folder:
        for name, version in (("ours", ours), ("base", base), ("theirs", theirs)):
            if (content := store.objects.contents(version)) is None:
                return None
            Path(folder, name).write_bytes(content)
        done = await children.git(Path(folder), "merge-file", "-p", "-q", "ours", "base", "theirs")
    return None if done.code else f"{mode}:{store.objects.put(b'blob', done.output)}"
