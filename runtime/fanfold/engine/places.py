"""The folders that a run works in, and how they differ from what a journal says of them."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import ANY_FILE, GIT_STATE, Changes, Version, is_file
from fanfold.contract.entries import EntryType
from fanfold.contract.errors import FanfoldError
from fanfold.engine.job import Job
from fanfold.replay.record import Files
from fanfold.workspace.place import Place, TrackedPlace
from fanfold.workspace.snapshots import Scanner, Store

_HEARTBEAT_SLACK = 1.0


class Places:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._open: dict[str, Place] = {}
        self.wrote: defaultdict[int, set[str]] = defaultdict(set)
        """The paths that each of this run's calls has written."""
        for n, recorded in job.record.calls.items():
            if recorded.trace and recorded.trace.wrote:
                self.wrote[n] = set(recorded.trace.wrote)

    def __getitem__(self, name: str) -> Place:
        return self._open[name]

    def __contains__(self, name: str) -> bool:
        return name in self._open

    async def open(self, name: str, root: Path) -> Place:
        """Takes the place's first snapshot, or on a resume accounts for what changed while nobody was looking."""
        job = self._job
        if job.snapshots is None:
            return self._open.setdefault(name, Place(root))
        store = Store(job.snapshots)
        scanner = Scanner(store, root, job.settings.limits, exclude=[job.home] if name == WORKSPACE else [])
        place = self._open[name] = TrackedPlace(root, store, scanner, partial(self._record, name))
        await place.start()
        if job.record.files[name].snapshot:
            await self._catch_up(name, place)
        else:
            self._record(name, "snapshot", {"tree": place.tree, "git": scanner.git_state() if place.tree else {}})
        return place

    async def close(self, name: str) -> None:
        if isinstance(place := self._open.pop(name, None), TrackedPlace):
            await place.scanner.aclose()

    async def aclose(self) -> None:
        for name in list(self._open):
            await self.close(name)

    def _record(self, name: str, type: EntryType, data: dict[str, Any]) -> None:
        self._job.journal.append(type, {**data, "place": name} if name else data)
        if type == "wrote":
            for n in data["calls"]:
                self.wrote[n].update(data["changes"])

    async def _catch_up(self, name: str, place: TrackedPlace) -> None:
        """What changed before the last owner died is blamed on the calls that it had in flight."""
        record, ownership = self._job.record, self._job.ownership
        states = await compare(place, record.files[name])
        changes: Changes = {path: (known[-1], now) for path, (known, now) in states.items() if known[-1] != now}
        changes.pop(ANY_FILE, None)
        suspects = [
            n
            for n, recorded in record.calls.items()
            if recorded.outcome is None
            and recorded.call.place == name
            and (recorded.began or recorded.call.kind == "write")
        ]
        theirs = {}
        if suspects and ownership and record.ended is None:
            died = ownership.last_beat + _HEARTBEAT_SLACK
            theirs = {path: change for path, change in changes.items() if _changed_at(place.root / path) <= died}
        if theirs:
            self._record(name, "wrote", {"calls": suspects, "changes": theirs})
            for path, change in theirs.items():
                record.files[name].own.setdefault(path, change)
        if others := {path: now for path, (_, now) in changes.items() if path not in theirs}:
            self._record(name, "seen", {"versions": others})


async def compare(place: TrackedPlace, files: Files) -> dict[str, tuple[list[Version], Version]]:
    """For each path that may differ from a record: the versions on record, oldest first, and the version now."""
    moved: Changes = {ANY_FILE: (None, "unknown")}
    present: dict[str, Version] = {}
    if place.tree and files.snapshot and files.snapshot["tree"]:
        with suppress(FanfoldError):  # With its snapshot lost, the record says nothing of most paths.
            moved = await place.store.diff(files.snapshot["tree"], place.tree)
            present = place.scanner.git_state()
            moved |= {path: (files.snapshot["git"].get(path), present.get(path)) for path in GIT_STATE}
    present |= place.versions([path for path in files.own.keys() | files.seen.keys() if is_file(path)])
    states = {}
    for path in moved.keys() | present.keys():
        left = [files.own[path][1]] if path in files.own and path != ANY_FILE else list(moved.get(path, ())[:1])
        if known := left + files.seen.get(path, []):
            states[path] = known, present[path] if path in present else moved[path][1]
    if ANY_FILE in files.own:
        states[ANY_FILE] = [None], "unknown"
    return states


def _changed_at(path: Path) -> float:
    """When a path last changed. For one that is gone, its nearest folder tells."""
    for candidate in (path, *path.parents):
        with suppress(OSError):
            return os.lstat(candidate).st_ctime
    return 0
