"""Works out a three-way merge of a worktree into the workspace, without changing either."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from fanfold.contract.changes import Version
from fanfold.workspace import children, repository
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.objects import LINK
from fanfold.workspace.snapshots.restore import obstacle


class Merge(NamedTuple):
    versions: dict[str, Version]
    """What to write in the workspace."""
    conflicts: list[str]


async def plan(store: Store, root: Path, base: str, merged: str, tree: str) -> Merge:
    """The worktree began as the tree `base`, held `merged` when it was last merged, and now holds `tree`."""
    paths = (await store.diff(base, tree)).keys() | (await store.diff(merged, tree)).keys()
    first, last, theirs = [await store.lookup(state, paths) for state in (base, merged, tree)]
    paths -= await _ignored(root, [path for path in paths if first[path] is None])
    merge = Merge({}, [])
    for path in sorted(paths):
        ours, wanted = store.version(root, path), theirs[path]
        if ours not in (first[path], last[path], wanted):
            if wanted == last[path]:
                continue
            if (wanted := await _blend(store, last[path], ours, wanted)) is None:
                merge.conflicts.append(path)
                continue
        if wanted != ours:
            merge.versions[path] = wanted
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


async def _ignored(root: Path, paths: Collection[str]) -> set[str]:
    """The workspace can have ignore rules that its copy lacks, in its repository or in the folders above it."""
    found = await repository.locate(root) if paths else None
    if found is None or await repository.disowns(found):
        return set()
    asked = os.fsencode("".join(f"./{path}\0" for path in paths))
    return {
        path.removeprefix("./")
        for path in (await children.git(root, "check-ignore", "-z", "--stdin", stdin=asked)).paths
    }
