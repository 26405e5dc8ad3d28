"""Adds a pack's chain to the present workspace. A run that is here already only ever gains events."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.entries import Answer, Arrived, Document, Entry, Home, Prelude, Stop
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.limits import Limits, size
from fanfold.contract.settings import Settings
from fanfold.contract.values import listing
from fanfold.host import chains, rewinds, sweeping
from fanfold.host.archive import Archive
from fanfold.host.packs import kept_folders, packing, vetting
from fanfold.host.packs.binding import Binding
from fanfold.host.packs.container import PackReader
from fanfold.host.packs.manifest import KeptFolder
from fanfold.host.packs.vetting import Vetted
from fanfold.host.reader import Reader, read_past
from fanfold.journal import Journal, StoredRun
from fanfold.workspace import copies
from fanfold.workspace.copying.folders import Folders
from fanfold.workspace.copying.original import Original
from fanfold.workspace.snapshots import Store

EDITED = "WorktreeEdited"
_FROM_OTHERS = (Answer, Stop, Arrived, Prelude)
"""Events that are no step of the run itself, so that two copies can differ in them and still be one history."""


@dataclass
class _Change:
    """What is to be done for one run."""

    run: Vetted
    stored: StoredRun
    is_new: bool
    news: list[Entry]
    is_ahead_here: bool = False
    build: list[str] = field(default_factory=list)
    """Worktrees, as are the next two."""
    drop: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)

    @property
    def goes_on(self) -> bool:
        return not all(isinstance(entry.fact, _FROM_OTHERS) for entry in self.news)

    @property
    def returns(self) -> bool:
        return self.stored.removed and not self.run.packed.removed

    def draft(self, worktree: str) -> Path:
        return (top := kept_folders.top_of(self.stored, worktree)).with_name(f".{top.name}.unpacked")


async def unpack(
    archive: Archive, file: str | os.PathLike[str], settings: Settings, *, overwrite: bool
) -> dict[str, Any]:
    """Gives the fields of a PackInfo. Raises Refused."""
    path, shelf = Path(os.path.abspath(os.path.expanduser(file))), archive.state.shelf(archive.workspace)
    with await run_sync(PackReader, path, settings.limits.pack_bytes) as pack:
        runs = await run_sync(vetting.vet, pack, Store(shelf.snapshots).objects)
        _require_own_ids(archive, pack)
        unpacking = _Unpacking(archive, pack, settings, overwrite)
        try:
            async with chains.locked(unpacking.place_of(runs[0])):
                with shelf.held():
                    added = await unpacking.add(runs)
        except BaseException as error:
            with anyio.CancelScope(shield=True), suppress(OSError):
                if not (first := unpacking.place_of(runs[0])).chain():
                    first.delete()
                await run_sync(sweeping.sweep, shelf)
            if isinstance(error, OSError):
                advice = "Free some disk space, or check the state folder's permissions, and unpack it again."
                raise FanfoldError("JournalFailed", f"{path} could not be unpacked: {error}. {advice}") from None
            raise
    named = archive.find(pack.manifest.run)
    with shelf.held():
        chain = await run_sync(chains.load, named)
        missing = await rewinds.lacking(chain, chain.history.runs[named.id], archive.workspace)
    notices = [*unpacking.notices, *packing.in_workspace(path.resolve(), archive.workspace)]
    left = chain.history.runs[named.id].left
    if left and left.stripped:
        notices.append(packing.left_behind(left.stripped))
    if absent := sorted(one for one in (left.ignored if left else ()) if not os.path.lexists(archive.workspace / one)):
        advice = "Install or copy those before an amend: an agent that relied on one would have to work again."
        notices.append(f"The run had {listing(absent)}, which git ignores and this workspace lacks. {advice}")
    info = packing.described(pack.manifest, path, pack.bytes, str(archive.workspace))
    return info | {"added": added, "missing": missing, "notices": notices}


def _require_own_ids(archive: Archive, pack: PackReader) -> None:
    ids = {run.id for run in pack.manifest.runs}
    for run in (run for shelf in archive.state.shelves(None) for run in shelf.runs()):
        if run.id in ids and run.path.parent.name != pack.manifest.chain:
            raise pack.damaged(f"it has the id of run {run.id}, which is of another chain")


class _Unpacking:
    """All that can be refused or can fail is done before any run changes."""

    def __init__(self, archive: Archive, pack: PackReader, settings: Settings, overwrite: bool) -> None:
        self._archive = archive
        self._pack = pack
        self._settings = settings
        self._overwrite = overwrite
        self._store = Store(archive.state.shelf(archive.workspace).snapshots)
        self.notices: list[str] = []

    def place_of(self, run: Vetted) -> StoredRun:
        name = f"{run.packed.started}-{run.packed.id}"
        return self._archive.state.copy_of(self._archive.workspace, self._pack.manifest.chain, name)

    async def add(self, runs: list[Vetted]) -> list[str]:
        """Returns the runs that were new or have changed."""
        here = {run.id: run for run in self.place_of(runs[0]).chain()}
        if going := next((run for run in here.values() if run.is_owned()), None):
            advice = f"Wait for it, or stop it first: fanfold stop {going.id}"
            raise Refused("RunBusy", f"Nothing was unpacked, because run {going.id} of its chain is running. {advice}")
        if not here:
            self.place_of(runs[0]).mark_unpacked()
        changes = [await run_sync(self._compare, run, here.get(run.packed.id)) for run in runs]
        self._archive.state.private("snapshots")
        await run_sync(self._keep_objects)
        for change in changes:
            await self._plan_worktrees(change, self._settings.limits)
        due = [one for one in changes if one.news or one.build or one.returns]
        others = [run for run in here.values() if not run.removed and run.id not in {one.packed.id for one in runs}]
        if ahead := [run.id for run in (*(one.stored for one in changes if one.is_ahead_here), *others)]:
            once = " Each copy has gone on by itself, so a `once` command may have run in both."
            message = f"This workspace has work of the chain that the pack lacks, and keeps it: {listing(ahead)}."
            self.notices.append(message + once * any(one.goes_on for one in changes))
        try:
            await self._prepare(due, binding := self._binding(changes, list(here.values())))
            with anyio.CancelScope(shield=True):
                await run_sync(self._commit, due, list(here.values()), binding)
        finally:
            for change in due:
                _clear_drafts(change)
        return [one.stored.id for one in due if not one.stored.removed]

    def _compare(self, run: Vetted, stored: StoredRun | None) -> _Change:
        if stored is None:
            return _Change(run, self.place_of(run), True, run.entries)
        with stored.open() as journal:
            ours = list(journal.read())
        steps = [[entry for entry in side if not isinstance(entry.fact, _FROM_OTHERS)] for side in (ours, run.entries)]
        if any(_mark(one) != _mark(other) for one, other in zip(*steps, strict=False)):
            message = (
                f"Nothing was unpacked, because run {stored.id} has gone on both here and where the pack was made. "
                "To keep both, unpack it in another checkout. To give up what was done here, remove the chain's runs "
                f"with `fanfold rm` first: {listing([one.id for one in stored.chain() if not one.removed])}."
            )
            raise Refused("Conflict", message)
        later = {entry.seq for entry in steps[1][len(steps[0]) :]}
        answered = {entry.fact.id for entry in ours if isinstance(entry.fact, Answer)}
        later |= {one.seq for one in run.entries if isinstance(one.fact, Answer) and one.fact.id not in answered}
        is_ahead = len(steps[0]) > len(steps[1])
        return _Change(run, stored, False, [one for one in run.entries if one.seq in later and not is_ahead], is_ahead)

    def _keep_objects(self) -> None:
        for _, kind, data in self._pack.objects():
            self._store.objects.put(kind, data)

    async def _plan_worktrees(self, change: _Change, limits: Limits) -> None:
        """What was done by hand in a folder here is never lost."""
        run, stored, theirs = change.run, change.stored, change.run.packed.worktrees
        if change.is_ahead_here or (stored.removed and not change.returns):
            return
        change.build = list(theirs)
        past = None if change.is_new else await run_sync(read_past, stored)
        for name, state in past.worktrees.items() if past else ():
            if not (past and (kept_folders.top_of(stored, name) / state.prefix).is_dir()):
                continue
            kept = theirs.get(name)
            ours = (await kept_folders.read(stored, state, past.files[name], self._archive.workspace, limits)).kept
            edits = await kept_folders.edits_by_hand(stored, state, past.files[name], ours.tree)
            in_pack = await self._store.lookup(kept.tree, edits) | kept.ignored if kept else {}
            marks, logged = run.past.files[name].timeline.marks, len(past.files[name].log)
            seen = {path: [one.after for one in marks.get(path, ()) if one.at >= logged] for path in edits}
            own = sorted(p for p, one in edits.items() if one not in seen[p] and (not kept or one != in_pack[p]))
            carried = kept.commits.by_name if kept and kept.commits else {}
            has_commits = bool(ours.commits and not carried.keys() >= set(ours.commits.refs.values()))
            if not change.goes_on:
                is_same = kept is None or (ours.tree == kept.tree and _refs(ours).items() >= _refs(kept).items())
                if is_same or own or has_commits:
                    change.build = [other for other in change.build if other != name]
                    differs = f'The worktree "{name}" of run {stored.id} has been changed here, and stays as it is.'
                    self.notices += [differs] * (not is_same)
                    continue
            elif own and not self._overwrite:
                message = (
                    f'The pack takes run {stored.id} further, and its worktree "{name}" has been edited here: '
                    f"{listing(own)}. Unpacking replaces that folder, and keeps the present one aside."
                )
                raise Refused(EDITED, message)
            (change.set_aside if own or has_commits else change.drop).append(name)

    def _binding(self, changes: list[_Change], here: list[StoredRun]) -> Binding:
        own = Home(str(self._archive.workspace), str(changes[0].stored.worktrees.parent))
        known = [home for run in here[-1:] for home in _homes_of(run)]
        return Binding([*dict.fromkeys([*self._pack.manifest.homes, *known]), own], self._settings)

    async def _prepare(self, due: list[_Change], binding: Binding) -> None:
        """Makes drafts of the new journals and folders."""
        folders = Folders(Original(self._archive.workspace, self._store.folder / "routes"), self._store)
        for change in due:
            _clear_drafts(change)
            if change.build:
                free = shutil.disk_usage(self._archive.state.private("worktrees")).free
                if free < change.run.folder_bytes:
                    raise OSError(f"its worktrees need {size(change.run.folder_bytes)}, and {size(free)} is free")
            for name in change.build:
                state, kept = change.run.past.worktrees[name], change.run.packed.worktrees[name]
                self.notices += await kept_folders.make(folders, change.draft(name), state, kept)
            if change.is_new:
                with Journal(change.stored.path.with_suffix(".draft"), create=True) as journal:
                    await run_sync(self._append, journal, change, binding)
                if change.stored.path.with_suffix(".draft-wal").exists():
                    raise OSError("there is no room for its journals")

    def _append(self, journal: Journal, change: _Change, binding: Binding) -> None:
        for entry in change.news:
            if isinstance(entry.fact, Document):
                journal.put(self._pack.artifact(entry.fact.blob))
            journal.append(binding.bound(entry.fact, change.stored), entry.call, at=entry.time)
        left = change.run.packed.left if change.goes_on else None
        journal.store(Arrived(binding.homes, left))

    def _commit(self, due: list[_Change], here: list[StoredRun], binding: Binding) -> None:
        """After a kill in the middle, unpacking again does the rest."""
        for run in here if due else ():  # Whatever has come, what was approved here did not cover it.
            with run.open() as journal:
                journal.upgrade()
                journal.store(Arrived(binding.homes))
        for change in due:
            stored, packed = change.stored, change.run.packed
            self._swap_folders(change)
            if change.goes_on:
                stored.set_last_active(packed.last_active)
            if change.is_new:
                (stored.hide if packed.removed else stored.unhide)()
                stored.path.with_suffix(".draft").rename(stored.path)
            elif change.news:
                with stored.open() as journal:
                    self._append(journal, change, binding)
            if change.returns:
                stored.unhide()
        self.notices += binding.notices

    def _swap_folders(self, change: _Change) -> None:
        stored = change.stored
        for name in change.set_aside:
            kept, top = self._archive.state.of(self._archive.workspace, "kept"), kept_folders.top_of(stored, name)
            aside = next(one for n in count(1) if not (one := kept / f"{stored.id}-{top.name}-{n}").exists())
            os.utime(top.rename(aside))
            self.notices.append(f'The folder that the worktree "{name}" had here is kept as {aside}.')
        for name in (*change.drop, *change.build):
            copies.delete(kept_folders.top_of(stored, name))
        for name in change.build:
            change.draft(name).rename(kept_folders.top_of(stored, name))


def _mark(entry: Entry) -> tuple[float, str, int | None]:
    """Tells an event from any other, whatever paths it has been given."""
    return entry.time, entry.fact.tag, entry.call


def _refs(kept: KeptFolder) -> dict[str, str]:
    return kept.commits.refs if kept.commits else {}


def _homes_of(run: StoredRun) -> list[Home]:
    with Reader(run) as reader:
        return reader.header().homes


def _clear_drafts(change: _Change) -> None:
    for file in change.stored.path.parent.glob(f"{change.stored.path.stem}.draft*"):
        file.unlink()
    for name in change.build:
        for folder in (change.draft(name), copies.draft_of(change.draft(name))):
            copies.delete(folder)
    with suppress(OSError):
        change.stored.worktrees.rmdir()
