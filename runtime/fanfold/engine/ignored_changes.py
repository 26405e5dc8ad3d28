"""Follows the files that git ignores: what has changed since an earlier run, and what live calls have written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from typing import Any

from anyio.to_thread import run_sync

from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.entries import Ignored
from fanfold.journal import Journal
from fanfold.replay.past import PastRun
from fanfold.workspace import ignored_files
from fanfold.workspace.tracked_place import TrackedPlace

_HEARTBEAT_SLACK = 0.2


class IgnoredChanges:
    def __init__(self, journal: Journal, past: PastRun, last_active: Callable[[str], float], *, amends: bool) -> None:
        self._journal = journal
        self._past = past
        self._last_active = last_active
        self._amends = amends
        self._places: dict[str, TrackedPlace] = {}
        self._uncounted: Collection[str] = ()
        self._known: dict[str, tuple[list[str], int]] = {}
        """By place: its entries when it was last looked at, and the time."""
        self._unexamined: defaultdict[str, list[str | None]] = defaultdict(list)
        """By place: the names of the live calls since then. None is a check that only confirmed."""
        self._during_stops: dict[str, str] = {}
        self._fingerprint = cache(
            partial(ignored_files.fingerprint, former=tuple(one.workspace for one in past.header.homes))
        )

    async def open(self, name: str, place: TrackedPlace, uncounted: Collection[str]) -> None:
        self._places[name], self._uncounted = place, uncounted
        if self._amends or self._past.ignored or self._past.left:
            self._known[name] = await place.ignored_now()
        if name == WORKSPACE and (self._past.ignored or self._past.left):
            self._during_stops = (await self.since(self._past))[0]

    async def since(self, run: PastRun) -> tuple[dict[str, str], set[str]]:
        """The workspace's entries that have changed since a run ended, each with a path, and those that are gone."""
        if run.left:
            return await run_sync(self._since_elsewhere, run.left.ignored)
        if run.ended and (recorded := run.ignored):
            changed, gone = await self._compare(WORKSPACE, recorded.entries, recorded.at, self._known[WORKSPACE][0])
            return recorded.changed | changed, gone
        entries = self._known[WORKSPACE][0]
        return await self._compare(WORKSPACE, entries, self.end_of(run), entries)

    def _since_elsewhere(self, left: dict[str, str]) -> tuple[dict[str, str], set[str]]:
        place, now = self._places[WORKSPACE], self._known[WORKSPACE][0]
        entries = {*left, *now} - {*self._uncounted}
        gone = {entry for entry in entries if not place.has(entry)}
        same = {one for one in entries - gone if left.get(one) and self._fingerprint(place.address, one) == left[one]}
        return {entry: entry for entry in sorted(entries - same)}, gone

    def end_of(self, run: PastRun) -> int:
        """In nanoseconds."""
        ended = run.latest if run.ended or run is self._past else self._last_active(run.id) + _HEARTBEAT_SLACK
        return run.ignored.at if run.ended and run.ignored else int(ended * 1e9)

    def ran(self, call: Call[Any], *, is_new_work: bool) -> None:
        if self._amends:
            self._unexamined[call.place].append(call.name if is_new_work else None)

    async def catch_up(self, name: str, stirred: dict[str, tuple[str, str]]) -> None:
        """Adds what the live calls that the script has heard from have modified. It is looked for only when needed."""
        if ran := self._unexamined.pop(name, None):
            (before, moment), self._known[name] = self._known[name], await self._places[name].ignored_now()
            if writers := list(filter(None, ran)):
                changed, _ = await self._compare(name, before, moment, self._known[name][0], skipping=stirred)
                stirred |= {entry: (path, writers[-1]) for entry, path in changed.items()}

    async def record(self, place: TrackedPlace) -> None:
        """As the run ends, which may be before its first snapshot."""
        if place.tree and not place.trouble:
            self._journal.append(Ignored(*await place.ignored_now(), self._during_stops))

    async def _compare(
        self, name: str, before: list[str], moment: int, now: list[str], skipping: Collection[str] = ()
    ) -> tuple[dict[str, str], set[str]]:
        place = self._places[name]
        gone = {entry for entry in set(before) - set(now) if not place.has(entry)}
        changed = await place.ignored_since((entry for entry in now if entry not in skipping), moment, self._uncounted)
        moved_in = (entry for entry in set(now) - set(before) if not _overlaps(entry, before) and entry[-1] != "/")
        changed = {entry: entry for entry in (*gone, *moved_in) if entry not in self._uncounted} | changed
        return changed, gone


def _overlaps(entry: str, others: Iterable[str]) -> bool:
    return any(entry.startswith(other) or other.startswith(entry) for other in others)
