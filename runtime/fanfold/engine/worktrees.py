"""A run's worktrees: making them, forking them for an amend, and clearing them away.

A worktree's contents are always in the journal, so it needs a folder only from its first live call until its work is
merged, and can be given one again if anything needs it after all.
"""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from fanfold.calls.port import Awaited, Handler, Serving
from fanfold.cluster.nodes import Cluster
from fanfold.cluster.remote_copy import RemoteCopy
from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.changes import Version, is_file
from fanfold.contract.entries import Notice, WorktreeState
from fanfold.contract.errors import CallFailed, FanfoldError, Halt
from fanfold.contract.kinds.of_worktrees import CREATE, DIFF, DISCARD, MERGE, CreateArgs, NameArgs
from fanfold.contract.limits import size
from fanfold.contract.settings import Settings
from fanfold.contract.values import digest, utf8
from fanfold.engine.merges import Merges
from fanfold.engine.places import Places
from fanfold.engine.surveys import Surveys
from fanfold.journal import Journal
from fanfold.replay.history import History
from fanfold.replay.past import PastRun
from fanfold.workspace import copies
from fanfold.workspace.copying import own_repository
from fanfold.workspace.copying.copy_place import CopyPlace, Resting
from fanfold.workspace.copying.folders import Folders
from fanfold.workspace.copying.original import Original
from fanfold.workspace.copying.routes import Routes
from fanfold.workspace.copying.setups import Setups
from fanfold.workspace.place import Place
from fanfold.workspace.tracked_place import TrackedPlace


def folder_name(name: str) -> str:
    readable = re.sub("[^A-Za-z0-9]+", "-", name)[-40:].strip("-") or "tree"
    return f"{readable}-{digest(name)[:10]}"


class Worktrees:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        places: Places,
        surveys: Surveys,
        history: History,
        workspace: Path,
        home: Path,
        folder: Path,
        kept: Path,
        settings: Settings,
        cluster: Cluster | None,
        *,
        is_live: bool,
    ) -> None:
        """`folder` is for this run's worktrees. Those of other runs lie beside it, by the runs' ids."""
        self._cluster = cluster
        self._is_live = is_live
        self._journal = journal
        self._past = past
        self._places = places
        self._surveys = surveys
        self._history = history
        self._workspace = workspace
        self._home = home
        self._parent = folder
        self._settings = settings
        self._states = dict(past.worktrees)
        self._copies: dict[str, CopyPlace] = {}
        self._setups: dict[int, list[str]] = {}
        """By call, as the script has given them. One from a journal has not been held to the approval."""
        self._locks: dict[str, anyio.Lock] = {}
        self._users: Counter[str] = Counter()
        self._merges = Merges(journal, kept, places, past.header.epoch / 1000)
        self.handlers: list[Handler] = [
            Awaited(CREATE, self._create),
            Awaited(DIFF, lambda call, _: self._diff(call.place)),
            Awaited(MERGE, self._merge),
            Awaited(DISCARD, lambda call, _: self._discard(call.args["name"])),
        ]

    async def take_up(self) -> None:
        """Opens the worktrees of a run that is being resumed."""
        for name, state in self._states.items():
            is_there = state.path and self._top(name).is_dir()
            await self._open(state, None if is_there else await self._recorded(self._past, state))
            if state.discarded or state.merged != state.base:
                await self._tidy(name)

    def hear(self, call: Call[Any]) -> None:
        """Takes every call, whether it is live, reused or replayed."""
        if call.kind is CREATE and not call.problem:
            self._setups[call.n] = call.args.get("setup", [])
            if (state := self._states.get(call.ties.worktree)) and state.made_by == call.n:
                self._copies[state.name].setup = self._setups[call.n]

    async def _create(self, call: Call[CreateArgs], run: Serving) -> None:
        if self._is_made(call):
            return
        self._locks[name := call.args["name"]] = anyio.Lock()
        try:
            await self._main.follow(self._merged_although_ignored())
            if (base := await self._main.snapshot()) is None:
                raise CallFailed("GitFailed", f"A worktree cannot be made. {self._main.trouble}")
            state, original = WorktreeState(name, call.n, base, base, held=base), self._folders.original
            _equip(state, call)
            if wanted := call.args["link"]:
                state.links = await original.links(wanted, await self._folders.listing(base))
            if self._cluster:
                await self._cluster.admit(state)
            if users := await original.repository():
                state.prefix, (state.commit, state.branch) = users.prefix, await own_repository.head(self._workspace)
            if edits := self._past.rewinding and self._past.rewinding.edits.get(name):
                state.held = await self._main.store.lay_over(edits, base)
            await self._open(state, Resting(state.held or base, {}))
        except (CallFailed, Halt):
            del self._locks[name]  # The script may try that name again.
            raise

    def _merged_although_ignored(self) -> set[str]:
        """Later worktrees need these as much as the workspace does."""
        earlier = (state for run in self._history.runs.values() for state in run.worktrees.values())
        return {p for state in (*earlier, *self._states.values()) if state.merged != state.base for p in state.followed}

    def _is_made(self, call: Call[Any]) -> bool:
        """Whether this call made its worktree just before a crash. Raises if another call has the name."""
        name = call.ties.worktree
        if name in self._locks and not (name in self._states and self._states[name].made_by == call.n):
            raise CallFailed(
                "InvalidArgument", f'This run already has a worktree named "{name}". Give each its own name.'
            )
        return name in self._locks

    async def reused(self, call: Call[Any], source: PastRun) -> None:
        """Does what the reuse of a call implies for a worktree."""
        name = call.ties.worktree
        if call.kind is CREATE and not self._is_made(call):
            earlier = source.worktrees[name]
            state = replace(earlier, made_by=call.n, discarded=False)
            _equip(state, call)
            outdated, state.provided = ([], state.provided) if state.setup == earlier.setup else (state.provided, [])
            if earlier.path and Path(earlier.path).is_dir():
                without = [state.prefix + entry for entry in outdated]
                await self._folders.duplicate(self._top(name, source.id), self._top(name), without)
                await self._open(state, None)
            else:
                await self._open(state, await self._recorded(source, earlier))
        elif call.kind is DISCARD:
            await self._discard(name)
        elif call.kind is MERGE and name in self._states:  # A dry run may only have pretended to make it.
            await self._tidy(name)

    @asynccontextmanager
    async def using(self, call: Call[Any]) -> AsyncIterator[Place]:
        """The place for a live call. An unknown worktree is a failure, never the workspace."""
        if call.place == WORKSPACE:
            yield self._places[WORKSPACE]
            return
        async with self._holding(call.place) as copy:
            if call.kind is not DIFF:
                async with self._locks[call.place]:
                    await self._wake(call.place)
            yield copy

    @asynccontextmanager
    async def _holding(self, name: str) -> AsyncIterator[CopyPlace]:
        state = self._states.get(name)
        if state is None or state.discarded:
            what = "was discarded" if state else "does not exist"
            raise CallFailed("NotFound", f'The worktree "{name}" {what}. Make one with `await worktree(name)`.')
        self._users[name] += 1
        try:
            async with self._locks[name]:  # It may be in the middle of being put away.
                copy = self._copies[name]
            yield copy
        finally:
            self._users[name] -= 1

    def turn_elsewhere(self, name: str) -> AbstractAsyncContextManager[object] | None:
        return copy.turn() if isinstance(copy := self._copies.get(name), RemoteCopy) else None

    async def _wake(self, name: str) -> None:
        if (copy := self._copies[name]).resting:
            await copy.wake()
            self._store(self._states[name], path=copy.address, held=None)

    def address(self, name: str, run: str) -> str:
        """The path that the workspace or a worktree had in a run of the chain."""
        if name == WORKSPACE:
            return self._history.runs[run].header.workspace
        return str(self._top(name, run) / self._states[name].prefix)

    def peek(self, name: str, path: str) -> Version:
        """A path's version now, in the workspace or a worktree."""
        return (self._main if name == WORKSPACE else self._copies[name]).peek(path)

    async def _diff(self, name: str) -> str:
        store, cap = self._main.store, self._settings.limits.git_diff_bytes
        patch = await store.patch(await store.diff(self._states[name].base, await self._tree(name)))
        if len(utf8(patch)) > cap:
            advice = "Read single files with `read`, or run `git diff --stat` in it."
            raise CallFailed(
                "WorldReadCapExceeded", f"The worktree's diff is over {size(cap)} (git_diff_bytes). {advice}"
            )
        return patch

    async def _merge(self, call: Call[NameArgs], run: Serving) -> dict[str, Any]:
        name = call.args["name"]
        async with self._holding(name) as copy, self._merges.one_at_a_time:
            result = await self._merges.merge(call.n, run, self._main, copy, self._states[name], await self._tree(name))
        if result["merged"]:
            await self._tidy(name)
        return result

    async def _discard(self, name: str) -> None:
        if state := self._states.get(name):
            self._store(state, discarded=True)
            await self._tidy(name)

    async def close(self, *, keep_work: bool, resumable: bool) -> None:
        """With `keep_work`, leaves a folder for each that has unmerged work, or files that a resume would lack."""
        for name, copy in self._copies.items():
            state = self._states[name]
            with suppress(FanfoldError, OSError):
                if not keep_work:
                    await self._put_away(name)
                elif copy.resting and not state.discarded and copy.resting.tree != state.merged:
                    await self._wake(name)
                else:
                    await self._tidy(name, for_good=not resumable)
                    if not resumable and (branches := await self._unmerged_branches(name)):
                        message = (
                            f'The commits on {", ".join(branches)} are only in the worktree "{name}". To have them: '
                            f"git fetch {shlex.quote(str(copy.top))} {shlex.quote(branches[0])}"
                        )
                        self._journal.append(Notice(message))
        kept = {self._top(name).name for name, state in self._states.items() if state.path}
        with suppress(OSError):
            for folder in self._parent.iterdir():
                if folder.name not in kept:  # A spare, or the run ended while it was being made.
                    await run_sync(copies.delete, folder)
            self._parent.rmdir()

    async def _tidy(self, name: str, *, for_good: bool = False) -> None:
        """Until the run is over, a later call may need the ignored files, which could not be made again."""
        state, copy = self._states[name], self._copies[name]
        async with self._locks[name]:
            if copy.resting or self._users[name]:
                return
            if state.discarded:
                await copy.scan()
            elif await self._tree(name) != state.merged or (copy.holds_ignored and not for_good):
                return
            if not await self._unmerged_branches(name):
                await self._put_away(name)

    async def _unmerged_branches(self, name: str) -> list[str]:
        state, copy = self._states[name], self._copies[name]
        is_dealt_with = copy.resting or state.discarded or state.merged != state.base
        return [] if is_dealt_with else await own_repository.own_branches(copy.top)

    async def _put_away(self, name: str) -> None:
        state, copy = self._states[name], self._copies[name]
        if not copy.resting:
            with anyio.CancelScope(shield=True):
                lost = state.lost_ignored or copy.holds_ignored
                self._store(state, path=None, held=await copy.rest(), lost_ignored=lost)
                await copy.retire()

    async def _open(self, state: WorktreeState, resting: Resting | None) -> None:
        name, top = state.name, self._top(state.name)
        self._locks.setdefault(name, anyio.Lock())
        kind: Callable[..., CopyPlace] = partial(RemoteCopy, self._cluster) if self._cluster else CopyPlace
        copy = kind(top, state, resting, self._folders, self._home, self._settings, self._places.noting(name))
        copy.setup = self._setups.get(state.made_by, [])
        with anyio.CancelScope(shield=True):
            if resting and not state.held:  # Only a scan can tell which of its recorded files git ignores.
                await copy.wake()
                copy.tree = await copy.scanner.tree()
            else:
                await copy.start()
            await self._places.open(name, copy)
            self._states[name], self._copies[name] = state, copy
            lost = bool(state.on_node) or (state.lost_ignored and not copy.holds_ignored)
            self._store(state, path=None if copy.resting else copy.address, lost_ignored=lost)
        await self._surveys.open(name, copy, lambda run: Place(Path(self.address(name, run))), lost, state)

    async def _recorded(self, run: PastRun, state: WorktreeState) -> Resting:
        """A worktree's contents, as a run left them."""
        known = run.files[state.name]
        others = {path: after for path, (_, after) in known.own.items()}
        others |= {path: versions[-1] for path, versions in known.seen.items()}
        others = {path: version for path, version in others.items() if is_file(path) and path not in state.links}
        if not state.held:
            return Resting((known.snapshot and known.snapshot.tree) or state.base, others)
        held = await self._main.store.lookup(state.held, others)
        return Resting(state.held, {path: version for path, version in others.items() if version and not held[path]})

    async def _tree(self, name: str) -> str:
        if (tree := await (copy := self._copies[name]).snapshot()) is None:
            raise CallFailed("GitFailed", f'The worktree "{name}" cannot be read. {copy.trouble}')
        return tree

    def _store(self, state: WorktreeState, **changes: Any) -> None:
        for field, value in changes.items():
            setattr(state, field, value)
        self._journal.store(state)

    def _top(self, name: str, run: str | None = None) -> Path:
        parent = self._parent.resolve()
        return parent.with_name(run or parent.name) / folder_name(name)

    @cached_property
    def _folders(self) -> Folders:
        original = Original(self._workspace, (store := self._main.store).folder / "routes")
        routes = partial(Routes, original, self._home, namespaces=self._settings.namespaces)
        setups = Setups(self._parent.resolve(), store.objects, original, routes, self._tell)
        return Folders(original, store, setups if self._is_live else None)

    def _tell(self, message: str) -> None:
        self._journal.append(Notice(message))

    @property
    def _main(self) -> TrackedPlace:
        return self._places.tracked(WORKSPACE)


def _equip(state: WorktreeState, call: Call[CreateArgs]) -> None:
    args = call.args
    state.setup, state.cpus, state.memory = args.get("setup", []), args.get("cpus", 1), int(args.get("memory", 0))
