"""Removes from a store the objects that nothing needs. Nobody may be adding to the store meanwhile."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fanfold.contract.changes import Version
from fanfold.contract.errors import FanfoldError
from fanfold.workspace import children
from fanfold.workspace.snapshots import trees
from fanfold.workspace.snapshots.baseline import CACHE_PREFIX, Baseline
from fanfold.workspace.snapshots.store import Store

_COMMITS_KEPT_WHOLE = 200


class Needed:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: set[str] = set()
        self._trees: set[str] = set()

    def add_versions(self, versions: Iterable[Version]) -> None:
        self._names.update(version.partition(":")[2] for version in versions if version)

    def add_tree(self, tree: str | None) -> None:
        if tree and tree not in self._trees:
            self._trees.add(tree)
            with suppress(FanfoldError):  # It was lost before.
                for name, version in trees.entries(self._store.objects, tree).items():
                    if name.endswith("/"):
                        self.add_tree(version.partition(":")[2])
                    else:
                        self.add_versions([version])

    def add_repository(self, folder: Path) -> None:
        """A worktree's repository borrows from the store, so its commits may rest on any object there."""
        words = ["rev-list", "--objects", "--all", "--indexed-objects", f"--max-count={_COMMITS_KEPT_WHOLE}"]
        with suppress(OSError):
            argv = ["git", f"--git-dir={folder}/.git", *words]
            done = subprocess.run(argv, env=children.git_environment(), capture_output=True, check=False)
            self._names.update(line[:40].decode(errors="replace") for line in done.stdout.splitlines())

    @property
    def names(self) -> set[str]:
        return self._names | self._trees

    def unneeded(self) -> list[Path]:
        needed = self.names
        return [file for file in self._store.objects.folder.glob("??/*") if file.parent.name + file.name not in needed]

    def remove_the_rest(self) -> None:
        for file in (self._store.folder / "baselines").glob("*"):
            self._prune(file)
        for file in self.unneeded():
            file.unlink(missing_ok=True)

    def _prune(self, file: Path) -> None:
        """A stat cache vouches that the store has its files' bytes, so it must forget those that are about to go."""
        objects = self._store.objects
        saved = Baseline.load(file, objects) if file.name.startswith(CACHE_PREFIX) else Baseline()
        gone = {path for path in saved.entries if (saved.version(path) or "").partition(":")[2] not in self._names}
        file.unlink()
        if entries := {path: row for path, row in saved.entries.items() if path not in gone}:
            with suppress(FanfoldError):
                self.add_tree(tree := trees.edit(objects, saved.tree, dict.fromkeys(gone)))
                Baseline(tree, entries, saved.nested).save(file)
