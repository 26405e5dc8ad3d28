"""A worktree's place on a node: its turn to run there, and keeping the folder there the same as the one here."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.cluster.node import Node
from fanfold.cluster.nodes import Cluster, Lease
from fanfold.cluster.wire import Gone, Report
from fanfold.contract.entries import WorktreeState
from fanfold.contract.errors import Halt
from fanfold.contract.limits import size
from fanfold.contract.values import listing
from fanfold.workspace.copying.ledger import Edits, Ledger, blobs_of
from fanfold.workspace.copying.setups import Recipe, Source
from fanfold.workspace.snapshots.objects import KEPT_BYTES, Objects
from fanfold.workspace.snapshots.sightings import Sighting


class Berth:
    """Methods raise Gone or Halt. Nothing may write to the folder here during `look`, `open` or `exchange`."""

    def __init__(
        self, cluster: Cluster, state: WorktreeState, top: Path, objects: Objects, is_private: Callable[[str], bool]
    ) -> None:
        """`is_private` tells the paths from `top` that each machine has its own of."""
        self._cluster = cluster
        self._state = state
        self._top = top
        self._objects = objects
        self._is_private = is_private
        self.ledger = Ledger(top, objects)
        self.node: Node | None = None
        """Where it was last opened."""
        self._key = 0
        self._lease: Lease | None = None
        self._holders = 0
        self._leasing = anyio.Lock(fast_acquire=True)

    @property
    def is_open(self) -> bool:
        return self.node is not None and not self.node.gone

    @asynccontextmanager
    async def held(self, is_urgent: bool) -> AsyncIterator[Node]:
        """Commands that overlap share one reservation, since one may be waiting for another."""
        self._holders += 1
        try:
            async with self._leasing:
                if self._lease and self._lease.node.gone:
                    self._give_back()
                self._lease = self._lease or await self._cluster.lease(self._state, self.node, is_urgent)
            yield self._lease.node
        finally:
            self._holders -= 1
            if not self._holders:
                self._give_back()

    def _give_back(self) -> None:
        if lease := self._lease:
            self._lease = None
            self._cluster.give_back(lease)

    def forget(self) -> None:
        """What it knows of the folder here."""
        self.ledger = Ledger(self._top, self._objects)

    async def look(self, known: Mapping[str, Sighting] | None = None) -> Edits:
        """What has changed here."""
        ledger = self.ledger
        return await run_sync(lambda: ledger.account(ledger.walk(lambda path, _: self._is_private(path)), known))

    async def open(self, node: Node) -> None:
        await self.close()
        await self.look()
        borrowed = await self._cluster.history.cover(self._top, self._state.commit)
        await node.send_history(self._cluster.history.packs)
        blobs = blobs_of(self.ledger.held)
        await node.send(self._objects, {*blobs, *(n for n in borrowed if n not in blobs and self._objects.has(n))})
        await node.call("open", key := next(self._cluster.keys), self._top, self._state.prefix, self.ledger.held)
        self.node, self._key = node, key
        self._cluster.placement.settled[node.machine.id] += 1

    async def set_up(self, recipe: Recipe) -> None:
        """That runs on the files that the worktree began with, some of which it may no longer have."""
        assert self.node
        sources = [await self._within_reach(source, recipe.present) for source in recipe.sources]
        await self.node.send(self._objects, {name for source in sources for name in blobs_of(source.contents)})
        await self.call("set_up", replace(recipe, sources=sources))

    async def _within_reach(self, source: Source, present: Mapping[str, str]) -> Source:
        """Less the files whose bytes neither a snapshot nor the worktree has."""
        changed = source.contents.items() - present.items()
        lost = sorted(await run_sync(lambda: [path for path, was in changed if self._objects.contents(was) is None]))
        if lost:
            what = f'The setup of "{self._state.name}" ran without {listing(lost)}'
            self._cluster.tell(f"{what}. A node has a file of over {size(KEPT_BYTES)} only until it is changed.")
        return source.without(lost)

    async def exchange(self, ours: Edits) -> Report:
        """Sends what `look` gave, and takes the node's changes. Nothing is written here until all have come."""
        assert self.node
        with anyio.CancelScope(shield=True):
            await self.node.send(self._objects, blobs_of(ours))
            report: Report = await self.call("exchange", ours)
            if report.edits:
                await self.node.fetch(self._objects, blobs_of(report.edits))
                await run_sync(self.ledger.apply, report.edits)
        return report

    async def call(self, name: str, *given: object) -> Any:
        assert self.node
        return await self.node.call(name, self._key, *given)

    async def close(self) -> None:
        if node := self.node:
            self.node = None
            self._cluster.placement.settled[node.machine.id] -= 1
            with suppress(Gone, Halt):
                await node.call("close", self._key)
