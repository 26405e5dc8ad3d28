"""Which of a worker's changes offend against a loop's `protect`, and putting files back."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from fanfold.contract.changes import Changes, Version, is_file
from fanfold.contract.entries import Notice, Saw
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.globs import within
from fanfold.contract.values import listing, plural
from fanfold.journal import Journal
from fanfold.replay.past import PastRun, Trace
from fanfold.workspace.tracked_place import TrackedPlace


def offences(protect: Sequence[str], wrote: Changes) -> Changes:
    return {
        path: change
        for path, change in wrote.items()
        if change[0] != change[1] and is_file(path) and within(protect, path)
    }


def unsettled_offences(run: PastRun, place: str) -> Changes:
    """Those of the workers and checks that a run has not seen to their end."""
    found: Changes = {}
    for n, protect in unsettled_guards(run, place).items():
        found |= offences(protect, (run.calls[n].trace or Trace()).wrote)
    return found


def unsettled_guards(run: PastRun, place: str) -> dict[int, list[str]]:
    """By call: what each of those was to leave alone."""
    found = {}
    guarded: dict[str, list[str]] = {}
    for past in (past for past in run.calls.values() if past.call.place == place):
        ties, trace = past.call.ties, past.trace or Trace()
        if ties.works_on:
            guarded[ties.works_on["name"]] = [*ties.protect, *trace.guards]
        if not past.outcome and (attempt := ties.works_on or ties.checks or ties.custom):
            found[past.call.n] = guarded.get(attempt["name"], [])
    return found


def is_bytecode(path: str) -> bool:
    return "__pycache__" in path.split("/")


class Protection:
    def __init__(self, journal: Journal, kept: Path) -> None:
        """Copies of what it puts back go in the folder `kept`."""
        self._journal = journal
        self._kept = kept
        self._copies = 1
        self._told: set[str] = set()

    async def put_back(self, call: int | None, place: TrackedPlace, changes: Changes) -> None:
        """Of protected files. What has changed again since is no longer the worker's doing, and stays."""
        due, kept, folder = self._keep(place, changes)
        await self.restore(call, place, due)
        if kept:
            message = f"Put back {plural(kept, 'protected file')}. The changed contents are kept in {folder}."
            self._journal.append(Notice(message))

    async def put_back_strays(self, call: int, place: TrackedPlace, changes: Changes) -> None:
        """Of files outside `only`."""
        due, kept, _ = self._keep(place, changes)
        await self.restore(call, place, due)
        self._say_once("`only`", due if kept else ())

    async def put_back_ignored(self, who: str, place: TrackedPlace, changes: Changes) -> None:
        """Of files that git ignores. They stay out of the journal, where they would outdate other work.

        One that it has already is recorded, or a later scan would take this for an edit by someone else.
        """
        due, kept, _ = self._keep(place, changes)
        with suppress(FanfoldError):
            async with place.writing(None, filter(place.is_watched, due), changed_only=True):
                await place.restore(due)
        self._say_once(who, due if kept else ())

    def _say_once(self, who: str, paths: Collection[str]) -> None:
        """Most workers leave some such files."""
        if paths and who not in self._told:
            self._told.add(who)
            message = f"{who} put back {listing(sorted(paths), 5)}. All that it puts back is kept under {self._kept}."
            self._journal.append(Notice(message))

    def _keep(self, place: TrackedPlace, changes: Changes) -> tuple[dict[str, Version], int, Path]:
        """An edit that the user made while the worker's shell ran is blamed on the worker, and must not be lost."""
        due = {path: old for path, (old, new) in changes.items() if place.peek(path) == new}
        # A file or a symlink may stand where a folder was.
        folders = {str(folder) for path, old in due.items() if old for folder in Path(path).parents[:-1]}
        due |= {folder: None for folder in folders - due.keys() if place.peek(folder)}
        while (folder := self._kept / str(self._copies)).exists():
            self._copies += 1
        return due, place.copy_out((path for path in due if not is_bytecode(path)), folder), folder

    async def restore(self, call: int | None, place: TrackedPlace, versions: Mapping[str, Version]) -> None:
        if due := {path: version for path, version in versions.items() if is_file(path)}:
            if call and (changing := sorted(path for path in due if place.peek(path) != due[path])):
                place.observe(changing)
                self._journal.store(Saw(changing), call)  # For the blame, if the run is killed now.
            try:
                with anyio.CancelScope(shield=True):
                    async with place.writing(call, due, changed_only=True):
                        await place.restore(due)
            except FanfoldError as error:
                raise CallFailed("GitFailed", f"Files could not be put back. {error.message}") from error
