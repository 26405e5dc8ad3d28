"""The files as one step saw them, and the same with the changes laid over."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import TypeVar

from anyio.to_thread import run_sync

from fanfold.contract.changes import Changes, Version, is_file
from fanfold.contract.entries import Checkout, Shift
from fanfold.evidence.steps import Step
from fanfold.replay.past import Files
from fanfold.workspace.rehearsing.rehearsals import View
from fanfold.workspace.snapshots import Store
from fanfold.workspace.tracked_place import TrackedPlace

_T = TypeVar("_T")


@dataclass
class Vantage:
    control: View
    changes: Changes
    """Where the two differ: each path as the step saw it, and as it would see it today."""

    @property
    def today(self) -> View:
        laid = {path: today for path, (_, today) in self.changes.items()}
        return self.control._replace(versions={**self.control.versions, **laid}, changed=laid.keys())


class Shifts:
    """Reads and stores the changes that calls have been rechecked over. Many calls share each."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read: dict[Shift, Changes] = {}
        self._kept: dict[frozenset[tuple[str, tuple[Version, Version]]], Shift] = {}

    async def read(self, shift: Shift | None) -> Changes:
        if shift and shift not in self._read:
            self._read[shift] = await self._store.diff(*shift)
        return self._read[shift] if shift else {}

    async def keep(self, changes: Changes) -> Shift | None:
        if changes and (key := frozenset(changes.items())) not in self._kept:
            self._kept[key] = await self._store.keep(changes)
        return self._kept[key] if changes else None


@dataclass
class Vantages:
    """Those of one call's steps."""

    place: TrackedPlace
    files: Mapping[str, Files]
    """By run: the record of the call's place."""
    shifts: Shifts
    changes: Changes
    outright: Mapping[str, Version]
    """Paths that are to be just so, whatever the step saw."""

    def is_ignored(self, path: str) -> bool:
        return not self.place.scanner.has(path) and self.place.has(path)

    async def of(self, step: Step, *, after: bool = False, only: Set[str] | None = None) -> Vantage:
        """As the step began, or `after` it. With `only`, of those paths and no others."""
        files, at, store = self.files[step.ran.run], step.span[after], self.place.store
        assert files.snapshot and files.snapshot.tree
        tree, earlier = files.snapshot.tree, [_part(await self.shifts.read(shift), only) for shift in step.shifts]
        changes, outright = _part(self.changes, only), _part(self.outright, only)
        if not step.is_search:  # A file that git has begun to ignore has left the snapshots, and not the disk.
            changes = {path: change for path, change in changes.items() if change[1] or not self.is_ignored(path)}
        seen = files.timeline.state(at, lambda path: not self.place.scanner.has(path), only=only)
        versions = {path: version for path, version in seen.items() if is_file(path)}
        wanted = {path for paths in (*earlier, changes, outright, only or ()) for path in paths}
        recorded = await store.lookup(tree, wanted - versions.keys())

        def lay_over() -> Changes:
            for path, version in recorded.items():
                # Only a later run may have looked at an ignored file.
                is_hidden = version is None and path in changes and not self.place.scanner.has(path)
                versions[path] = changes[path][0] if is_hidden else version
            for shift in earlier:
                versions.update({path: store.patching.lay_over(shift[path], versions[path]) for path in shift})
            today = {path: store.patching.lay_over(change, versions[path]) for path, change in changes.items()}
            return {
                path: (versions[path], now) for path, now in (today | {**outright}).items() if now != versions[path]
            }

        return Vantage(View(tree, versions, checkout_at(files, step.span[0])), await run_sync(lay_over))


def _part(by_path: Mapping[str, _T], only: Set[str] | None) -> Mapping[str, _T]:
    return by_path if only is None else {path: by_path[path] for path in only if path in by_path}


def checkout_at(files: Files, at: int) -> Checkout | None:
    return next((checkout for since, checkout in reversed(files.checkouts) if since <= at), None)
