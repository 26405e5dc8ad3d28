"""Finds how a place differs from the way that an earlier run left it, once a call is to be judged by that run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import ANY_FILE, GIT_STATE, Changes, Version, is_file
from fanfold.contract.entries import WorktreeState
from fanfold.contract.errors import FanfoldError
from fanfold.engine.ignored_changes import IgnoredChanges
from fanfold.engine.moves import Moves
from fanfold.engine.recovery import Recovery
from fanfold.replay.drift import Drift, Drifts
from fanfold.replay.history import History, Offer
from fanfold.replay.past import PastRun
from fanfold.replay.seen_paths import Paths
from fanfold.workspace import checkouts
from fanfold.workspace.place import Place
from fanfold.workspace.tracked_place import TrackedPlace


class _Opened(NamedTuple):
    place: TrackedPlace
    as_used_by: Callable[[str], Place]
    lost_ignored: bool
    state: WorktreeState | None

    @property
    def links(self) -> Sequence[str]:
        return self.state.links if self.state else ()

    def equipped_otherwise(self, earlier: WorktreeState | None) -> dict[str, str]:
        """The ignored entries that differ because the script now asks for others."""
        if not (self.state and earlier):
            return {}
        installed = ["what its setup installs"] * (self.state.setup != earlier.setup)
        return {entry: entry for entry in (*installed, *sorted({*self.links} ^ {*earlier.links}))}

    def shares(self, entry: str) -> bool:
        """Whether it is a worktree that links to this ignored entry of the workspace, or to a part of it."""
        entry = f"{entry.rstrip('/')}/"
        return any(entry.startswith(f"{link}/") or f"{link}/".startswith(entry) for link in self.links)


class Surveys:
    def __init__(
        self,
        past: PastRun,
        history: History,
        recovery: Recovery,
        ignored: IgnoredChanges,
        drifts: Drifts,
        written_since: Callable[[str], set[str]],
    ) -> None:
        self._past = past
        self._history = history
        self._recovery = recovery
        self._ignored = ignored
        self._drifts = drifts
        self._written_since = written_since
        self._opened: dict[str, _Opened] = {}
        self._moved: dict[tuple[str, str], Changes] = {}
        self._scripts = {run.header.script_file or "" for run in (past, *history.runs.values())}
        self.received: dict[int, str | None] = {}
        """The calls whose outcomes the script has, each with its name if it ran live."""

    async def open(
        self,
        name: str,
        place: Place,
        as_used_by: Callable[[str], Place],
        lost_ignored: bool = False,
        state: WorktreeState | None = None,
    ) -> None:
        """`as_used_by` gives a run's own folder for the place, which has the paths that it used and their times.

        A run that was killed is surveyed at once, since that adds to what it wrote. So is the latest.
        """
        if isinstance(place, TrackedPlace):
            self._opened[name] = _Opened(place, as_used_by, lost_ignored, state)
            await self._ignored.open(name, place, self._scripts)
            runs = [source.run for source in self._history.sources.values()]
            for run in runs:
                if run is runs[-1] or not run.ended:
                    await self._survey(run, name)

    async def prepare(self, offer: Offer, *names: str) -> None:
        """Before a call is judged by this offer, in its own place and in these."""
        for name in (offer.past.call.place, *names):
            if name in self._opened:
                if (offer.source.run.id, name) not in self._drifts.found:
                    await self._survey(offer.source.run, name)
                await self._catch_up(name)
        if self._past.rewinding and (name := offer.past.call.place) in self._opened:
            drift = self._drifts.found[offer.source.run.id, name]
            self._drifts.rewound[offer.origin] = await self._after_rewind(offer, name, drift)

    async def _catch_up(self, name: str) -> None:
        opened, stirred = self._opened[name], self._drifts.stirred
        await self._ignored.catch_up(name, stirred[name])
        if opened.links and WORKSPACE in self._opened:
            await self._ignored.catch_up(WORKSPACE, stirred[WORKSPACE])
            stirred[name] |= {entry: how for entry, how in stirred[WORKSPACE].items() if opened.shares(entry)}

    async def _survey(self, run: PastRun, name: str) -> None:
        opened, run = self._opened[name], self._history.whole(run.id).run
        place, theirs = opened.place, opened.as_used_by(run.id)
        drift = Drift(theirs.address, opened.lost_ignored, stirred=self._drifts.stirred[name])
        drift.former = Moves(self._past.header.homes).formerly(theirs.address)
        drift.presence = place.store.patching.presence
        if run.files[name].snapshot:
            states = await self._recovery.compare_with(run, name, place, theirs)
            marks = self._past.files[name].timeline.marks
            written = {path: [mark.before for mark in marks[path] if mark.calls is not None] for path in marks}
            drift.add_edits(states, {path: was[0] for path, was in written.items() if was}, self._uncounted(name))
            if name == WORKSPACE:
                drift.ignored, drift.vanished = await self._ignored.since(run)
                drift.refs = await self._moved_refs(run, place)
            elif opened.links and WORKSPACE in self._opened:
                ignored, vanished = await self._ignored.since(run)
                drift.ignored = {entry: path for entry, path in ignored.items() if opened.shares(entry)}
                drift.vanished = vanished & drift.ignored.keys()
            drift.ignored |= opened.equipped_otherwise(run.worktrees.get(name))
        if drift.edited:
            history, writers = self._history, self._history.sources[run.id].written.get(name)
            drift.by_runs = self._written_since(run.id) if name == WORKSPACE else history.written_since(run.id, name)
            if writers and (overwritten := set(filter(is_file, drift.edited & writers.all))):
                drift.by_git = await place.brought_by_git(overwritten, 0 if run.left else run.started)
        self._drifts.found[run.id, name] = drift

    async def _moved_refs(self, run: PastRun, place: TrackedPlace) -> set[str]:
        if run.left is None:
            return await place.refs_moved_since(self._ignored.end_of(run))
        now, checked_out = await checkouts.refs(place.scanner.repository)
        return {name for name, _ in now.items() ^ run.left.refs.items()} - {checked_out}

    def _uncounted(self, name: str) -> set[str]:
        """A worktree made again is a new repository, whose HEAD and index mean nothing."""
        return self._scripts if name == WORKSPACE else set(GIT_STATE)

    async def _after_rewind(self, offer: Offer, name: str, surveyed: Drift) -> Drift:
        """The files are as a new run would have them here, so they are held against those that the call first found."""
        try:
            changes = await self._since_it_was_made(offer, name)
        except FanfoldError:
            changes = {ANY_FILE: (None, "unknown")}
        # Commits are not taken out, so HEAD and the index are held against how the source left them.
        changes |= {
            path: change for path, change in self._drifts.of_source(offer, name).changes.items() if path in GIT_STATE
        }
        drift = replace(surveyed, rewound=True, changes=changes, changed=Paths(), outright=set(), new_work={})
        drift.changed.add(changes.keys())
        marks = self._past.files[name].timeline.marks
        for path in changes.keys() & marks.keys():
            live = (self.received.get(n) for mark in marks[path] if mark.before != mark.after for n in mark.calls or ())
            for writer in filter(None, live):
                drift.new_work[path] = writer
        return drift

    async def _since_it_was_made(self, offer: Offer, name: str) -> Changes:
        """On both sides, the writes of calls that were still going are left out."""
        place, run, ours = self._opened[name].place, self._history.runs[offer.origin.run], self._past.files[name]
        ran, theirs = run.calls[offer.origin.n], run.files[name]
        if not (theirs.snapshot and theirs.snapshot.tree and ours.snapshot and ours.snapshot.tree):
            return {ANY_FILE: (None, "unknown")} if theirs.snapshot else {}
        if (trees := (theirs.snapshot.tree, ours.snapshot.tree)) not in self._moved:
            self._moved[trees] = await place.store.diff(*trees)
        moved = self._moved[trees]

        def is_ignored(path: str) -> bool:
            return is_file(path) and path not in moved and not place.scanner.has(path)

        def had_ended(n: int) -> bool:
            return n not in run.calls or 0 < run.calls[n].settled < ran.made

        was = theirs.timeline.state(ran.logged, is_ignored, had_ended)
        if ran.call.continues:  # What it had written before it was taken up has been taken out too.
            was |= {path: before for path, (before, _) in self._history.work(ran.call.continues)[0].wrote.items()}
        place.observe([path for path in was.keys() - ours.timeline.marks.keys() if is_ignored(path)])
        now = ours.timeline.state(len(ours.log), is_ignored, self.received.__contains__)
        first: dict[str, Version] = ours.timeline.state(0, is_ignored)
        rest = await place.store.lookup(trees[1], (was.keys() ^ now.keys()) - moved.keys() - first.keys())
        unmoved = {path: (version, version) for path, version in (rest | first).items()} | moved
        paths = (was.keys() | now.keys() | moved.keys()) - self._uncounted(name) - set(GIT_STATE)
        pairs = {
            path: (was[path] if path in was else unmoved[path][0], now[path] if path in now else unmoved[path][1])
            for path in paths
        }
        return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
