"""Merging a worktree into the workspace, and saying what could not come along."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anyio

from fanfold.calls.port import Serving
from fanfold.contract.entries import Notice, Saw, WorktreeState
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.values import listing
from fanfold.engine.places import Places
from fanfold.journal import Journal
from fanfold.workspace import leftovers
from fanfold.workspace.copying.copy_place import CopyPlace
from fanfold.workspace.tracked_place import TrackedPlace

_MOST_KEPT = 2000


class Merges:
    def __init__(self, journal: Journal, run_id: str, places: Places) -> None:
        self._journal = journal
        self._run_id = run_id
        self._places = places
        self.one_at_a_time = anyio.Lock()
        self._said: set[str] = set()

    async def merge(
        self, n: int, run: Serving, main: TrackedPlace, copy: CopyPlace, state: WorktreeState, tree: str
    ) -> dict[str, Any]:
        """Brings in the worktree's `tree`, for the call `n`."""
        paths = {*await main.store.diff(state.base, tree), *await main.store.diff(state.merged, tree)}
        # An amend must notice the revert of a path that this merge finds already in place.
        run.record(Saw(sorted(paths)))
        # A stop must not leave half of it in the workspace, and no file tool may write between plan and write.
        with anyio.CancelScope(shield=True):
            async with main.writing(n, paths, changed_only=True):
                plan = await main.plan_merge(state.base, state.merged, tree, state.displaced)
                if plan.conflicts:
                    return {"merged": False, "changed": [], "conflicts": plan.conflicts}
                try:
                    await main.restore_all_or_none(plan.versions)
                except FanfoldError as error:
                    raise CallFailed("GitFailed", f"Nothing was merged. {error.message}") from error
            state.merged, state.displaced = tree, plan.displaced
            self._tell(state, copy, [path for path in state.followed if plan.versions.get(path)])
            self._journal.store(state)
        before_a_stop = self._places.wrote[n].wrote.keys() & paths
        return {"merged": True, "changed": sorted({*plan.versions, *before_a_stop}), "conflicts": []}

    def _tell(self, state: WorktreeState, copy: CopyPlace, ignored: list[str]) -> None:
        name = state.name
        self._say(
            ignored,
            lambda names: f'The worktree "{name}" merged {names}, which git ignores. To commit that, use `git add -f`.',
        )
        if copy.resting:
            return
        left = sorted(copy.ignored.left - copy.ignored.by_checks)
        left = [
            path for path in left if not (leftovers.is_remade(path) or leftovers.is_output(path) or path[-1] == "/")
        ]
        folder = copy.store.folder / "put-back" / self._run_id / copy.top.name
        copy.copy_out(left[:_MOST_KEPT], folder)
        self._say(
            left,
            lambda names: (
                f'The worktree "{name}" did not merge {names}: git ignores that, and it looks like what a program '
                f"made. If the work needs it, copy it from {folder}."
            ),
        )
        self._say(
            copy.layers.added_packages(),
            lambda names: (
                f'The worktree "{name}" installed {names} for itself. If its work needs that, install it here too.'
            ),
        )

    def _say(self, names: list[str], wording: Callable[[str], str]) -> None:
        """A fleet would say the same of the same files for every worktree."""
        if not self._said.issuperset(names):
            self._said.update(names)
            self._journal.append(Notice(wording(listing(names))))
