"""A worktree's folder on a node: kept the same as the coordinator's, and where its commands run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from fanfold.cluster.staying import Staying
from fanfold.cluster.wire import Report
from fanfold.workspace import children, copies, leftovers
from fanfold.workspace.actors import AGENTS
from fanfold.workspace.commands import Commands, Finished
from fanfold.workspace.copying.layers import Layers
from fanfold.workspace.copying.ledger import FOLDER, Edits, Ledger
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.copying.routes import Routes
from fanfold.workspace.copying.setups import Recipe, Setups
from fanfold.workspace.launching import Invoked, Shell
from fanfold.workspace.lingering import Background
from fanfold.workspace.snapshots.objects import Objects


class Origin(NamedTuple):
    """Paths on the coordinator."""

    top: Path
    workspace: Path | None
    """None if the node has a folder at that path too, which its routes then keep commands from."""


class NodeCopy:
    """Scripts and agents know only the coordinator's path for it, so it can be made again on any node."""

    def __init__(self, origin: Origin, layers: Layers, routes: Routes, objects: Objects) -> None:
        self.layers = layers
        self._origin = origin
        self._routes = routes
        self._ledger = Ledger(layers.top, objects)
        self._staying = Staying(self._ledger, layers)
        self._lock = anyio.Lock(fast_acquire=True)
        self._lingering: dict[int, Background] = {}
        self._recipe: Recipe | None = None
        self._paths = {str(origin.top): str(layers.top)}
        """By the coordinator's path for a folder: this node's."""

    @property
    def is_quiet(self) -> bool:
        """Whether nothing that its commands left is still running."""
        return not any(left.alive for left in self._lingering.values())

    async def fill(self, edits: Edits, lenders: list[Path], spare: NodeCopy | None) -> None:
        """It takes over the folder of a `spare`."""
        top = self.layers.top

        def fill() -> None:
            top.parent.mkdir(parents=True)
            if spare:
                self._ledger, self._staying = spare._ledger, Staying(spare._ledger, self.layers)
                self._ledger.recycle(top, edits)
                copies.delete(spare.layers.top.parent)
            else:
                top.mkdir()
                self._ledger.apply(edits)
            if (top / ".git/objects").is_dir():
                (top / ".git/objects/info").mkdir(exist_ok=True)
                (top / ".git/objects/info/alternates").write_text("".join(f"{folder}\n" for folder in lenders))

        await run_sync(fill)
        await children.git(top, "--git-dir=.git", "update-index", "-q", "--refresh")  # It has other files' stat data.

    async def set_up(self, recipe: Recipe, setups: Setups) -> None:
        async with self._lock:
            await setups.supply(recipe, self.layers)
        self._recipe = recipe

    async def exchange(self, theirs: Edits) -> Report:
        """Where both sides have changed a path, the coordinator's change stands."""
        self._lingering = {ticket: left for ticket, left in self._lingering.items() if left.alive}
        lingering, ledger, prefix = set(self._lingering), self._ledger, self.layers.prefix

        def exchange() -> Report:
            ours = {path: now for path, now in ledger.account(self._staying.walk()).items() if path not in theirs}
            ledger.apply(theirs)
            there = sorted(path.removeprefix(prefix) for path in self._staying.paths if not leftovers.is_cache(path))
            packages = self.layers.added_packages()
            return Report(ours, there, sorted(self.layers.provided.entries), packages, lingering)

        async with self._lock:
            return await run_sync(exchange)

    async def guard(self, globs: list[str], setups: Setups) -> None:
        self._staying.guarded.update(globs)
        async with self._lock:
            await run_sync(self.layers.provided.take_back, globs)
        await self.completed(setups)

    async def completed(self, setups: Setups) -> Path:
        """Its root, once that has all that its `setup` makes."""
        if self._recipe and self.layers.provided.is_incomplete:
            await self.set_up(self._recipe, setups)
        return self.layers.root

    async def run(
        self, ticket: int, invoked: Invoked, commands: Commands, shell: Callable[[Shell], Shell], setups: Setups
    ) -> tuple[Finished, bool]:
        """With whether it has left anything running."""
        invoked = self._moved(invoked, shell)
        await self.completed(setups)
        async with self._lock:
            enclosure = await self._routes.enclose(invoked.argv, invoked.variables, invoked.process, self._is_copied)
        try:
            finished = await invoked.run(commands, enclosure, self.layers.root)
        finally:
            self._routes.repair(invoked.argv, invoked.variables)
        if finished.background:
            self._lingering[ticket] = finished.background
        stdout, stderr = map(self.as_known, (finished.stdout, finished.stderr))
        return replace(finished, stdout=stdout, stderr=stderr, background=None), finished.background is not None

    def as_known(self, text: str) -> str:
        for theirs, ours in self._paths.items():
            text = text.replace(ours, theirs)
        return text

    def _as_here(self, text: str) -> str:
        for theirs, ours in self._paths.items():
            text = text.replace(theirs, ours)
        return text

    def _moved(self, invoked: Invoked, shell: Callable[[Shell], Shell]) -> Invoked:
        workspace = self._origin.workspace
        may_write_it_down = invoked.process.part in AGENTS and "<<" in invoked.process.text
        remap = Remapping({workspace: self.layers.root} if workspace and not may_write_it_down else {})
        here, own = self._as_here, invoked.shell and shell(invoked.shell)
        if invoked.shell and own:
            self._paths[str(invoked.shell.scratch.parent)] = str(own.scratch.parent)
        return replace(
            invoked,
            argv=[remap(here(word)) for word in invoked.argv],
            env={name: remap(here(text)) for name, text in invoked.env.items()},
            stdin=invoked.stdin and here(invoked.stdin),
            shell=own,
        )

    def _is_copied(self, path: str) -> bool:
        version = self._ledger.held.get(self.layers.prefix + path.rstrip("/"))
        return version is not None and (version == FOLDER) == path.endswith("/")
