"""The host's part of `verify.loop`: what a worker's ask changed, cost and took, and putting files back.

These go by what the ask itself wrote, not by comparing snapshots, so loops can share a workspace and a user's own
edit between two runs is never taken for the worker's.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

import anyio

from fanfold.calls.port import Awaited, Handler, Serving
from fanfold.contract import naming
from fanfold.contract.calls import WORKSPACE, Call, Ref
from fanfold.contract.changes import ANY_FILE, HEAD, Changes, is_file
from fanfold.contract.entries import Notice, Saw
from fanfold.contract.errors import CallFailed, ScriptFault
from fanfold.contract.globs import forms, within
from fanfold.contract.kinds.of_verify import ACCOUNT, CLOCK, RESTORE, SEQUEL, FollowArgs, RestoreArgs
from fanfold.contract.kinds.traits import Role, Ties
from fanfold.contract.limits import Limits
from fanfold.contract.usage import Spend
from fanfold.contract.values import listing
from fanfold.engine.budget import Budget
from fanfold.engine.guards import Guards
from fanfold.engine.places import Places
from fanfold.engine.protection import Protection, is_bytecode, offences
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
        guards: Guards,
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
        self._guards = guards
        self._made_at: dict[int, float] = {}
        self._made: dict[str, int] = {}
        """The numbers of this run's asks, by their keys."""
        self._told_of_caveat = False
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
        self._guards.hear(call)
        if call.kind.role is Role.ASKS:
            self._made_at[call.n], self._made[call.key] = time.time(), call.n
        if attempt := call.ties.works_on:
            self._latest_asks[attempt["name"]] = call

    async def serve(self, call: Call[Any], place: Place, serve: Callable[[], Awaitable[Any]]) -> Any:
        """Surrounds every live call that uses files."""
        if call.kind.role is Role.ASKS:
            async with self._guarding(call, place):
                return await serve()
        value = await (self._guards.check(call, place, serve) if isinstance(place, TrackedPlace) else serve())
        attempt, caveat = call.ties.checks, place.caveat(call.n)
        if caveat and (attempt or call.ties.custom) and not self._told_of_caveat:
            self._told_of_caveat = True
            self._journal.append(Notice(f"A check may not have judged its worktree. {caveat}"))
        ask = self._latest_asks.get(attempt["name"]) if attempt else None
        if ask and ask.place == call.place and (trace := self._places.wrote.get(call.n)):
            value = {**value, "changes": _watched(ask.ties, trace.wrote)}  # So that they are reused with its result.
            if (only := ask.ties.only) is not None and call.place != WORKSPACE:
                made = (path for path, (before, after) in trace.wrote.items() if after and not before)
                value["strays"] = sorted(path for path in made if is_file(path) and not within(only, path))
        return {**value, "caveat": caveat} if attempt and caveat else value

    @asynccontextmanager
    async def _guarding(self, ask: Call[Any], place: Place) -> AsyncIterator[None]:
        """Surrounds an ask. The files that its globs name are followed even if git ignores them.

        However it ends, protected files are put back, so that a stop cannot leave them for a later run to pass on.
        """
        await self._note_judged(ask, place)
        if not isinstance(place, TrackedPlace):
            yield
            return
        globs = [*ask.ties.watch, *ask.ties.protect]
        place.observe(before := await self._named(place, globs))
        await self._guards.before_work(ask, place, before)
        self._warn_of_idle(ask.ties.protect, before)
        with self._guards.at_work(ask):
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    if place.has_background and ask.ties.works_on:  # Its own has just been ended.
                        await place.scan()
                    if globs:
                        await self._after_work(ask, place, await self._named(place, globs) - before)

    async def _after_work(self, ask: Call[Any], place: TrackedPlace, new: set[str]) -> None:
        # Earlier calls may have written a path that was since removed, and that this ask has made again.
        claimed = {path for n, trace in self._places.wrote.items() if n >= ask.n for path in trace.wrote}
        await place.adopt(ask.n, new - claimed)
        await self._guards.after_work(ask, place, new)
        with suppress(CallFailed):  # `_account` tries again, and reports it.
            await self._put_back_own(ask, place)
        await self._guards.put_back_fixtures(ask, place)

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
        wrote = self._work(Ref(self._past.id, ask.n))[0].wrote
        found = offences(self._guards.globs_of(ask), wrote)
        if failing := sorted(p for p, (before, _) in found.items() if self._guards.fails_attempt(ask, p, before)):
            self._offences[ask.n] = set(failing)
            self._journal.append(Saw(put_back=failing), ask.n)
            if HEAD in wrote and ask.place == WORKSPACE:
                message = f'"{ask.name}" changed {listing(failing)}, and committed. Only the files are put back'
                self._journal.append(Notice(f"{message}, so look at its commits before you push them."))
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
        """What an ask cost and changed. What it changed in protected files, or outside `only`, is put back."""
        trace, spend = self._work(call.after)
        changed = {path: change for path, change in trace.wrote.items() if change[0] != change[1]}
        left = offences(protect := [*self._guards.globs_of(call), *trace.guards], changed)
        changed, rigged = {path: change for path, change in changed.items() if path not in left}, None
        if isinstance(place := run.place, TrackedPlace):
            await self._protection.put_back(call.n, place, left)
            if (only := call.ties.only) is not None:
                only = [*only, *(await place.reached_by(only)).globs]
                strays = {path: changed.pop(path) for path in list(changed) if is_file(path) and not within(only, path)}
                await self._protection.put_back_strays(call.n, place, self._unclaimed(call, strays))
                hidden = {path: change for path, change in place.left_by_agents().items() if not within(only, path)}
                await self._protection.put_back_ignored("`only`", place, hidden)
            _, rigged = await self._guards.audit(call, place, before_check=True)
        failing = {path for path, (before, _) in left.items() if self._guards.fails_attempt(call, path, before)}
        blamed = sorted(path for path in failing | trace.put_back if within(protect, path) and not is_bytecode(path))
        account = {"costUsd": spend.dollars, "putBack": blamed, "changes": (watched := _watched(call.ties, changed))}
        unwatched = {path: change for path, change in changed.items() if is_file(path) and path not in watched}
        return account | {name: value for name, value in (("unwatched", unwatched), ("rigged", rigged)) if value}

    def _unclaimed(self, account: Call[FollowArgs], strays: Changes) -> Changes:
        """Shells that overlap share the blame. What another call was free to write may be its work, and stays."""
        if not (strays and (ask := account.after)):
            return {}
        others: list[tuple[Call[Any], Trace | None]]
        if ask.run == self._past.id:
            others = [(call, self._places.wrote.get(n)) for n, call in self._guards.calls.items()]
        else:
            others = [(past.call, past.trace) for past in self._history.runs[ask.run].calls.values()]
        named = {
            p for text in self._work(ask)[0].texts for p in naming.candidates(text, self._places[account.place].address)
        }
        for call, trace in others:
            ties = call.ties
            is_peer = call.n != ask.n and call.place == account.place and call.kind.role is not Role.FOLLOWS
            if trace and is_peer and not (ties.checks or ties.custom or trace.wrote.keys().isdisjoint(strays)):
                strays = {
                    path: change
                    for path, change in strays.items()
                    if trace.wrote.get(path) != change
                    or (path in named if ties.only is None else not within(ties.only, path))
                }
        return strays

    async def _sequel(self, call: Call[FollowArgs], run: Serving) -> dict[str, Any]:
        """What later attempts, in earlier runs, wrote on top of a reused ask."""
        later = Trace()
        run.note(Saw(globs=[("**", False)]))  # So a still later run asks again.
        if (ask := self._history.find(call.after)) and (attempt := ask.call.ties.works_on):
            runs = [] if self._past.rewinding else self._history.since_rewind
            made = (past for earlier in runs for past in earlier.calls.values())
            for other in sorted(made, key=lambda past: past.time):
                theirs = other.call.ties.works_on
                if theirs and theirs["name"] == attempt["name"] and other.trace:
                    # A reused ask has written only if a rewind put its work back.
                    is_later = theirs["attempt"] > attempt["attempt"] if other.origin else other.time > ask.time
                    later = later.then(other.trace) if is_later else later
        if paths := list(filter(is_file, later.wrote)):
            # As new work, these make any call that saw them run live when the check is applied again.
            async with run.place.writing(call.n, paths):
                pass
        # A critic or a custom check may have read protected files while they were not as they should be.
        place, only = run.place, call.ties.only
        disturbed, rigged = (
            await self._guards.audit(call, place, before_check=False)
            if isinstance(place, TrackedPlace)
            else (False, None)
        )
        changes = {path: change for path, change in later.wrote.items() if only is None or within(only, path)}
        sequel = {"overtaken": bool(later.wrote) or disturbed, "changes": _watched(call.ties, changes)}
        return sequel | ({"rigged": rigged} if rigged else {})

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
            raise ScriptFault("CommandNotApproved", message, call.position)
        if isinstance(run.place, TrackedPlace):
            await self._protection.restore(call.n, run.place, call.args["versions"])

    def _work(self, ask: Ref | None) -> tuple[Trace, Spend]:
        """What an ask wrote and cost, wherever it ran."""
        if ask is None or ask.run != self._past.id:
            trace, spend = self._history.work(ask)
            if (
                self._past.rewinding
                and ask
                and (ran := self._history.find(ask))
                and (n := self._made.get(ran.call.key))
            ):
                trace = replace(trace, wrote=dict(self._places.wrote[n].wrote))  # As it was put back.
            return trace, spend
        trace, spend = self._history.work(self._ask(ask.n)[0])
        trace = replace(trace, wrote={}) if self._past.rewinding else trace
        trace = trace.then(self._places.wrote.get(ask.n) or Trace())
        trace.put_back |= self._offences.get(ask.n, set())
        if (past := self._past.calls.get(ask.n)) and past.trace:
            trace.put_back |= past.trace.put_back
        return trace, spend + self._budget.spent_by(ask.n)

    def _ask(self, n: int) -> tuple[Ref | None, float]:
        """What an ask of this run took up, and when it was made."""
        if past := self._past.calls.get(n):
            return past.call.continues, past.time
        return self._guards.calls[n].continues, self._made_at[n]


def _watched(ties: Ties, changes: Changes) -> Changes:
    return {
        path: change
        for path, change in changes.items()
        if path == ANY_FILE
        or (is_file(path) and not within(ties.protect, path) and (not ties.watch or within(ties.watch, path)))
    }
