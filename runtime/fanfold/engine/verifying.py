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
from fanfold.contract.usage import Spend
from fanfold.contract.values import plural
from fanfold.engine.budget import Budget
from fanfold.engine.job import Job
from fanfold.engine.places import Places
from fanfold.engine.protection import forms, keep_copies, offences, stranded, within
from fanfold.replay.record import Trace
from fanfold.workspace import files, listing, search
from fanfold.workspace.place import Place, TrackedPlace

_MOST_WATCHED = 20_000


class Verifying:
    def __init__(self, job: Job, places: Places, budget: Budget) -> None:
        self._job = job
        self._places = places
        self._budget = budget
        self._workers: dict[int, tuple[Ref | None, float]] = {}
        self._latest_asks: dict[str, Call] = {}
        """By loop: its worker's latest ask, whose arguments say what is watched."""
        self._offences: dict[int, set[str]] = {}
        self._rescued: set[str] = set()
        self._too_wide: set[str] = set()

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

    async def rescue(self, name: str, place: Place) -> None:
        """Before any live call: puts back the protected files that a killed run's worker changed."""
        if self._job.mode == "run" and name not in self._rescued and isinstance(place, TrackedPlace):
            await self._put_back(None, place, stranded(self._job.history, name))
            self._rescued.add(name)

    @asynccontextmanager
    async def guarding(self, ask: Call, place: Place) -> AsyncIterator[None]:
        """Surrounds an ask. The files that its globs name are followed even if git ignores them.

        However it ends, protected files are put back, so that a stop cannot leave them for a later run to pass on.
        """
        self._workers[ask.n] = ask.continues, time.time()
        await self._note_judged(ask, place)
        protect = ask.args.get("protect", [])
        globs = [*ask.args.get("watch", ()), *protect]
        if not globs or not isinstance(place, TrackedPlace):
            yield
            return
        place.versions(before := await self._named(place, globs))
        self._warn_of_idle(protect, before)
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                new = await self._named(place, globs) - before
                # Earlier calls may have written a path that was since removed, and that this ask has made again.
                claimed = {path for n, trace in self._places.wrote.items() if n >= ask.n for path in trace.wrote}
                await place.adopt(ask.n, new - claimed)
                with suppress(CallFailed):  # `account` tries again, and reports it.
                    await self._put_back_own(ask, place)

    def _warn_of_idle(self, protect: list[str], named: set[str]) -> None:
        for glob in protect:
            if glob not in self._too_wide and not any(within([glob], path) for path in named):
                advice = "A glob starts at the top of the workspace: write `**/` before a name to match it anywhere."
                message = f"`protect` has {glob!r}, which no file matches. {advice}"
                self._job.journal.append("notice", {"message": message})

    async def _note_judged(self, critic: Call, place: Place) -> None:
        for path in critic.args.get("judged", ()):
            with suppress(CallFailed, ValueError):
                real = files.resolve(place.root, path)[1]
                self._job.journal.append("saw", {"paths": [real]}, critic.n)
                hidden = await self._named(place, [real]) if await listing.names_ignored(place.root, real) else ()
                place.versions([real, *hidden])

    async def _put_back_own(self, ask: Call, place: TrackedPlace) -> None:
        if found := offences(ask.args.get("protect", ()), self._work(Ref(self._job.id, ask.n))[0].wrote):
            self._offences[ask.n] = set(found)
            self._job.journal.append("saw", {"putBack": sorted(found)}, ask.n)
            await self._put_back(ask, place, found)

    async def _put_back(self, call: Call | None, place: TrackedPlace, changes: Changes) -> None:
        """What has changed again since is no longer the worker's doing, and stays."""
        due = {path: old for path, (old, new) in changes.items() if place.store.peek(place.root, path) == new}
        # An edit that the user made while the worker's shell ran is blamed on the worker, and must not be lost.
        folder = place.store.folder / "put-back" / self._job.id / str(call.n if call else 0)
        if kept := keep_copies(place.root, filter(_is_offence, due), folder):
            message = f"Put back {plural(kept, 'protected file')}. The changed contents are kept in {folder}."
            self._job.journal.append("notice", {"message": message})
        await self.restore(call, place, due)

    async def _named(self, place: Place, globs: list[str]) -> set[str]:
        found: set[str] = set()
        limits = replace(self._job.settings.limits, glob_paths=_MOST_WATCHED)
        for glob in globs:
            for pattern in forms(glob):
                try:
                    found.update(await search.glob(place.root, pattern, limits))
                except CallFailed as error:  # Scans still follow all that git does not ignore.
                    if error.code == "WorldReadCapExceeded":
                        self._too_wide.add(glob)
        return found

    async def account(self, call: Call, place: Place) -> dict[str, Any]:
        """What an ask cost and changed. Protected files that it has left changed are put back."""
        trace, spend = self._work(call.after)
        changed = {path: change for path, change in trace.wrote.items() if change[0] != change[1]}
        protect = call.args.get("protect", ())
        left = offences(protect, changed)
        if isinstance(place, TrackedPlace):
            await self._put_back(call, place, left)
        blamed = sorted(path for path in left.keys() | trace.put_back if within(protect, path) and _is_offence(path))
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

    def _work(self, ask: Ref | None) -> tuple[Trace, Spend]:
        """What an ask wrote and cost, wherever it ran."""
        job = self._job
        if ask is None or ask.run != job.id:
            return job.history.work(ask)
        trace, spend = job.history.work(self._ask(ask.n)[0])
        trace = trace.then(self._places.wrote.get(ask.n) or Trace())
        trace.put_back |= self._offences.get(ask.n, set())
        if (recorded := job.record.calls.get(ask.n)) and recorded.trace:
            trace.put_back |= recorded.trace.put_back
        return trace, spend + self._budget.spent_by(ask.n)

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

    async def restore(self, call: Call | None, place: Place, versions: Mapping[str, Version]) -> None:
        if isinstance(place, TrackedPlace) and (due := {p: v for p, v in versions.items() if is_file(p)}):
            try:
                with anyio.CancelScope(shield=True):
                    async with place.writing(call.n if call else None, due, changed_only=True):
                        await place.store.restore(place.root, due)
            except FanfoldError as error:
                raise CallFailed("GitFailed", f"Files could not be put back. {error.message}") from error


def _is_offence(path: str) -> bool:
    """Merely running protected tests writes bytecode, so that is put back without failing the attempt."""
    return "__pycache__" not in path.split("/")


def _watched(call: Call, changes: Changes) -> Changes:
    watch, protect = call.args.get("watch"), call.args.get("protect", ())
    return {
        path: change
        for path, change in changes.items()
        if path == ANY_FILE or (is_file(path) and not within(protect, path) and (not watch or within(watch, path)))
    }
