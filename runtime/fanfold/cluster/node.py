"""One life of a run's service on one node, as the coordinator sees it."""

from __future__ import annotations

import pickle
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.cluster.wire import BATCH_BYTES, Gone, Machine
from fanfold.contract.errors import CallFailed, Halt
from fanfold.workspace.commands import Commands
from fanfold.workspace.snapshots.objects import Objects


class Node:
    """Its methods raise Gone if it is lost, and Halt if the cluster is."""

    def __init__(
        self, key: int, machine: Machine, ask: Callable[..., Awaitable[Any]], lose: Callable[[Node, Gone], None]
    ) -> None:
        self.key = key
        self.machine = machine
        self._ask = ask
        self._lose = lose
        self.gone: Gone | None = None
        self.groups: set[int] = set()
        """Those of its commands' groups that have not been ended."""
        self._has: set[str] = set()
        self._packs = 0
        self._sending = anyio.Lock(fast_acquire=True)

    async def call(self, name: str, *given: object) -> Any:
        if self.gone:
            raise Gone(*self.gone.args)
        try:
            value, failure = pickle.loads(await self._ask("call", self.key, pickle.dumps((name, given))))
        except Gone as gone:
            value, failure = gone, None
        if isinstance(value, Gone):
            self._lose(self, value)
            raise value
        if failure:
            raise CallFailed(*failure)
        return value

    async def send_history(self, packs: Sequence[Path]) -> None:
        with anyio.CancelScope(shield=True):  # Half a pack would spoil the next.
            async with self._sending:
                for pack in packs[self._packs :]:
                    with pack.open("rb") as file:
                        while part := await run_sync(file.read, BATCH_BYTES):
                            await self.call("history", part, len(part) < BATCH_BYTES or not file.peek(1))
                    self._packs += 1

    async def send(self, objects: Objects, names: Collection[str]) -> None:
        """Each reaches it once, and none that is in the history that it has."""
        if self._has.issuperset(names):
            return
        async with self._sending:
            if unknown := [name for name in names if name not in self._has]:
                due = await self.call("missing", unknown) if self._packs else unknown
                while due:
                    sent = await run_sync(objects.send, due, BATCH_BYTES)
                    self._check(await self.call("put", sent), due[: len(sent)])
                    del due[: len(sent)]
                self._has.update(names)

    async def fetch(self, objects: Objects, names: Collection[str]) -> None:
        self._has.update(names)
        due = [name for name in names if not objects.has(name)]
        while due:
            sent = await self.call("get", due)
            self._check(await run_sync(objects.receive, sent), due[: len(sent)])
            del due[: len(sent)]

    def _check(self, received: set[str], names: list[str]) -> None:
        if received != set(names):
            self._lose(self, gone := Gone("a file was damaged on its way, or in the state folder", for_good=True))
            raise gone

    def group(self, commands: Commands) -> int:
        """Stands for these commands there. What they leave running is ended when they are."""
        if (group := commands.number) not in self.groups:
            self.groups.add(group)
            commands.elsewhere.append(partial(self._end, group))
        return group

    async def _end(self, group: int) -> None:
        with suppress(Gone, Halt):
            await self.call("end", group)
        self.groups.discard(group)
