"""Lends an amend's live calls the temporary files of its reused work, and takes them back."""

from __future__ import annotations

from collections.abc import Mapping

import anyio

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import Version
from fanfold.contract.entries import Notice
from fanfold.contract.errors import FanfoldError
from fanfold.engine.places import Places
from fanfold.replay.past import PastRun
from fanfold.replay.temporary_files import TemporaryFiles
from fanfold.workspace.tracked_place import TrackedPlace


class Lending:
    """No call is blamed for these writes, so they outdate nothing. It replaces no file but one that it has lent."""

    def __init__(self, past: PastRun, places: Places, temporary: TemporaryFiles | None) -> None:
        """`temporary` is None where no file may change."""
        self._places = places
        self._due = temporary.due if temporary else {}
        blamed = {path for trace in places.wrote.values() for path in trace.wrote}
        self._lent = {path: now for path, (_, now) in past.files[WORKSPACE].own.items() if path not in blamed}
        self._settled: dict[str, Version] = {}

    async def lend(self) -> None:
        """Before live calls start."""
        if self._due != self._settled:
            self._settled = dict(self._due)
            await self._bring_to(self._settled)

    async def take_back(self, completed: bool) -> None:
        """A script that has completed without removing a file keeps it. A resume lends again what it needs."""
        await self._bring_to({path: None for path, version in self._due.items() if not (completed and version)})

    async def _bring_to(self, wanted: Mapping[str, Version]) -> None:
        if not isinstance(place := self._places[WORKSPACE], TrackedPlace):
            return
        changes = {path: new for path, new in wanted.items() if new != self._lent.get(path) == place.peek(path)}
        if changes:
            with anyio.CancelScope(shield=True):
                async with place.writing(None, changes, changed_only=True):
                    for path, version in changes.items():
                        try:
                            await place.restore({path: version})
                            self._lent[path] = version
                        except FanfoldError as error:
                            advice = "Live calls may find it other than as the script left it: amend with --redo."
                            place.note(Notice(f"{path} is a temporary file of reused work. {error.message} {advice}"))
