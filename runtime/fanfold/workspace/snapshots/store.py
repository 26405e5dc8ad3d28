"""The store of snapshots, which several processes and several roots share."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from fanfold.contract.changes import GIT_STATE
from fanfold.contract.errors import FanfoldError
from fanfold.workspace import children, files, repository
from fanfold.workspace.git import PATCH_OPTIONS
from fanfold.workspace.snapshots import trees
from fanfold.workspace.snapshots.objects import Objects, not_kept
from fanfold.workspace.snapshots.patching import Patching
from fanfold.workspace.snapshots.restore import restore

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from fanfold.contract.changes import Changes, Version


class Store:
    """Nothing is made on disk until there is something to keep."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.objects = Objects(self.folder / "objects")
        self.patching = Patching(self.objects)

    def version(self, root: Path, path: str) -> Version:
        """The file's version as it is now, with its bytes kept. A symlink is not followed; a folder is None."""
        return self._version(root, path, keep=True)

    def peek(self, root: Path, path: str) -> Version:
        """`version`, keeping nothing."""
        return self._version(root, path, keep=False)

    async def diff(self, tree_a: str, tree_b: str) -> Changes:
        return await run_sync(trees.diff, self.objects, tree_a, tree_b)

    async def keep(self, changes: Changes) -> tuple[str, str]:
        """Two trees, of which `diff` gives these changes."""
        return await run_sync(self._as_trees, changes)

    async def lay_over(self, changes: Changes, tree: str) -> str:
        """The tree with these changes made to it."""
        laid = {
            path: self.patching.lay_over(changes[path], v) for path, v in (await self.lookup(tree, changes)).items()
        }
        return await run_sync(trees.edit, self.objects, tree, laid)

    async def lookup(self, tree: str, paths: Iterable[str]) -> dict[str, Version]:
        return await run_sync(trees.lookup, self.objects, tree, list(paths))

    async def read(self, version: str) -> bytes:
        """A file's bytes, or a symlink's target."""
        data = await run_sync(self.objects.contents, version)
        if data is None:
            raise not_kept("that file")
        return data

    async def restore(
        self, root: Path, versions: Mapping[str, Version], permissions: Mapping[str, int] | None = None
    ) -> None:
        """Give each path that version, and one that is absent its `permissions`. HEAD and INDEX are passed over."""
        await run_sync(restore, self.objects, root, versions, permissions or {})

    async def patch(self, changes: Changes) -> str:
        """A diff for `git apply`, once encoded with `surrogateescape`.

        HEAD and INDEX are passed over. A file whose bytes were not kept gets a comment line instead.
        """
        notes, before, after = await run_sync(self._sides, changes)
        if before == after:
            return notes
        try:
            with tempfile.TemporaryDirectory(prefix="fanfold-") as stand_in:
                repository.make_stand_in(Path(stand_in))
                env = {"GIT_DIR": stand_in, "GIT_OBJECT_DIRECTORY": str(self.objects.folder), "GIT_ATTR_NOSYSTEM": "1"}
                settings = children.settings(f"core.attributesFile={os.devnull}", "diff.suppressBlankEmpty=false")
                command = ("diff-tree", "-r", "--binary", "--no-renames", *PATCH_OPTIONS, before, after)
                done = await children.git(Path(stand_in), *settings, *command, env=env)
        except OSError as error:
            message = f"Cannot run git to make the diff: {error.strerror}. Install git and put it on PATH."
            raise FanfoldError("SnapshotUnavailable", message) from None
        if done.code:
            raise FanfoldError(
                "SnapshotMissing", f"git could not read the snapshots in {self.folder}: {done.complaint}"
            )
        return notes + done.output.decode(errors="surrogateescape")

    def _version(self, root: Path, path: str, *, keep: bool) -> Version:
        full = f"{root}/{path}"
        try:
            status = os.lstat(full)
        except (OSError, ValueError):
            return None
        return self.objects.version(full, status, keep=keep) if files.RealFolders(root).lead_to(path) else None

    def _sides(self, changes: Changes) -> tuple[str, str, str]:
        notes = ""
        shown: Changes = {}
        for path, pair in sorted(changes.items()):
            if path in GIT_STATE or pair[0] == pair[1]:
                continue
            if any(version and self.objects.contents(version) is None for version in pair):
                notes += f"# {path!r} also changed, but was too large to keep or could not be read.\n"
            else:
                shown[path] = pair
        return notes, *self._as_trees(shown)

    def _as_trees(self, changes: Changes) -> tuple[str, str]:
        before, after = ({path: pair[side] for path, pair in changes.items()} for side in (0, 1))
        return trees.edit(self.objects, trees.EMPTY, before), trees.edit(self.objects, trees.EMPTY, after)
