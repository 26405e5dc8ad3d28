"""The folders that a run works in, and how they differ from what a journal says of them."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import ANY_FILE, GIT_STATE, Changes, Version, is_file
from fanfold.contract.entries import EntryType
from fanfold.contract.errors import FanfoldError
from fanfold.engine.deaths import last_writes
from fanfold.engine.job import Job
from fanfold.replay.record import Files, Trace
from fanfold.workspace.place import Place, TrackedPlace
from fanfold.workspace.snapshots import Scanner, Store


class Places:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._open: dict[str, Place] = {}
        self.wrote: defaultdict[int, Trace] = defaultdict(Trace)
        """What each of this run's calls has written."""
        for n, recorded in job.record.calls.items():
            if recorded.trace and recorded.trace.wrote:
                self.wrote[n].add_changes(recorded.trace.wrote)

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
        script = self._job.record.header["scriptFile"]
        if type == "wrote" and name == WORKSPACE and not data.get("tool") and script in data["changes"]:
            # Its author edits the script while commands run. They are not to blame, and `undo` must leave it.
            data = {**data, "changes": {path: change for path, change in data["changes"].items() if path != script}}
            if not data["changes"]:
                return
        self._job.journal.append(type, {**data, "place": name} if name else data)
        if type == "wrote":
            for n in data["calls"]:
                self.wrote[n].add_changes(data["changes"])

    async def _catch_up(self, name: str, place: TrackedPlace) -> None:
        """What changed before the last owner died is blamed on the calls that it had in flight."""
        record, ownership = self._job.record, self._job.ownership
        changes, theirs = differences(await compare(place, record.files[name])), set[str]()
        for data in last_writes(self._job, record, name, place.root, changes, ownership.last_beat if ownership else 0):
            self._record(name, "wrote", data)
            theirs.update(data["changes"])
            for path, change in data["changes"].items():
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


def differences(states: dict[str, tuple[list[Version], Version]]) -> Changes:
    """What has changed since a record's last word on each path."""
    return {path: (known[-1], now) for path, (known, now) in states.items() if known[-1] != now and path != ANY_FILE}
