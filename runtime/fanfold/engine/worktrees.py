"""A run's worktrees: making them, forking them for an amend, merging them, and clearing them away.

A worktree's contents are always in the journal, so its folder can be removed as soon as its work is merged, and made
again if anything needs it after all.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.changes import Version, is_file
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.limits import size
from fanfold.contract.values import digest, utf8
from fanfold.engine.job import Job
from fanfold.engine.places import Places
from fanfold.replay.record import Record
from fanfold.workspace import copies, files, merging
from fanfold.workspace.place import Place, TrackedPlace


@dataclass
class _State:
    """A `worktree` event. `base` is the tree that it began as, and `merged` what it held when it was last merged."""

    name: str
    made_by: int
    base: str
    merged: str
    links: list[str] = field(default_factory=list)
    displaced: merging.Displaced = field(default_factory=dict)
    path: str | None = None
    """Its folder, unless that has been removed."""
    discarded: bool = False
    lost_ignored: bool = False
    """Whether it lacks files that git ignores, because its folder was removed with them."""


class Worktrees:
    def __init__(self, job: Job, places: Places, survey: Callable[[str, bool], Awaitable[None]]) -> None:
        """`survey` is told of each worktree that comes into use, and whether ignored files were lost from it."""
        self._job = job
        self._places = places
        self._survey = survey
        self._states = _states(job.record)
        self._locks: dict[str, anyio.Lock] = {}
        self._users: Counter[str] = Counter()
        self._merging = anyio.Lock()
        self._copying = anyio.Semaphore(4)

    async def take_up(self) -> None:
        """Opens the worktrees of a run that is being resumed."""
        for name, state in self._states.items():
            if not (state.path and self._folder(name).is_dir()):
                await self._build(state, await self._recorded(self._job.record, state))
            await self._open(state)
            if state.discarded or state.merged != state.base:
                await self._tidy(name)

    async def create(self, call: Call) -> None:
        if self._is_made(call):
            return
        self._locks[name := call.args["name"]] = anyio.Lock()
        try:
            if (base := await self._main.snapshot()) is None:
                raise CallFailed("GitFailed", f"A worktree cannot be made. {self._main.trouble}")
            async with self._copying:
                contents = await copies.listing(self._main.store, base)
                state = _State(name, call.n, base, base, await self._links(call.args["link"], contents))
                await self._build(state, contents)
                await self._open(state)
        except CallFailed:
            del self._locks[name]  # The script may try that name again.
            raise

    def _is_made(self, call: Call) -> bool:
        """Whether this call made its worktree just before a crash. Raises if another call has the name."""
        name = call.args["name"]
        if name in self._locks and not (name in self._states and self._states[name].made_by == call.n):
            raise CallFailed(
                "InvalidArgument", f'This run already has a worktree named "{name}". Give each its own name.'
            )
        return name in self._locks

    async def reused(self, call: Call, source: Record) -> None:
        """Does what the reuse of a call implies for a worktree's folder."""
        name = call.args["name"]
        if call.kind == "worktree" and not self._is_made(call):
            earlier = _states(source, name)[name]
            state = replace(earlier, made_by=call.n, discarded=False)
            if earlier.path and Path(earlier.path).is_dir():
                await copies.duplicate(Path(earlier.path), self._folder(name))
            else:
                await self._build(state, await self._recorded(source, earlier))
            await self._open(state)
        elif call.kind == "worktree.discard":
            await self.discard(name)
        elif call.kind == "worktree.merge" and name in self._states:  # A dry run may only have pretended to make it.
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

    def linked(self, name: str) -> list[Path]:
        return [self._job.workspace / link for link in self._states[name].links] if name in self._states else []

    async def diff(self, name: str) -> str:
        store, cap = self._main.store, self._job.settings.limits.git_diff_bytes
        patch = await store.patch(await store.diff(self._states[name].base, await self._tree(name)))
        if len(utf8(patch)) > cap:
            advice = "Read single files with `read`, or run `git diff --stat` in it."
            raise CallFailed(
                "WorldReadCapExceeded", f"The worktree's diff is over {size(cap)} (git_diff_bytes). {advice}"
            )
        return patch

    async def merge(self, call: Call) -> dict[str, Any]:
        name, main = call.args["name"], self._main
        async with self.using(name), self._merging:
            state, tree = self._states[name], await self._tree(name)
            paths = {*await main.store.diff(state.base, tree), *await main.store.diff(state.merged, tree)}
            # An amend must notice the revert of a path that this merge finds already in place.
            self._job.journal.append("saw", {"paths": sorted(paths)}, call.n)
            # A stop must not leave half of it in the workspace, and no file tool may write between plan and write.
            with anyio.CancelScope(shield=True):
                async with main.writing(call.n, paths, changed_only=True):
                    plan = await merging.plan(main.store, main.root, state.base, state.merged, tree, state.displaced)
                    if plan.conflicts:
                        return {"merged": False, "changed": [], "conflicts": plan.conflicts}
                    await _restore_all_or_none(main, plan.versions)
                self._store(state, merged=tree, displaced=plan.displaced)
        await self._tidy(name)
        before_a_stop = self._places.wrote[call.n].wrote.keys() & paths
        return {"merged": True, "changed": sorted({*plan.versions, *before_a_stop}), "conflicts": []}

    async def discard(self, name: str) -> None:
        if state := self._states.get(name):
            self._store(state, discarded=True)
            await self._tidy(name)

    async def close(self, resumable: bool) -> None:
        """Leaves only the folders that hold unmerged work, or that a resume could not make again."""
        for name in self._states:
            with suppress(FanfoldError, OSError):
                if self._job.mode != "run":
                    await self._put_away(name)
                elif name in self._places:
                    await self._tidy(name, for_good=not resumable)
        if self._job.worktrees:
            kept = {self._folder(name).name for name, state in self._states.items() if state.path}
            with suppress(OSError):
                for folder in self._job.worktrees.iterdir():
                    if folder.name not in kept:  # The run ended while it was being made.
                        await run_sync(copies.delete, folder)
                self._job.worktrees.rmdir()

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

    async def _holds_ignored(self, state: _State) -> bool:
        folder = self._folder(state.name)
        return folder.is_dir() and await copies.holds_ignored(folder, state.links)

    async def _put_away(self, name: str) -> None:
        state = self._states[name]
        with anyio.CancelScope(shield=True):
            self._store(state, path=None, lost_ignored=state.lost_ignored or await self._holds_ignored(state))
            if name in self._places:  # A fleet would otherwise hold a descriptor for every worktree it ever had.
                await self._tracked(name).scanner.aclose()
            await copies.remove(self._folder(name))

    async def _open(self, state: _State) -> None:
        self._locks.setdefault(state.name, anyio.Lock())
        with anyio.CancelScope(shield=True):
            lost = state.lost_ignored and not await self._holds_ignored(state)
            await self._places.open(state.name, folder := self._folder(state.name))
            self._states[state.name] = state
            self._store(state, path=str(folder), lost_ignored=lost)
        await self._survey(state.name, lost)

    async def _build(self, state: _State, contents: dict[str, Version]) -> None:
        await copies.build(
            self._folder(state.name), self._main.store, state.base, contents, self._job.workspace, state.links
        )

    async def _recorded(self, record: Record, state: _State) -> dict[str, Version]:
        """A worktree's contents, as a run left them."""
        known = record.files[state.name]
        contents = await copies.listing(self._main.store, (known.snapshot or {}).get("tree") or state.base)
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
            files.resolve(self._job.workspace, str(Path(link).parent))
            if link in contents or not (self._job.workspace / link).exists():
                continue
            is_copied = link == "." or any(path.startswith(f"{link}/") for path in contents)
            if is_copied or not await copies.is_ignored(self._job.workspace, link):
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

    def _store(self, state: _State, **changes: Any) -> None:
        vars(state).update(changes)
        self._job.journal.record("worktree", asdict(state))

    def _folder(self, name: str) -> Path:
        assert self._job.worktrees
        readable = re.sub("[^A-Za-z0-9]+", "-", name)[-40:].strip("-") or "tree"
        return self._job.worktrees.resolve() / f"{readable}-{digest(name)[:10]}"

    def _tracked(self, name: str) -> TrackedPlace:
        place = self._places[name]
        assert isinstance(place, TrackedPlace), "a run that has worktrees has snapshots"
        return place

    @property
    def _main(self) -> TrackedPlace:
        return self._tracked(WORKSPACE)


def _states(record: Record, only: str | None = None) -> dict[str, _State]:
    latest = {entry.data["name"]: entry.data for entry in record.others if entry.type == "worktree"}
    return {name: _State(**data) for name, data in latest.items() if only in (None, name)}


async def _restore_all_or_none(place: TrackedPlace, versions: dict[str, Version]) -> None:
    before = {path: place.store.version(place.root, path) for path in versions}
    try:
        await place.store.restore(place.root, versions)
    except FanfoldError as error:
        written = {path: old for path, old in before.items() if place.store.peek(place.root, path) != old}
        await place.store.restore(place.root, written)
        raise CallFailed("GitFailed", f"Nothing was merged. {error.message}") from error
