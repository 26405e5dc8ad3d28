"""A run's worktrees: making them, forking them for an amend, merging them, and clearing them away.

A worktree's contents are always in the journal, so its folder can be removed as soon as its work is merged, and made
again if anything needs it after all.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from fanfold.calls.port import Awaited, Handler, Serving
from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.changes import Version, is_file
from fanfold.contract.entries import Saw, WorktreeState
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.kinds.of_worktrees import CREATE, DIFF, DISCARD, MERGE, CreateArgs, NameArgs
from fanfold.contract.limits import Limits, size
from fanfold.contract.values import digest, utf8
from fanfold.engine.places import Places
from fanfold.engine.surveys import Surveys
from fanfold.journal import Journal
from fanfold.replay.past import PastRun
from fanfold.workspace import copies
from fanfold.workspace.place import Place
from fanfold.workspace.tracked_place import TrackedPlace


class Worktrees:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        places: Places,
        surveys: Surveys,
        workspace: Path,
        folder: Path,
        limits: Limits,
    ) -> None:
        """`folder` is for this run's worktrees. Those of other runs lie beside it, by the runs' ids."""
        self._journal = journal
        self._past = past
        self._places = places
        self._surveys = surveys
        self._workspace = workspace
        self._home = folder
        self._limits = limits
        self._states = dict(past.worktrees)
        self._locks: dict[str, anyio.Lock] = {}
        self._users: Counter[str] = Counter()
        self._merging = anyio.Lock()
        self._copying = anyio.Semaphore(4)
        self.handlers: list[Handler] = [
            Awaited(CREATE, self._create),
            Awaited(DIFF, lambda call, _: self._diff(call.place)),
            Awaited(MERGE, self._merge),
            Awaited(DISCARD, lambda call, _: self._discard(call.args["name"])),
        ]

    async def take_up(self) -> None:
        """Opens the worktrees of a run that is being resumed."""
        for name, state in self._states.items():
            if not (state.path and self._folder(name).is_dir()):
                await self._build(state, await self._recorded(self._past, state))
            await self._open(state)
            if state.discarded or state.merged != state.base:
                await self._tidy(name)

    async def _create(self, call: Call[CreateArgs], run: Serving) -> None:
        if self._is_made(call):
            return
        self._locks[name := call.args["name"]] = anyio.Lock()
        try:
            if (base := await self._main.snapshot()) is None:
                raise CallFailed("GitFailed", f"A worktree cannot be made. {self._main.trouble}")
            async with self._copying:
                contents = await copies.listing(self._main.store, base)
                state = WorktreeState(name, call.n, base, base, await self._links(call.args["link"], contents))
                await self._build(state, contents)
                await self._open(state)
        except CallFailed:
            del self._locks[name]  # The script may try that name again.
            raise

    def _is_made(self, call: Call[Any]) -> bool:
        """Whether this call made its worktree just before a crash. Raises if another call has the name."""
        name = call.ties.worktree
        if name in self._locks and not (name in self._states and self._states[name].made_by == call.n):
            raise CallFailed(
                "InvalidArgument", f'This run already has a worktree named "{name}". Give each its own name.'
            )
        return name in self._locks

    async def reused(self, call: Call[Any], source: PastRun) -> None:
        """Does what the reuse of a call implies for a worktree's folder."""
        name = call.ties.worktree
        if call.kind is CREATE and not self._is_made(call):
            earlier = source.worktrees[name]
            state = replace(earlier, made_by=call.n, discarded=False)
            if earlier.path and Path(earlier.path).is_dir():
                await copies.duplicate(Path(earlier.path), self._folder(name))
            else:
                await self._build(state, await self._recorded(source, earlier))
            await self._open(state)
        elif call.kind is DISCARD:
            await self._discard(name)
        elif call.kind is MERGE and name in self._states:  # A dry run may only have pretended to make it.
            await self._tidy(name)

    @asynccontextmanager
    async def using(self, name: str) -> AsyncIterator[Place]:
        """The place for a live call. An unknown worktree is a failure, never the workspace."""
        if name == WORKSPACE:
            yield self._places[name]
            return
        state = self._states.get(name)
        if state is None or state.discarded:
            what = "was discarded" if state else "does not exist"
            raise CallFailed("NotFound", f'The worktree "{name}" {what}. Make one with `await worktree(name)`.')
        self._users[name] += 1
        try:
            async with self._locks[name]:
                if state.path is None:
                    tree = await self._tracked(name).scanner.tree()
                    await self._build(state, await copies.listing(self._main.store, tree))
                    with anyio.CancelScope(shield=True):
                        await self._tracked(name).start()
                        self._store(state, path=str(self._folder(name)))
            yield self._places[name]
        finally:
            self._users[name] -= 1

    def peek(self, name: str, path: str) -> Version:
        """A path's version now, in the workspace or a worktree."""
        return self._tracked(name).peek(path)

    async def _diff(self, name: str) -> str:
        store, cap = self._main.store, self._limits.git_diff_bytes
        patch = await store.patch(await store.diff(self._states[name].base, await self._tree(name)))
        if len(utf8(patch)) > cap:
            advice = "Read single files with `read`, or run `git diff --stat` in it."
            raise CallFailed(
                "WorldReadCapExceeded", f"The worktree's diff is over {size(cap)} (git_diff_bytes). {advice}"
            )
        return patch

    async def _merge(self, call: Call[NameArgs], run: Serving) -> dict[str, Any]:
        name, main = call.args["name"], self._main
        async with self.using(name), self._merging:
            state, tree = self._states[name], await self._tree(name)
            paths = {*await main.store.diff(state.base, tree), *await main.store.diff(state.merged, tree)}
            # An amend must notice the revert of a path that this merge finds already in place.
            run.record(Saw(sorted(paths)))
            # A stop must not leave half of it in the workspace, and no file tool may write between plan and write.
            with anyio.CancelScope(shield=True):
                async with main.writing(call.n, paths, changed_only=True):
                    plan = await main.plan_merge(state.base, state.merged, tree, state.displaced)
                    if plan.conflicts:
                        return {"merged": False, "changed": [], "conflicts": plan.conflicts}
                    try:
                        await main.restore_all_or_none(plan.versions)
                    except FanfoldError as error:
                        raise CallFailed("GitFailed", f"Nothing was merged. {error.message}") from error
                self._store(state, merged=tree, displaced=plan.displaced)
        await self._tidy(name)
        before_a_stop = self._places.wrote[call.n].wrote.keys() & paths
        return {"merged": True, "changed": sorted({*plan.versions, *before_a_stop}), "conflicts": []}

    async def _discard(self, name: str) -> None:
        if state := self._states.get(name):
            self._store(state, discarded=True)
            await self._tidy(name)

    async def close(self, *, keep_work: bool, resumable: bool) -> None:
        """With `keep_work`, leaves the folders that hold unmerged work, or that a resume could not make again."""
        for name in self._states:
            with suppress(FanfoldError, OSError):
                if not keep_work:
                    await self._put_away(name)
                elif name in self._places:
                    await self._tidy(name, for_good=not resumable)
        kept = {self._folder(name).name for name, state in self._states.items() if state.path}
        with suppress(OSError):
            for folder in self._home.iterdir():
                if folder.name not in kept:  # The run ended while it was being made.
                    await run_sync(copies.delete, folder)
            self._home.rmdir()

    async def _tidy(self, name: str, *, for_good: bool = False) -> None:
        """Until the run is over, a later call may need the ignored files, which could not be made again."""
        state = self._states[name]
        async with self._locks[name]:
            if not state.path or self._users[name]:
                return
            if state.discarded or (
                await self._tree(name) == state.merged and (for_good or not await self._holds_ignored(state))
            ):
                await self._put_away(name)

    async def _holds_ignored(self, state: WorktreeState) -> bool:
        folder = self._folder(state.name)
        return folder.is_dir() and await copies.holds_ignored(folder, state.links)

    async def _put_away(self, name: str) -> None:
        state = self._states[name]
        with anyio.CancelScope(shield=True):
            self._store(state, path=None, lost_ignored=state.lost_ignored or await self._holds_ignored(state))
            if name in self._places:  # A fleet would otherwise hold a descriptor for every worktree it ever had.
                await self._tracked(name).scanner.aclose()
            await copies.remove(self._folder(name))

    async def _open(self, state: WorktreeState) -> None:
        self._locks.setdefault(state.name, anyio.Lock())
        with anyio.CancelScope(shield=True):
            lost = state.lost_ignored and not await self._holds_ignored(state)
            folder, linked = self._folder(state.name), [self._workspace / link for link in state.links]
            place = await self._places.open(state.name, folder, linked)
            self._states[state.name] = state
            self._store(state, path=str(folder), lost_ignored=lost)
        await self._surveys.survey(state.name, place, lambda run: Place(folder.parents[1] / run / folder.name), lost)

    async def _build(self, state: WorktreeState, contents: dict[str, Version]) -> None:
        await copies.build(
            self._folder(state.name), self._main.store, state.base, contents, self._workspace, state.links
        )

    async def _recorded(self, run: PastRun, state: WorktreeState) -> dict[str, Version]:
        """A worktree's contents, as a run left them."""
        known = run.files[state.name]
        contents = await copies.listing(self._main.store, (known.snapshot and known.snapshot.tree) or state.base)
        contents |= {path: after for path, (_, after) in known.own.items()}
        contents |= {path: versions[-1] for path, versions in known.seen.items()}
        return {
            path: version for path, version in contents.items() if version and is_file(path) and path not in state.links
        }

    async def _links(self, wanted: list[str], contents: dict[str, Version]) -> list[str]:
        links = set()
        for given in wanted:
            link = Path(given).as_posix()
            if Path(link).is_absolute() or {"..", ".git"} & set(Path(link).parts):
                raise CallFailed(
                    "OutsideWorkspace", f"{given!r} cannot be linked. Give a folder relative to the workspace."
                )
            self._main.resolve(str(Path(link).parent))
            if link in contents or not (self._workspace / link).exists():
                continue
            is_copied = link == "." or any(path.startswith(f"{link}/") for path in contents)
            if is_copied or not await copies.is_ignored(self._workspace, link):
                advice = (
                    "Sharing it would let work reach the workspace unmerged. Drop it from `link`, or add it to "
                    ".gitignore."
                )
                raise CallFailed("InvalidArgument", f"git does not ignore {given!r}. {advice}")
            links.add(link)
        return sorted(link for link in links if not any(link.startswith(f"{other}/") for other in links))

    async def _tree(self, name: str) -> str:
        if (tree := await (place := self._tracked(name)).snapshot()) is None:
            raise CallFailed("GitFailed", f'The worktree "{name}" cannot be read. {place.trouble}')
        return tree

    def _store(self, state: WorktreeState, **changes: Any) -> None:
        for field, value in changes.items():
            setattr(state, field, value)
        self._journal.store(state)

    def _folder(self, name: str) -> Path:
        readable = re.sub("[^A-Za-z0-9]+", "-", name)[-40:].strip("-") or "tree"
        return self._home.resolve() / f"{readable}-{digest(name)[:10]}"

    def _tracked(self, name: str) -> TrackedPlace:
        place = self._places[name]
        assert isinstance(place, TrackedPlace), "a run that has worktrees has snapshots"
        return place

    @property
    def _main(self) -> TrackedPlace:
        return self._tracked(WORKSPACE)
