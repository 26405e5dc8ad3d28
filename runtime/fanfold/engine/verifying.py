"""The host's part of `verify.loop`: what a worker's ask changed, cost and took, and putting files back.

These go by what the ask itself wrote, not by comparing snapshots, so loops can share a workspace and a user's own
edit between two runs is never taken for the worker's.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

import anyio

from fanfold.contract.calls import Call, Ref
from fanfold.contract.changes import ANY_FILE, Changes, Version, is_file
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.globs import covers
from fanfold.contract.usage import Spend
from fanfold.engine.budget import Budget
from fanfold.engine.job import Job
from fanfold.engine.places import Places
from fanfold.replay.record import Trace
from fanfold.workspace import search
from fanfold.workspace.place import Place, TrackedPlace

_MOST_WATCHED = 20_000


class Verifying:
    def __init__(self, job: Job, places: Places, budget: Budget) -> None:
        self._job = job
        self._places = places
        self._budget = budget
        self._workers: dict[int, tuple[Ref | None, float]] = {}

    @asynccontextmanager
    async def guarding(self, ask: Call, place: Place) -> AsyncIterator[None]:
        """Surrounds an ask, so that the files that its globs name are followed even if git ignores them."""
        self._workers[ask.n] = ask.continues, time.time()
        globs = [*ask.args.get("watch", ()), *ask.args.get("protect", ())]
        if not globs or not isinstance(place, TrackedPlace):
            yield
            return
        place.versions(before := await self._named(place, globs))
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await place.adopt(ask.n, await self._named(place, globs) - before)

    async def _named(self, place: Place, globs: list[str]) -> set[str]:
        found: set[str] = set()
        limits = replace(self._job.settings.limits, glob_paths=_MOST_WATCHED)
        for pattern in (form for glob in globs for form in _forms(glob)):
            with suppress(CallFailed):  # Scans still follow all that git does not ignore.
                found.update(await search.glob(place.root, pattern, limits))
        return found

    async def account(self, call: Call, place: Place) -> dict[str, Any]:
        wrote, spend = self._work(call)
        changed = {path: change for path, change in wrote.items() if change[0] != change[1]}
        protected = sorted(path for path in changed if is_file(path) and _within(call.args.get("protect", ()), path))
        if protected and isinstance(place, TrackedPlace):
            live = call.after is not None and call.after.run == self._job.id
            # What has changed again since an earlier run's ask is no longer that ask's doing.
            due = [path for path in protected if live or place.store.peek(place.root, path) == changed[path][1]]
            await self.restore(call, place, {path: changed[path][0] for path in due})
        watch = call.args.get("watch")
        watched = {
            path: change
            for path, change in changed.items()
            if path not in protected
            and (path == ANY_FILE or (is_file(path) and (watch is None or _within(watch, path))))
        }
        return {"costUsd": spend.dollars, "putBack": protected, "changes": watched}

    def _work(self, call: Call) -> tuple[Changes, Spend]:
        """What the ask before this call wrote and cost, wherever it ran."""
        job, ref = self._job, call.after
        if ref is None or ref.run != job.id:
            trace, spend = job.history.work(ref)
            return trace.wrote, spend
        trace, spend = job.history.work(self._ask(ref.n)[0])
        return trace.then(self._places.wrote.get(ref.n) or Trace()).wrote, spend + self._budget.spent_by(ref.n)

    def _ask(self, n: int) -> tuple[Ref | None, float]:
        """What an ask of this run took up, and when it was made."""
        if recorded := self._job.record.calls.get(n):
            return recorded.call.continues, recorded.time
        return self._workers[n]

    def clock(self, call: Call) -> float:
        """Milliseconds that the run has been running since the ask before this call was made."""
        if call.after is None or call.after.run != self._job.id:
            return 0
        return round(self._job.running_since(self._ask(call.after.n)[1]) * 1000)

    async def restore(self, call: Call, place: Place, versions: Mapping[str, Version]) -> None:
        if isinstance(place, TrackedPlace) and (files := {p: v for p, v in versions.items() if is_file(p)}):
            try:
                with anyio.CancelScope(shield=True):
                    async with place.writing(call.n, files, changed_only=True):
                        await place.store.restore(place.root, files)
            except FanfoldError as error:
                raise CallFailed("GitFailed", f"Files could not be put back. {error.message}") from error


def _forms(glob: str) -> tuple[str, str]:
    """A folder's name stands for all that is in it."""
    return glob, f"{glob.rstrip('/')}/**"


def _within(globs: list[str], path: str) -> bool:
    return any(covers(form, path) for glob in globs for form in _forms(glob))
