"""The folders that a run works in, and what its calls have written there."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.entries import Checkout, Notice, Seen, Snapshot, WorktreeState, Wrote
from fanfold.contract.limits import Limits
from fanfold.engine.recovery import Recovery
from fanfold.journal import Journal
from fanfold.replay.past import PastRun, Trace
from fanfold.workspace.place import Place
from fanfold.workspace.snapshots import Scanner, Store
from fanfold.workspace.tracked_place import TrackedPlace


class Places:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        recovery: Recovery,
        workspace: Path,
        home: Path,
        snapshots: Path | None,
        limits: Limits,
    ) -> None:
        """With no folder for `snapshots`, changes are not followed."""
        self._journal = journal
        self._past = past
        self._recovery = recovery
        self._workspace = workspace
        self._home = home
        self._snapshots = snapshots
        self._limits = limits
        self._unopened = Place(workspace)
        self._open: dict[str, Place] = {}
        self.wrote: defaultdict[int, Trace] = defaultdict(Trace)
        """What each of this run's calls has written."""
        for n, call in past.calls.items():
            if call.trace and call.trace.wrote:
                self.wrote[n].add_changes(call.trace.wrote)

    def __getitem__(self, name: str) -> Place:
        """The workspace is there for a call that uses no files even before it has been opened."""
        return self._open.get(name, self._unopened) if name == WORKSPACE else self._open[name]

    def tracked(self, name: str) -> TrackedPlace:
        place = self[name]
        assert isinstance(place, TrackedPlace), "a run that has worktrees or a history has snapshots"
        return place

    def __contains__(self, name: str) -> bool:
        return name in self._open

    async def open_workspace(self) -> Place:
        place = self._unopened
        if objection := await place.objection():
            message = (
                "git refuses this repository, so it counts as a plain folder: a tracked file that matches an ignore "
                f"rule is left out of searches, worktrees, `diff` and `undo`. git says: {objection}"
            )
            self._journal.append(Notice(message))
        if self._snapshots is None:
            return self._open.setdefault(WORKSPACE, place)
        store = Store(self._snapshots)
        scanner = Scanner(store, self._workspace, self._limits, exclude=[self._home])
        tracked = self._open[WORKSPACE] = TrackedPlace(self._workspace, (), store, scanner, self.noting(WORKSPACE))
        await tracked.start()
        await self.open(WORKSPACE, tracked)
        return tracked

    async def open(self, name: str, place: TrackedPlace) -> None:
        """Journals the first snapshot of a place that has been started, or on a resume what has changed in it."""
        self._open[name], place.logged = place, self._past.files[name].log.__len__
        if self._past.files[name].snapshot:
            await self._recovery.catch_up(name, place)
        else:
            snapshot = Snapshot(place.tree, place.scanner.git_state() if place.tree else {}, name)
            self._journal.append(snapshot)
            self._past.files[name].snapshot = snapshot

    def noting(self, name: str) -> Callable[[Notice | Seen | Wrote | Checkout | WorktreeState], None]:
        return partial(self._note, name)

    async def aclose(self) -> None:
        for name in list(self._open):
            if isinstance(place := self._open.pop(name), TrackedPlace):
                await place.scanner.aclose()

    def _note(self, name: str, fact: Notice | Seen | Wrote | Checkout | WorktreeState) -> None:
        if isinstance(fact, Wrote):
            if name == WORKSPACE and not fact.tool:
                # Its author edits the script while commands run. They are not to blame, and `undo` must leave it.
                script = self._past.header.script_file
                fact.changes = {path: change for path, change in fact.changes.items() if path != script}
            if not (fact.changes or fact.rewind):
                return
            for n in fact.calls:
                self.wrote[n].add_changes(fact.changes)
        if isinstance(fact, Seen | Wrote):
            fact.place = name
            self._past.files[name].log.append((time.time(), fact))
        elif isinstance(fact, Checkout):
            fact.place = name
        self._journal.append(fact)
