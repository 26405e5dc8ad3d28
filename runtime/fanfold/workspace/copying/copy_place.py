"""A worktree as a place. While no live call needs it, it rests: it has no folder, and its files are a tree's."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.changes import Changes, Version
from fanfold.contract.entries import Checkout, Notice, Seen, WorktreeState, Wrote
from fanfold.contract.errors import CallFailed
from fanfold.contract.settings import Settings
from fanfold.contract.values import listing
from fanfold.workspace.actors import Process
from fanfold.workspace.copying import own_repository
from fanfold.workspace.copying.filling import Inventory, folders_of
from fanfold.workspace.copying.folders import Folders, explained
from fanfold.workspace.copying.ignored_work import IgnoredWork
from fanfold.workspace.copying.layers import Layers
from fanfold.workspace.copying.routes import Routes
from fanfold.workspace.copying.setups import Recipe
from fanfold.workspace.enclosure import Enclosure
from fanfold.workspace.snapshots import Scanner, trees
from fanfold.workspace.snapshots.baseline import Baseline
from fanfold.workspace.tracked_place import TrackedPlace

_CAVEAT = (
    "This ran in a worktree, with nothing to keep it from reading the workspace's own files instead. Editable installs "
    "and workspace packages were pointed at the worktree, but a path that is written anywhere else was not."
)


class Resting(NamedTuple):
    tree: str
    others: dict[str, Version]
    """Files that are known to differ from the tree: those that git ignores, if the tree is exact."""


class CopyPlace(TrackedPlace):
    def __init__(
        self,
        top: Path,
        state: WorktreeState,
        resting: Resting | None,
        folders: Folders,
        home: Path,
        settings: Settings,
        note: Callable[[Notice | Seen | Wrote | Checkout | WorktreeState], None],
    ) -> None:
        """Unless it is `resting`, the folder `top` is there. It keeps `state.followed` up to date."""
        root, original = top / state.prefix, folders.original
        scanner = Scanner(folders.store, root, settings.limits, lasting=False)
        outlying = [*(original.root / link for link in state.links), *[top / ".git"] * bool(state.prefix)]
        super().__init__(root, outlying, folders.store, scanner, note)
        self.top, self.resting = top, resting
        self.setup: Sequence[str] = ()
        self._state = state
        self._note_state = note
        self._folders = folders
        self._home, self._namespaces = home, settings.namespaces
        self._inventory: Inventory | None = None
        self._own_folders: set[str] = set()
        self._preparing = anyio.Lock(fast_acquire=True)
        self._limits = settings.limits
        self._unguarded: set[int] = set()
        self._furnish()

    def _furnish(self) -> None:
        original = self._folders.original
        self.layers = Layers(original, self.top, self._state.prefix, self._state.links)
        self._is_set_up = not self.resting and bool(self._state.provided)
        self.layers.provided.entries.update(self._state.provided if self._is_set_up else ())
        self.ignored = IgnoredWork(self.root, original.root, self.layers, self._is_copied)
        self._routes = Routes(original, self._home, self.layers, namespaces=self._namespaces)

    def _is_copied(self, path: str) -> bool:
        return path in self._own_folders or self.scanner.has(path)

    @property
    def holds_ignored(self) -> bool:
        """Whether it has files that no snapshot records, and that could not be made again, as of the last scan."""
        return bool(self.resting.others if self.resting else self.ignored.left or self.added_packages())

    async def start(self) -> None:
        if self.resting:
            self.tree = self.resting.tree
            return
        await super().start()
        base = await self._folders.listing(self._state.base)
        self._own_folders = folders_of(base)
        await self.follow([*base, *self._state.followed])  # A file that it has had counts, whatever ignores it now.
        self.tree = self.tree and await self.scanner.tree()
        with explained():
            self._folders.original.open_routes()
            await self.layers.lay()
        await run_sync(self.ignored.take_stock)

    async def wake(self) -> None:
        """Makes its folder. Raises CallFailed."""
        assert self.resting
        tree, others = self.resting
        inventory = await self._folders.build(self.top, self._state, tree)
        self._furnish()
        self._inventory, self._own_folders = inventory, inventory.folders
        with explained():
            await self.layers.lay()
            unsettled = {path: sighting for path, sighting in inventory.files.items() if not sighting.settled}
            await self.scanner.start_from(Baseline(tree, inventory.rows), unsettled)
            if others := {path: version for path, version in others.items() if not self.layers.has(path)}:
                await self.restore(
                    {path: v for path, v in others.items() if not v or self.store.objects.contents(v) is not None}
                )
                await self.scanner.scan()
                await self.follow(self._state.followed)
                await run_sync(self.ignored.take_stock)
        self.resting, self.epoch = None, self.epoch + 1
        self._just_scanned()

    async def rest(self) -> str | None:
        """Gives up its folder, as the last scan found it. Returns its tree, unless that cannot be told."""
        tree = await self.scanner.tree()
        others = {path: version for path, version in self._watched.items() if version and not self.scanner.has(path)}
        self.resting = Resting(tree, dict(others))
        await self.scanner.aclose()  # A fleet would otherwise hold a descriptor for every worktree it ever had.
        return None if self.trouble else tree

    async def retire(self) -> None:
        """After `rest`. A folder that a process may still be writing to is of no use to another worktree."""
        is_quiet = not any(background.alive for background in self._lingering)
        inventory, self._inventory, self._own_folders = self._inventory, None, set()
        self._lingering.clear()
        self.scanner.forget()
        await self._folders.retire(self.top, self._state.prefix, inventory if is_quiet else None)

    async def snapshot(self) -> str | None:
        if self.resting:
            return self.resting.tree
        await (self.scan() if self._running else self.scan_unless_just_done())
        return None if self.trouble else await self.scanner.tree()

    def led_here(self, text: str) -> str:
        in_any_run = rf"{re.escape(str(self.top.parents[1]))}/\w+/{re.escape(self.top.name)}"
        return re.sub(in_any_run, lambda _: str(self.top), text)

    def peek(self, path: str) -> Version:
        return self._look(path) if self.resting else super().peek(path)

    def _look(self, path: str) -> Version:
        if self.layers.has(path):
            return None
        if not self.resting:
            return super()._look(path)
        if path in self.resting.others:
            return self.resting.others[path]
        return trees.lookup(self.store.objects, self.resting.tree, [path])[path]

    async def write(self, call: int, path: str, change: Callable[[], bytes], cap: int) -> None:
        if self.layers.has(real := self.resolve(path)):
            raise CallFailed("OutsideWorkspace", f"{path!r} is installed, so a change to it would not be merged.")
        await super().write(call, path, change, cap)
        await self.keep_as_work([real])

    async def keep_as_work(self, paths: Collection[str]) -> None:
        self.ignored.written(paths)
        if not all(map(self.scanner.has, paths)):  # If it is to be followed, the journal must say so before a kill.
            await self.scan()

    @asynccontextmanager
    async def enclosing(
        self, process: Process, argv: Sequence[str], env: Mapping[str, str]
    ) -> AsyncIterator[Enclosure]:
        async with self._preparing:
            with explained():
                enclosure = await self._routes.enclose(argv, env, process, self._is_copied)
        if not (enclosure.mounts or enclosure.unreadable):
            self._unguarded.add(process.call)
        self.expect(process)
        try:
            yield enclosure
        finally:
            self._routes.repair(argv, env)

    async def provide(self) -> None:
        self._write_off([])
        await self.provide_here()

    def _write_off(self, more: list[str]) -> None:
        """What only the node that last ran its commands had."""
        if gone := [*(state := self._state).on_node, *more]:
            what = f'The worktree "{state.name}" has lost {listing(gone)}, which only its last node had.'
            self.note(Notice(f"{what} Only what its `setup` installs is made again."))
            state.lost_ignored, state.on_node = state.lost_ignored or bool(state.on_node), []
            self._note_state(state)

    async def provide_here(self) -> None:
        if self.resting or not (self.setup and (setups := self._folders.setups)):
            return
        if self._is_set_up and not self.layers.provided.is_incomplete:
            return
        recipe = await self._recipe()
        async with self._preparing:
            with explained():
                await setups.supply(recipe, self.layers)
        self._state.provided = sorted(self.layers.provided.entries)
        self._note_state(self._state)
        self._is_set_up, self.epoch = True, self.epoch + 1

    async def _recipe(self) -> Recipe:
        base = self._state.base, await self._folders.listing(self._state.base)
        now = await self._folders.listing(await self.snapshot() or base[0])
        return await run_sync(Recipe.of, self.setup, self.root, base, now, self._limits)

    async def guard(self, globs: Collection[str]) -> None:
        if not (self._folders.setups and self.layers.provided.entries):
            return
        await run_sync(self.layers.provided.take_back, globs)
        await self.provide_here()

    def hidden(self, paths: Iterable[str]) -> set[str]:
        return super().hidden(path for path in paths if not self.layers.provided.holds(path))

    async def changed_in_setup(self) -> list[str]:
        """Some of the files that have been written among those that its `setup` made."""
        return await run_sync(self.layers.provided.written)

    def added_packages(self) -> list[str]:
        """Those that commands have installed in its private layers."""
        return self.layers.added_packages()

    def expect(self, process: Process) -> None:
        self.ignored.starting(process)

    def left_by_agents(self) -> Changes:
        return {path: (None, self.peek(path)) for path in self.ignored.left_by_agents() if not path.endswith("/")}

    async def uncommitted_at_risk(self) -> list[str]:
        return (
            []
            if self.resting or not self._state.commit
            else await own_repository.dropped(self.root, self._state.commit)
        )

    async def ignored_now(self) -> tuple[list[str], int]:
        entries, moment = ([], 0) if self.resting else await super().ignored_now()
        return [entry for entry in entries if not self.layers.has(entry.rstrip("/"))], moment

    def caveat(self, call: int) -> str | None:
        return _CAVEAT if call in self._unguarded else None

    async def _find(self) -> Changes:
        found = await super()._find()
        if self.trouble:
            return found
        gone = {before for before, after in found.values() if after is None}
        work = await run_sync(self.ignored.new_work, self._suspects, gone, self.peek)
        if followed := await self.scanner.follow(work):
            self._state.followed = sorted({*self._state.followed, *followed})
            self._note_state(self._state)
        return {path: (None, now) for path, now in followed.items() if path not in self._watched} | found
