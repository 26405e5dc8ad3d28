"""Sees that a loop's check runs on its protected files as they should be, from its start to its end."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.changes import Version
from fanfold.contract.entries import Notice, Rigged, Saw, Verification, Wrote
from fanfold.contract.errors import CallFailed
from fanfold.contract.globs import within
from fanfold.contract.kinds.traits import Reach
from fanfold.contract.values import listing
from fanfold.engine.fixtures import Fixtures
from fanfold.engine.protection import Protection, is_bytecode, offences, unsettled_offences
from fanfold.engine.taints import Cause, Taint, Taints
from fanfold.journal import Journal
from fanfold.replay.history import History
from fanfold.replay.past import PastRun
from fanfold.workspace import leftovers
from fanfold.workspace.tracked_place import TrackedPlace

_TRIES = 4


@dataclass
class _Loop:
    name: str
    id: int
    place: str
    protect: Sequence[str]
    began: float
    taints: Taints
    inherited: list[Rigged]
    """What earlier runs found against it, which holds unless its work is done again."""
    reached: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    hidden: set[str] | None = None
    """The source files that git ignores."""
    fixtures: set[str] = field(default_factory=set)
    """The other files that git ignores, or did at some time."""
    named: set[str] = field(default_factory=set)
    """What the globs find as a search would, which is ignored files only where they single those out."""
    told: set[str] = field(default_factory=set)
    told_of_touched: bool = False

    @property
    def globs(self) -> list[str]:
        return [*self.protect, *self.reached]

    def covers(self, path: str) -> bool:
        return within(self.globs, path) and (path not in self.fixtures or path in self.named)


class Guards:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        history: History,
        protection: Protection,
        rivals: Callable[[], list[PastRun]],
    ) -> None:
        self._journal = journal
        self._past = past
        self._history = history
        self._protection = protection
        self._rivals = rivals
        self._fixtures: defaultdict[str, Fixtures] = defaultdict(Fixtures)
        self.calls: dict[int, Call[Any]] = {}
        """Those that can change a file."""
        self._ids: dict[str, int] = {}
        self._going: dict[str, _Loop] = {}
        self._by_agent: dict[int | None, _Loop] = {}
        self._at_work: defaultdict[str, list[int]] = defaultdict(list)
        """By place: the live asks that can write."""
        self._asks_begun: Counter[str] = Counter()

    def hear(self, call: Call[Any]) -> None:
        ties = call.ties
        if call.kind.effect.reach is not Reach.NOTHING:
            self.calls[call.n] = call
        if not (ties.works_on and ties.protect):
            return
        past = self._past.calls.get(call.n)
        if (name := ties.works_on["name"]) not in self._going:
            began = past.time if past else time.time()
            since = min([began, *(loop.began for loop in self._going.values() if loop.place == call.place)])
            runs = () if past and past.began else self._history.runs.values()
            self._going[name] = _Loop(
                name,
                self._ids.get(name, 0),
                call.place,
                ties.protect,
                began,
                Taints(self._past.files[call.place].log, self.calls, since, began),
                [found for run in runs for found in run.rigged if found.loop == name],
            )
        loop = self._by_agent[ties.agent] = self._going[name]
        loop.reached |= past.trace.guards if past and past.trace else set()

    def hear_of(self, verification: Verification) -> None:
        if not verification.stop_reason:
            self._ids[verification.name] = verification.id
        elif (loop := self._going.get(verification.name)) and loop.id == verification.id:
            del self._going[verification.name]

    def globs_of(self, call: Call[Any]) -> Sequence[str]:
        """What an ask, or a call about one, protects, with all that is reached through symlinks."""
        loop = self._by_agent.get(call.ties.agent) if call.ties.protect else None
        return loop.globs if loop else call.ties.protect

    @contextmanager
    def at_work(self, ask: Call[Any]) -> Iterator[None]:
        if ask.ties.read_only:
            yield
            return
        self._asks_begun[ask.place] += 1
        self._at_work[ask.place].append(ask.n)
        try:
            yield
        finally:
            self._at_work[ask.place].remove(ask.n)

    async def before_work(self, ask: Call[Any], place: TrackedPlace, named: set[str]) -> None:
        if not ((loop := self._by_agent.get(ask.ties.agent)) and (attempt := ask.ties.works_on)):
            return
        loop.named |= named
        loop.inherited *= attempt["attempt"] > 1
        await place.scan_unless_just_done()
        fixtures = await self._survey(loop, place, None)
        if loop.reached:
            self._journal.append(Saw(guards=sorted(loop.reached)), ask.n)
        in_use = [glob for n in self._at_work[ask.place] for glob in self.globs_of(self.calls[n])]
        if not await self._fixtures[ask.place].keep(place, fixtures, loop.globs, in_use) and attempt["attempt"] == 1:
            message = (
                f'"{loop.name}" protects more files that git ignores, or larger, than can be kept. Some are unguarded.'
            )
            self._journal.append(Notice(message))

    async def after_work(self, ask: Call[Any], place: TrackedPlace, named: set[str]) -> None:
        if loop := self._by_agent.get(ask.ties.agent):
            loop.named |= named
            await place.scan_unless_just_done()
            await self._survey(loop, place, ask.n, through_new_links=False)

    def fails_attempt(self, call: Call[Any], path: str, before: Version) -> bool:
        """What merely running the protected tests may write is put back without failing the attempt."""
        loop = self._by_agent.get(call.ties.agent)
        is_product = before is None and leftovers.is_output(path) and not leftovers.is_code(path)
        return not (is_bytecode(path) or is_product or (loop and not loop.covers(path)))

    async def put_back_fixtures(self, call: Call[Any], place: TrackedPlace) -> None:
        if loop := self._by_agent.get(call.ties.agent):
            changes = self._fixtures[loop.place].changes(place, loop.fixtures, loop.globs)
            await self._protection.put_back_ignored("`protect`", place, changes)

    async def audit(self, call: Call[Any], place: TrackedPlace, *, before_check: bool) -> tuple[bool, str | None]:
        """For a call about a worker's ask: whether protected files have been disturbed, and why no check can count."""
        if not (loop := self._by_agent.get(call.ties.agent)):
            return False, None
        disturbed = await self._put_right(loop, place, call.n, clearing=before_check)
        if before_check and self._at_work[loop.place]:
            await self.put_back_fixtures(call, place)
        return bool(disturbed), self._objection(loop, place, call.n)

    async def check(self, call: Call[Any], place: TrackedPlace, serve: Callable[[], Awaitable[Any]]) -> Any:
        """Serves a check's command, again if protected files changed under it. Raises CallFailed."""
        attempt = call.ties.checks or call.ties.custom
        if not (attempt and (loop := self._going.get(attempt["name"])) and loop.place == call.place):
            return await serve()
        await self._put_right(loop, place, call.n)
        own = 0
        for _ in range(1 if call.ties.once else _TRIES):
            if objection := self._objection(loop, place, call.n):
                raise CallFailed("NotVerified", objection)
            is_alone = not (self._at_work[call.place] or place.has_background)
            begun, stamps = self._asks_begun[call.place], place.stamps(loop.files - loop.taints.found.keys())
            try:
                value = await serve()
            except BaseException:  # A timeout or a stop must not leave its changes for a later run to pass on.
                with anyio.CancelScope(shield=True), suppress(CallFailed):
                    await self._put_right(loop, place, call.n)
                raise
            is_alone &= begun == self._asks_begun[call.place]
            touched = sorted(path for path, now in place.stamps(stamps).items() if now != stamps[path])
            disturbed = dict.fromkeys([] if is_alone else touched, Cause.FORBIDDEN)
            if not (disturbed := disturbed | await self._put_right(loop, place, call.n)):
                self._tell_of_touched(loop, touched)
                return value
            if (own := own + (max(disturbed.values()) is Cause.CHECK)) == 2:
                break
        raise CallFailed(
            "NotVerified",
            f"Protected files changed while the check ran, so its result does not count: {listing(sorted(disturbed))}. "
            "Neither the check nor the code that it runs may write to them.",
        )

    def _tell_of_touched(self, loop: _Loop, paths: list[str]) -> None:
        """A formatter or a generator does this in good faith, so it fails nothing."""
        if paths and not loop.told_of_touched:
            loop.told_of_touched = True
            message = (
                f'The check of "{loop.name}" wrote to {listing(paths)}, which it protects, and left the same bytes '
                "there. If it is not meant to, the code that it ran may have rigged it for a moment."
            )
            self._journal.append(Notice(message))

    async def _survey(
        self, loop: _Loop, place: TrackedPlace, suspect: int | None, through_new_links: bool = True
    ) -> set[str]:
        """Finds the protected files anew, and returns the fixtures. A new ignored source is blamed on `suspect`."""
        await place.guard(loop.globs)
        reached = await place.reached_by(loop.globs)
        # A worker's own new symlink is about to be put back, and must not bring its work under protection.
        if through_new_links:
            loop.reached |= reached.globs
        loop.files = {path for path in reached.files if place.scanner.has(path)}
        ignored = place.hidden(reached.files)
        hidden = set(filter(leftovers.is_source, ignored))
        loop.fixtures = (loop.fixtures | (ignored - hidden)) - loop.files
        if suspect and loop.hidden is not None:
            await place.adopt(suspect, [path for path in hidden - loop.hidden if not self._is_blamed(loop, path)])
        place.observe(hidden)
        loop.hidden = hidden
        return ignored - hidden

    def _is_blamed(self, loop: _Loop, path: str) -> bool:
        """Whether the log has a call's writing of it as the last word."""
        for _, fact in reversed(self._past.files[loop.place].log):
            if isinstance(fact, Wrote) and path in fact.changes:
                return fact.changes[path][1] is not None
        return False

    async def _put_right(self, loop: _Loop, place: TrackedPlace, n: int, clearing: bool = False) -> dict[str, Cause]:
        """With `clearing`, the files that the loop's earlier checks added go too. Returns what had been disturbed."""
        await place.scan()
        await self._survey(loop, place, next(iter(self._at_work[loop.place]), n), through_new_links=False)
        disturbed = loop.taints.read_on(loop.covers, self.globs_of)
        due = {
            path: (taint.good, taint.now)
            for path, taint in loop.taints.found.items()
            if taint.cause is Cause.FORBIDDEN
            or (taint.cause is Cause.CHECK and (taint.good or (clearing and taint.by == loop.name)))
        }
        for rival in await run_sync(self._rivals) if loop.place == WORKSPACE else ():
            due |= offences(loop.globs, theirs := unsettled_offences(rival, WORKSPACE))
            disturbed |= {p: Cause.FORBIDDEN for p in theirs.keys() & due if place.peek(p) == theirs[p][1]}
        await self._protection.put_back(None, place, due)
        loop.taints.read_on(loop.covers, self.globs_of)
        return disturbed

    def _objection(self, loop: _Loop, place: TrackedPlace, n: int) -> str | None:
        found = {
            path: Taint(*change, Cause.OTHER_AGENT, rigged.by)
            for rigged in loop.inherited
            for path, change in rigged.changes.items()
        } | loop.taints.found
        found = {
            p: taint for p, taint in found.items() if taint.cause is Cause.OTHER_AGENT and place.peek(p) == taint.now
        }
        news = {path: taint for path, taint in found.items() if path not in loop.told}
        loop.told |= news.keys()
        for path, taint in news.items():
            if taint.good:
                self._journal.append(Rigged(loop.name, taint.by, {path: (taint.good, taint.now)}))
        if added := sorted(path for path, taint in news.items() if not taint.good):
            message = f'Another agent added {listing(added)} to what "{loop.name}" protects. Its check runs with that.'
            self._journal.append(Notice(message))
        if not (changed := sorted(path for path, taint in found.items() if taint.good)):
            return None
        self._journal.append(Saw(changed), n)  # Once they are put back, an amend asks again.
        return (
            f'The agent "{found[changed[0]].by}" changed protected files while this loop ran: {listing(changed)}. No '
            "check counts on those. Put them back and amend, or give that agent a worktree."
        )
