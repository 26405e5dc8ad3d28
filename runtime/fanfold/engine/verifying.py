"""The host's part of `verify.loop`: what a worker's ask changed, cost and took, and putting files back.

These go by what the ask itself wrote, not by comparing snapshots, so loops can share a workspace and a user's own
edit between two runs is never taken for the worker's.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import anyio

from fanfold.calls.port import Awaited, Handler, Serving
from fanfold.contract.calls import Call, Ref
from fanfold.contract.changes import ANY_FILE, Changes, is_file
from fanfold.contract.entries import Notice, Saw
from fanfold.contract.errors import CallFailed, ScriptFault
from fanfold.contract.kinds.of_verify import ACCOUNT, CLOCK, RESTORE, SEQUEL, FollowArgs, RestoreArgs
from fanfold.contract.kinds.traits import Role, Ties
from fanfold.contract.limits import Limits
from fanfold.contract.usage import Spend
from fanfold.engine.budget import Budget
from fanfold.engine.places import Places
from fanfold.engine.protection import Protection, fails_attempt, forms, offences, within
from fanfold.engine.recovery import Recovery
from fanfold.journal import Journal
from fanfold.replay.history import History
from fanfold.replay.past import PastRun, Trace
from fanfold.workspace.place import Place
from fanfold.workspace.tracked_place import TrackedPlace

_MOST_WATCHED = 20_000


class Verifying:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        history: History,
        places: Places,
        budget: Budget,
        recovery: Recovery,
        protection: Protection,
        limits: Limits,
    ) -> None:
        self._journal = journal
        self._past = past
        self._history = history
        self._places = places
        self._budget = budget
        self._recovery = recovery
        self._protection = protection
        self._limits = replace(limits, glob_paths=_MOST_WATCHED)
        self._workers: dict[int, tuple[Ref | None, float]] = {}
        self._latest_asks: dict[str, Call[Any]] = {}
        """By loop: its worker's latest ask, whose arguments say what is watched."""
        self._offences: dict[int, set[str]] = {}
        self._too_wide: set[str] = set()
        self.handlers: list[Handler] = [
            Awaited(ACCOUNT, self._account),
            Awaited(SEQUEL, self._sequel),
            Awaited(CLOCK, self._clock),
            Awaited(RESTORE, self._restore),
        ]

    def hear(self, call: Call[Any]) -> None:
        """Takes every call, whether it is live, reused or replayed."""
        if attempt := call.ties.works_on:
            self._latest_asks[attempt["name"]] = call

    def checked(self, call: Call[Any], value: Any) -> Any:
        """Adds the watched files that a loop's check wrote to its result, so that they are reused with it."""
        ask = self._latest_asks.get(attempt["name"]) if (attempt := call.ties.checks) else None
        if ask and ask.place == call.place and (trace := self._places.wrote.get(call.n)):
            return {**value, "changes": _watched(ask.ties, trace.wrote)}
        return value

    def guarding(self, call: Call[Any], place: Place) -> AbstractAsyncContextManager[None]:
        return self._guarding(call, place) if call.kind.role is Role.ASKS else nullcontext()

    @asynccontextmanager
    async def _guarding(self, ask: Call[Any], place: Place) -> AsyncIterator[None]:
        """Surrounds an ask. The files that its globs name are followed even if git ignores them.

        However it ends, protected files are put back, so that a stop cannot leave them for a later run to pass on.
        """
        self._workers[ask.n] = ask.continues, time.time()
        await self._note_judged(ask, place)
        globs = [*ask.ties.watch, *ask.ties.protect]
        if not globs or not isinstance(place, TrackedPlace):
            yield
            return
        place.observe(before := await self._named(place, globs))
        self._warn_of_idle(ask.ties.protect, before)
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                new = await self._named(place, globs) - before
                # Earlier calls may have written a path that was since removed, and that this ask has made again.
                claimed = {path for n, trace in self._places.wrote.items() if n >= ask.n for path in trace.wrote}
                await place.adopt(ask.n, new - claimed)
                with suppress(CallFailed):  # `_account` tries again, and reports it.
                    await self._put_back_own(ask, place)

    def _warn_of_idle(self, protect: Sequence[str], named: set[str]) -> None:
        for glob in protect:
            if glob not in self._too_wide and not any(within([glob], path) for path in named):
                advice = "A glob starts at the top of the workspace: write `**/` before a name to match it anywhere."
                self._journal.append(Notice(f"`protect` has {glob!r}, which no file matches. {advice}"))

    async def _note_judged(self, critic: Call[Any], place: Place) -> None:
        for path in critic.sight.judged:
            with suppress(CallFailed, ValueError):
                self._journal.append(Saw([real := place.resolve(path)]), critic.n)
                hidden = await self._named(place, [real]) if await place.names_ignored(real) else ()
                place.observe([real, *hidden])

    async def _put_back_own(self, ask: Call[Any], place: TrackedPlace) -> None:
        if found := offences(ask.ties.protect, self._work(Ref(self._past.id, ask.n))[0].wrote):
            self._offences[ask.n] = set(found)
            self._journal.append(Saw(put_back=sorted(found)), ask.n)
            await self._protection.put_back(ask.n, place, found)

    async def _named(self, place: Place, globs: list[str]) -> set[str]:
        found: set[str] = set()
        for glob in globs:
            for pattern in forms(glob):
                try:
                    found.update(await place.glob(pattern, self._limits))
                except CallFailed as error:  # Scans still follow all that git does not ignore.
                    if error.code == "WorldReadCapExceeded":
                        self._too_wide.add(glob)
        return found

    async def _account(self, call: Call[FollowArgs], run: Serving) -> dict[str, Any]:
        """What an ask cost and changed. Protected files that it has left changed are put back."""
        trace, spend = self._work(call.after)
        changed = {path: change for path, change in trace.wrote.items() if change[0] != change[1]}
        left = offences(protect := call.ties.protect, changed)
        if isinstance(run.place, TrackedPlace):
            await self._protection.put_back(call.n, run.place, left)
        blamed = sorted(path for path in left.keys() | trace.put_back if within(protect, path) and fails_attempt(path))
        return {"costUsd": spend.dollars, "putBack": blamed, "changes": _watched(call.ties, changed)}

    async def _sequel(self, call: Call[FollowArgs], run: Serving) -> dict[str, Any]:
        """What later attempts, in earlier runs, wrote on top of a reused ask."""
        later = Trace()
        run.note(Saw(globs=[("**", False)]))  # So a still later run asks again.
        if (ask := self._history.find(call.after)) and (attempt := ask.call.ties.works_on):
            made = (past for earlier in self._history.runs.values() for past in earlier.calls.values())
            for other in sorted(made, key=lambda past: past.time):
                theirs = other.call.ties.works_on
                if theirs and theirs["name"] == attempt["name"] and other.trace and other.time > ask.time:
                    later = later.then(other.trace)
        if paths := list(filter(is_file, later.wrote)):
            # As new work, these make any call that saw them run live when the check is applied again.
            async with run.place.writing(call.n, paths):
                pass
        return {"overtaken": bool(later.wrote), "changes": _watched(call.ties, later.wrote)}

    async def _clock(self, call: Call[FollowArgs], run: Serving) -> float:
        """Milliseconds that the run has been running since the ask before this call was made."""
        if call.after is None or call.after.run != self._past.id:
            return 0
        return round(self._recovery.running_since(self._ask(call.after.n)[1]) * 1000)

    async def _restore(self, call: Call[RestoreArgs], run: Serving) -> None:
        """A loop takes back only what the chain's calls wrote, so no cast can aim this at any other file."""
        written = {path for trace in self._places.wrote.values() for path in trace.wrote}
        written.update(path for earlier in self._history.runs.values() for path in earlier.files[call.place].own)
        if others := call.args["versions"].keys() - written:
            message = f"No call wrote {min(others)!r}, so it cannot be restored. Use `restoreBest`, with no cast."
            raise ScriptFault("CommandNotApproved", message, call.line, call.column)
        if isinstance(run.place, TrackedPlace):
            await self._protection.restore(call.n, run.place, call.args["versions"])

    def _work(self, ask: Ref | None) -> tuple[Trace, Spend]:
        """What an ask wrote and cost, wherever it ran."""
        if ask is None or ask.run != self._past.id:
            return self._history.work(ask)
        trace, spend = self._history.work(self._ask(ask.n)[0])
        trace = trace.then(self._places.wrote.get(ask.n) or Trace())
        trace.put_back |= self._offences.get(ask.n, set())
        if (past := self._past.calls.get(ask.n)) and past.trace:
            trace.put_back |= past.trace.put_back
        return trace, spend + self._budget.spent_by(ask.n)

    def _ask(self, n: int) -> tuple[Ref | None, float]:
        """What an ask of this run took up, and when it was made."""
        if past := self._past.calls.get(n):
            return past.call.continues, past.time
        return self._workers[n]


def _watched(ties: Ties, changes: Changes) -> Changes:
    return {
        path: change
        for path, change in changes.items()
        if path == ANY_FILE
        or (is_file(path) and not within(ties.protect, path) and (not ties.watch or within(ties.watch, path)))
    }
