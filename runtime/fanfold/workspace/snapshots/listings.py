"""Lists all the files of one tree after another."""

from __future__ import annotations

from collections.abc import Mapping

from fanfold.workspace.snapshots.store import Store
from fanfold.workspace.snapshots.trees import EMPTY


class Listings:
    """Each tree is mostly the last one, so only the difference is read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: tuple[str, dict[str, str]] = EMPTY, {}

    async def of(self, tree: str) -> Mapping[str, str]:
        last, known = self._last
        if tree != last:
            changes = await self._store.diff(last, tree)
            known = known | {path: version for path, (_, version) in changes.items() if version}
            for path in [path for path, (_, version) in changes.items() if not version]:
                del known[path]
            self._last = tree, known
        return known
