"""Merging a worktree into the workspace, and saying what could not come along."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.calls.port import Serving
from fanfold.contract.entries import Notice, Saw, WorktreeState
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.limits import MIB
from fanfold.contract.values import listing
from fanfold.engine.places import Places
from fanfold.journal import Journal
from fanfold.workspace import leftovers, named_files
from fanfold.workspace.copying.copy_place import CopyPlace
from fanfold.workspace.tracked_place import TrackedPlace

_MOST_KEPT_BYTES = 16 * MIB


class Merges:
    def __init__(self, journal: Journal, kept: Path, places: Places, since: float) -> None:
        """`since` is when the chain began."""
        self._since = since
        self._journal = journal
        self._kept = kept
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
        if at_risk := sorted(paths.intersection(await copy.uncommitted_at_risk())):
            message = (
                f'git was reset or switched in the worktree "{state.name}", which took out your uncommitted work. '
                f"It was not merged, since that would do the same to {listing(at_risk)} here."
            )
            self._journal.append(Notice(message))
            return {"merged": False, "changed": [], "conflicts": at_risk}
        # A stop must not leave half of it in the workspace, and no file tool may write between plan and write.
        with anyio.CancelScope(shield=True):
            async with main.writing(n, paths, changed_only=True):
                plan = await main.plan_merge(state, tree, self._since)
                if plan.conflicts:
                    return {"merged": False, "changed": [], "conflicts": plan.conflicts}
                try:
                    await main.restore_all_or_none(plan.versions)
                except FanfoldError as error:
                    raise CallFailed("GitFailed", f"Nothing was merged. {error.message}") from error
            state.merged, state.displaced = tree, plan.displaced
            self._journal.store(state)
            await self._tell(state, copy, [path for path in state.followed if plan.versions.get(path)])
        before_a_stop = self._places.wrote[n].wrote.keys() & paths
        return {"merged": True, "changed": sorted({*plan.versions, *before_a_stop}), "conflicts": []}

    async def _tell(self, state: WorktreeState, copy: CopyPlace, ignored: list[str]) -> None:
        name = state.name
        self._say(
            ignored,
            lambda names: f'The worktree "{name}" merged {names}, which git ignores. To commit that, use `git add -f`.',
        )
        if copy.resting:
            return
        left, edited = copy.ignored.worth_keeping(), await run_sync(copy.layers.edited)
        files = [*edited, *sorted(await run_sync(copy.ignored.files_in, left), key=lambda path: path not in left)]
        folder = self._kept / copy.top.name
        await run_sync(copy.copy_out, named_files.affordable(copy.address, files, room=_MOST_KEPT_BYTES), folder)
        advice = f"If the work needs it, copy it from {folder}."
        self._say(
            left,
            lambda names: (
                f'The worktree "{name}" did not merge {names}: git ignores that, and it looks like what a program '
                f"made. {advice}"
            ),
        )
        self._say(
            [path for path in state.on_node if not leftovers.is_remade(path)],
            lambda names: (
                f'The worktree "{name}" did not merge all of {names}: git ignores that, and it is too large to bring '
                "from its node."
            ),
        )
        self._say(
            edited,
            lambda names: f'The worktree "{name}" changed {names}, which is installed and not merged. {advice}',
        )
        self._say(
            await copy.changed_in_setup(),
            lambda names: (
                f'The worktree "{name}" wrote {names}, among what its setup made. That is not merged, and its checks '
                "may have relied on it."
            ),
        )
        self._say(
            copy.added_packages(),
            lambda names: (
                f'The worktree "{name}" installed {names} for itself. If its work needs that, install it here too.'
            ),
        )

    def _say(self, names: list[str], wording: Callable[[str], str]) -> None:
        """A fleet would say the same of the same files for every worktree."""
        if not self._said.issuperset(names):
            self._said.update(names)
            self._journal.append(Notice(wording(listing(names))))
