"""A rewind within its run: takes the chain's work out of the files, and puts back each piece that is reused."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import anyio

from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.changes import Changes, Version
from fanfold.contract.entries import Notice, Saw, Wrote
from fanfold.contract.errors import FanfoldError, Halt
from fanfold.contract.values import listing
from fanfold.engine.places import Places
from fanfold.engine.worktrees import Worktrees
from fanfold.journal import Journal
from fanfold.replay.past import PastRun
from fanfold.workspace import leftovers
from fanfold.workspace.snapshots.patching import Clash
from fanfold.workspace.tracked_place import TrackedPlace


class Rewinder:
    def __init__(
        self, journal: Journal, past: PastRun, places: Places, worktrees: Worktrees, kept: Path, *, pretends: bool
    ) -> None:
        """One that `pretends`, for a plan or a dry run, changes no file."""
        self._journal = journal
        self._past = past
        self._places = places
        self._worktrees = worktrees
        self._kept = kept
        self._pretended: dict[str, Version] | None = {} if pretends else None

    async def take_out(self) -> None:
        """What it is to do was stored with the run, so after a kill a resume finishes it. Raises Halt."""
        if not (rewinding := self._past.rewinding):
            return
        place = self._places.tracked(WORKSPACE)
        if self._pretended is None:
            place.clear_litter(rewinding.changes)
        elif rewinding.changes:
            message = f"The rewind would first take the chain's work out of {listing(sorted(rewinding.changes))}."
            self._journal.append(Notice(message))
        if not self._past.unfinished_rewind:
            return
        try:
            due = self._applied(place, [rewinding.changes])
        except Clash as clash:
            message = f"{clash} has changed since the rewind began. To start it again: fanfold amend {self._past.id}"
            raise Halt("interrupted", message) from None
        now = place.versions(due)
        # What an earlier owner took out before it was killed is this run's doing too.
        changes = {p: (rewinding.changes[p][0] if now[p] == due[p] else now[p], due[p]) for p in due}
        self._journal.commit()
        with anyio.CancelScope(shield=True):
            if self._pretended is None:
                due = {path: version for path, version in due.items() if version != now[path]}
                place.copy_out(due, self._kept / "rewound")
                await place.replace_unrecorded(due, rewinding.permissions)
            else:
                self._pretended |= due
            place.note(Wrote([], changes, tool=True, rewind=True))
            self._journal.commit()

    async def put_back(self, call: Call[Any], writes: Iterable[Changes]) -> str | None:
        """All of a call's writes, or none. If none, returns why."""
        done = self._places.wrote[call.n].wrote  # Before a kill.
        writes = [{path: change for path, change in changes.items() if path not in done} for changes in writes]
        if not (any(writes) and call.place in self._places):
            return None
        try:
            async with self._worktrees.using(call):
                place = self._places.tracked(call.place)
                await self._write(call, place, self._applied(place, writes))
        except Clash as clash:
            return f"its change to {clash} no longer fits the file"
        except FanfoldError as error:
            return f"its work could not be put back: {error.message}"
        return None

    async def _write(self, call: Call[Any], place: TrackedPlace, due: Mapping[str, Version]) -> None:
        if self._pretended is not None:
            place.note(Wrote([call.n], {path: (self._now(place, path), due[path]) for path in due}, tool=True))
            self._pretended |= due
            return
        due = {path: version for path, version in due.items() if version != self._now(place, path)}
        permissions = self._past.rewinding.permissions if self._past.rewinding else {}
        place.observe(due)
        self._journal.store(Saw(sorted(due)), call.n)  # For the blame, if the run is killed now.
        with anyio.CancelScope(shield=True):
            async with place.writing(call.n, due, changed_only=True):
                await place.restore_all_or_none(due, permissions)
            await place.keep_as_work(due)

    def _applied(self, place: TrackedPlace, writes: Iterable[Changes]) -> dict[str, Version]:
        """Raises Clash."""
        due: dict[str, Version] = {}
        for changes in writes:
            for path, change in changes.items():
                try:
                    due[path] = place.store.patching.apply(change, due[path] if path in due else self._now(place, path))
                except Clash:
                    raise Clash(path) from None
        return due

    def _now(self, place: TrackedPlace, path: str) -> Version:
        return self._pretended[path] if self._pretended and path in self._pretended else place.versions([path])[path]

    async def tell_what_differs(self, *, has_left_a_process: bool) -> None:
        """When the script has returned: how the files may still differ from a new run's."""
        if not self._past.rewinding or self._pretended is not None:
            return
        written = {path for trace in self._places.wrote.values() for path in trace.wrote}
        if left := sorted(self._past.rewinding.changes.keys() - written):
            message = (
                f"The rewind took earlier work out of {listing(left)}, and this run wrote nothing there. The files "
                f"as they were are kept in {self._kept / 'rewound'}."
            )
            self._journal.append(Notice(message))
        if has_left_a_process:
            place, began = self._places.tracked(WORKSPACE), (self._past.header.epoch / 1000, self._past.started)
            entries = [entry for entry in (await place.ignored_now())[0] if not leftovers.is_remade(entry)]
            by_chain, by_run = [await place.ignored_since(entries, int(time * 1e9), ()) for time in began]
            if stale := sorted(by_chain.keys() - by_run.keys()):
                message = (
                    f"A rewind leaves what git ignores, so {listing(stale)} may still hold what a replaced call built. "
                    "If a check uses that without building it, remove it and amend."
                )
                self._journal.append(Notice(message))
