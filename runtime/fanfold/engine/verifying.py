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
_BYTECODE = "__pycache__"
"""Merely running protected tests writes here, so it is put back without failing the attempt."""


class Verifying:
    def __init__(self, job: Job, places: Places, budget: Budget) -> None:
        self._job = job
        self._places = places
        self._budget = budget
        self._workers: dict[int, tuple[Ref | None, float]] = {}
        self._latest_asks: dict[str, Call] = {}
        """By loop: its worker's latest ask, whose arguments say what is watched."""

    def hear(self, call: Call) -> None:
        """Takes every call, whether it is live, reused or replayed."""
        if call.kind == "ask" and "check" in call.args:
            self._latest_asks[call.args["check"]["name"]] = call

    def checked(self, command: Call, result: dict[str, Any]) -> dict[str, Any]:
        """Adds the watched files that a loop's check wrote to its result, so that they are reused with it."""
        ask = self._latest_asks.get(command.args.get("check", {}).get("name"))
        if ask and ask.place == command.place and (trace := self._places.wrote.get(command.n)):
            return {**result, "changes": _watched(ask, trace.wrote)}
        return result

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
                new = await self._named(place, globs) - before
                # Earlier calls may have written a path that was since removed, and that this ask has made again.
                claimed = {path for n, trace in self._places.wrote.items() if n >= ask.n for path in trace.wrote}
                await place.adopt(ask.n, new - claimed)

    async def _named(self, place: Place, globs: list[str]) -> set[str]:
        found: set[str] = set()
        limits = replace(self._job.settings.limits, glob_paths=_MOST_WATCHED)
        for pattern in (form for glob in globs for form in _forms(glob)):
            with suppress(CallFailed):  # Scans still follow all that git does not ignore.
                found.update(await search.glob(place.root, pattern, limits))
        return found

    async def account(self, call: Call, place: Place) -> dict[str, Any]:
        """What an ask cost and changed. Protected files that it changed are put back."""
        wrote, spend = self._work(call)
        changed = {path: change for path, change in wrote.items() if change[0] != change[1]}
        protected = sorted(path for path in changed if is_file(path) and _within(call.args.get("protect", ()), path))
        if protected and isinstance(place, TrackedPlace):
            live = call.after is not None and call.after.run == self._job.id
            # What has changed again since an earlier run's ask is no longer that ask's doing.
            due = [path for path in protected if live or place.store.peek(place.root, path) == changed[path][1]]
            await self.restore(call, place, {path: changed[path][0] for path in due})
        blamed = [path for path in protected if _BYTECODE not in path.split("/")]
        return {"costUsd": spend.dollars, "putBack": blamed, "changes": _watched(call, changed)}

    async def sequel(self, call: Call, place: Place) -> dict[str, Any]:
        """What later attempts, in earlier runs, wrote on top of a reused ask."""
        history, later = self._job.history, Trace()
        self._job.journal.append("saw", {"globs": [["**", False]]}, call.n)  # So a still later run asks again.
        if (ask := history.find(call.after)) and (check := ask.call.args.get("check")):
            made = (recorded for record in history.records.values() for recorded in record.calls.values())
            for other in sorted(made, key=lambda recorded: recorded.time):
                same_loop = other.call.kind == "ask" and other.call.args.get("check", {}).get("name") == check["name"]
                if same_loop and other.trace and other.time > ask.time:
                    later = later.then(other.trace)
        if isinstance(place, TrackedPlace) and (paths := list(filter(is_file, later.wrote))):
            # As new work, these make any call that saw them run live when the check is applied again.
            async with place.writing(call.n, paths):
                pass
        return {"overtaken": bool(later.wrote), "changes": _watched(call, later.wrote)}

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


def _watched(call: Call, changes: Changes) -> Changes:
    watch, protect = call.args.get("watch"), call.args.get("protect", ())
    return {
        path: change
        for path, change in changes.items()
        if path == ANY_FILE or (is_file(path) and not _within(protect, path) and (not watch or _within(watch, path)))
    }


def _forms(glob: str) -> tuple[str, str]:
    """A folder's name stands for all that is in it."""
    return glob, f"{glob.rstrip('/')}/**"


def _within(globs: list[str], path: str) -> bool:
    return any(covers(form, path) for glob in globs for form in _forms(glob))
