"""A loop's `protect`: which changes offend against it, and putting files back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import anyio

from fanfold.contract.changes import Changes, Version, is_file
from fanfold.contract.entries import Notice, Saw
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.globs import covers
from fanfold.contract.values import plural
from fanfold.journal import Journal
from fanfold.workspace.tracked_place import TrackedPlace


def forms(glob: str) -> tuple[str, str]:
    """A folder's name stands for all that is in it."""
    return glob, f"{glob.rstrip('/')}/**"


def within(globs: Sequence[str], path: str) -> bool:
    return any(covers(form, path) for glob in globs for form in forms(glob))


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

    async def put_back(self, call: int | None, place: TrackedPlace, changes: Changes) -> None:
        """What has changed again since is no longer the worker's doing, and stays."""
        due = {path: old for path, (old, new) in changes.items() if place.peek(path) == new}
        # An edit that the user made while the worker's shell ran is blamed on the worker, and must not be lost.
        folder = place.store.folder / "put-back" / self._run_id / str(call or 0)
        if kept := place.copy_out(filter(fails_attempt, due), folder):
            message = f"Put back {plural(kept, 'protected file')}. The changed contents are kept in {folder}."
            self._journal.append(Notice(message))
        await self.restore(call, place, due)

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
