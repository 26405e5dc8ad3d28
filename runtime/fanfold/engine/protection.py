"""Which of a worker's changes offend against a loop's `protect`, and putting files back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

from fanfold.contract.changes import Changes, Version, is_file
from fanfold.contract.entries import Notice, Saw
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.globs import within
from fanfold.contract.values import listing, plural
from fanfold.journal import Journal
from fanfold.workspace.tracked_place import TrackedPlace


def offences(protect: Sequence[str], wrote: Changes) -> Changes:
    return {
        path: change
        for path, change in wrote.items()
        if change[0] != change[1] and is_file(path) and within(protect, path)
    }


def fails_attempt(path: str) -> bool:
    """Merely running protected tests writes bytecode, so that is put back without failing the attempt."""
    return "__pycache__" not in path.split("/")


class Protection:
    def __init__(self, journal: Journal, run_id: str) -> None:
        self._journal = journal
        self._run_id = run_id
        self._copies = 1
        self._told_of_strays = False

    async def put_back(self, call: int | None, place: TrackedPlace, changes: Changes) -> None:
        """Of protected files. What has changed again since is no longer the worker's doing, and stays."""
        due, kept, folder = self._keep(place, changes)
        if kept:
            message = f"Put back {plural(kept, 'protected file')}. The changed contents are kept in {folder}."
            self._journal.append(Notice(message))
        await self.restore(call, place, due)

    async def put_back_strays(self, call: int, place: TrackedPlace, changes: Changes) -> None:
        """Of files outside `only`. Most workers leave some, so a run says it once."""
        due, kept, folder = self._keep(place, changes)
        if kept and not self._told_of_strays:
            self._told_of_strays = True
            message = f"`only` put back {listing(sorted(due), 5)}. All that it puts back is kept under {folder.parent}."
            self._journal.append(Notice(message))
        await self.restore(call, place, due)

    def _keep(self, place: TrackedPlace, changes: Changes) -> tuple[dict[str, Version], int, Path]:
        """An edit that the user made while the worker's shell ran is blamed on the worker, and must not be lost."""
        due = {path: old for path, (old, new) in changes.items() if place.peek(path) == new}
        while (folder := place.store.folder / "put-back" / self._run_id / str(self._copies)).exists():
            self._copies += 1
        return due, place.copy_out(filter(fails_attempt, due), folder), folder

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
