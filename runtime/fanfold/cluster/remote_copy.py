"""A worktree whose commands run on a node.

Its folder here stays the one that counts: file tools, scans, guards and merges use it as they would any other. A node
has a twin of it, and their changes are exchanged around each command. So a lost node takes no finished work with it.
"""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import anyio

from fanfold.cluster import node_folder
from fanfold.cluster.berth import Berth
from fanfold.cluster.node import Node
from fanfold.cluster.nodes import Cluster
from fanfold.cluster.wire import Gone, Report
from fanfold.contract import globs
from fanfold.contract.changes import Changes
from fanfold.contract.errors import CallFailed, Halt, NodeLost
from fanfold.contract.limits import Limits
from fanfold.contract.values import listing
from fanfold.workspace import leftovers
from fanfold.workspace.commands import Commands, Finished
from fanfold.workspace.copying.copy_place import CopyPlace
from fanfold.workspace.launching import Invoked, Launch

T = TypeVar("T")

_TRIES = 5
_CUT_SHORT = (
    "The machine that ran this command was lost. How far it got is unknown, and it is not run again. Its changes to "
    "files may be gone, in whole or in part. Look before you repeat anything that acts outside the files."
)


@dataclass(eq=False)
class _LeftRunning:
    """A `Background`."""

    node: Node
    group: int
    was_seen_to_end: bool = False

    @property
    def alive(self) -> bool:
        return not (self.was_seen_to_end or self.node.gone) and self.group in self.node.groups


class RemoteCopy(CopyPlace):
    is_remote = True

    def __init__(self, cluster: Cluster, *as_for_any: Any) -> None:
        super().__init__(*as_for_any)
        self._cluster = cluster
        self._berth = Berth(cluster, self._state, self.top, self.store.objects, self._is_private)
        self._report: Report | None = None
        self._is_set_up_there = self._was_ever_set_up = False
        self._turns = anyio.Semaphore(self._limits.commands_at_once, fast_acquire=True)
        self._opening = anyio.Lock(fast_acquire=True)
        self._in_flight = 0
        self._is_ahead = False
        """Whether fanfold has written files here since the last exchange."""
        self._left: dict[int, _LeftRunning] = {}
        self._loss = ""
        self._told_of_loss: set[str] = set()
        """The agents that know of it."""

    def _is_private(self, path: str) -> bool:
        inner = path.removeprefix(self._state.prefix)
        return self.layers.has(inner) or inner in self.layers.supplied

    async def provide(self) -> None:
        if self.resting:
            return
        await self._cluster.admit(self._state)
        if not self._berth.ledger.held:
            await self._take_stock()
        if self.setup and not (self._is_set_up_there and self._berth.is_open):
            async with self._there():
                pass

    async def _take_stock(self) -> None:
        prefix, files = self._state.prefix, self._inventory.files if self._inventory else {}
        async with self._lock:
            await self._berth.look({prefix + path: sighting for path, sighting in files.items()} if prefix else files)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._turns, self._berth.held(is_urgent=False):
            yield

    @asynccontextmanager
    async def _there(self, *, is_urgent: bool = True) -> AsyncIterator[Node]:
        """Holds room on a node that has the files as they are now."""
        async with AsyncExitStack() as held:
            for tries_left in reversed(range(_TRIES)):
                try:
                    await self._settle_on(node := await held.enter_async_context(self._berth.held(is_urgent)))
                    break
                except Gone as gone:
                    if not tries_left:
                        what = f'{_TRIES} nodes were lost as the worktree "{self._state.name}" was put on them'
                        raise Halt("interrupted", f"{what} ({gone.why}). Put that right, and resume.") from None
            yield node

    async def _settle_on(self, node: Node) -> None:
        async with self._opening:
            if self._berth.node is not node:
                self._note_loss()
                self._is_set_up_there = False
                async with self._lock:
                    self._is_ahead = False
                    await self._berth.open(node)
                if not self.setup:
                    return
            if is_new := bool(self.setup and not self._is_set_up_there):
                await self._set_up_there()
            async with self._lock:
                await self._exchange(looks=True, asks=is_new)

    async def _set_up_there(self) -> None:
        try:
            await self._berth.set_up(await self._recipe())
        except CallFailed as error:
            if not self._was_ever_set_up:
                raise
            # It is no fault of the work's, and an agent that went on would be paid for nothing.
            where = f'"{self._state.name}" could not be set up on another node. Resume the run to try again.'
            raise Halt("interrupted", f"{where} {error.message}") from None
        self._is_set_up_there = self._was_ever_set_up = True

    def _note_loss(self) -> None:
        """Of what was on the node that it had before, in this run or an earlier one."""
        state, had_one = self._state, self._berth.node is not None
        ended = ["what was running in the background"] * any(not left.was_seen_to_end for left in self._left.values())
        if had_one or state.on_node:
            gone = listing([*state.on_node, *ended, "the files in $TMPDIR"])
            self._loss, self._told_of_loss = f"[The workspace has moved to another machine. Gone: {gone}.]\n", set()
        self._write_off(ended)
        self._left, self._report = {}, None

    async def _exchange(self, *, looks: bool = False, asks: bool = True) -> None:
        """With the lock held. Unless it `looks`, only fanfold's own writes here are sent."""
        with anyio.CancelScope(shield=True):
            ours = await self._berth.look() if looks or self._is_ahead else {}
            asked_about, self._is_ahead = list(self._left), False
            if not (ours or asks):
                return
            self._report = report = await self._berth.exchange(ours)
        for ticket in asked_about:
            if ticket not in report.lingering and (left := self._left.pop(ticket, None)):
                left.was_seen_to_end = True
        for message in report.notices:
            self._cluster.tell(message)
        if report.staying != self._state.on_node:
            self._state.on_node = report.staying
            self._note_state(self._state)
        if report.edits:
            self._scanned_at = 0

    async def _keep_up(self) -> None:
        """While something runs there. If the node is lost, that command finds out."""
        if self._berth.is_open and (self._in_flight or self._left):
            with suppress(Gone, Halt):
                await self._exchange()

    @asynccontextmanager
    async def ready(self, invoked: Invoked, commands: Commands) -> AsyncIterator[Launch]:
        async with self._there(is_urgent=invoked.shell is not None) as node:
            self.expect(invoked.process)
            yield partial(self._launch, node, invoked, commands)

    async def _launch(self, node: Node, invoked: Invoked, commands: Commands) -> Finished:
        ticket, group = next(self._cluster.keys), node.group(commands)
        self._in_flight += 1
        try:
            try:
                if self._is_ahead:
                    async with self._lock:
                        await self._exchange()
                finished, lingers = await self._to_its_end(node, ticket, group, invoked)
                if lingers:
                    self._left[ticket] = _LeftRunning(node, group)
                    finished = replace(finished, background=self._left[ticket])
            finally:
                with anyio.CancelScope(shield=True):
                    async with self._lock:
                        self._in_flight -= 1
                        if self._berth.node is not node:
                            raise Gone("the worktree has moved")
                        await self._exchange()
        except Gone:
            message = _CUT_SHORT if invoked.shell else f"The node at {node.machine.address} was lost."
            raise NodeLost(message) from None
        return self._with_news(finished, invoked)

    async def _to_its_end(self, node: Node, ticket: int, group: int, invoked: Invoked) -> tuple[Finished, bool]:
        try:
            ran: tuple[Finished, bool] = await self._berth.call("run", ticket, group, invoked)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True), suppress(Gone, Halt):
                await node.call("cancel", ticket)
            raise
        return ran

    def _with_news(self, finished: Finished, invoked: Invoked) -> Finished:
        if not invoked.shell or (agent := invoked.shell.scratch.name) in self._told_of_loss:
            return finished
        self._told_of_loss.add(agent)
        return replace(finished, stdout=self._loss + finished.stdout)

    async def _find(self) -> Changes:
        await self._keep_up()
        return await super()._find()

    @asynccontextmanager
    async def writing(
        self, call: int | None, paths: Iterable[str], *, changed_only: bool = False
    ) -> AsyncIterator[None]:
        async with super().writing(call, paths, changed_only=changed_only):
            self._is_ahead = True
            yield
        async with self._lock:
            await self._keep_up()

    async def write(self, call: int, path: str, change: Callable[[], bytes], cap: int) -> None:
        provided = tuple(f"{entry}/" for entry in self._report.provided) if self._report else ()
        real = self.resolve(path)
        if self._is_far(real) and (f"{real}/".startswith(provided) or not leftovers.is_source(real)):
            raise CallFailed("OutsideWorkspace", f"{path!r} is installed or built, so a change would not be merged.")
        await super().write(call, path, change, cap)

    async def guard(self, globs: Collection[str]) -> None:
        await super().guard(globs)
        far = [*self._report.staying, *self._report.provided] if self._report else []
        if self._berth.is_open and not all(map(leftovers.is_remade, far)):
            with suppress(Gone, Halt):  # What it had is gone with it.
                await self._berth.call("guard", list(globs))
                async with self._lock:
                    await self._exchange()

    async def changed_in_setup(self) -> list[str]:
        here = await super().changed_in_setup()
        with suppress(Gone, Halt):
            if self.setup and self._berth.is_open:
                return [*here, *await self._berth.call("changed_in_setup")]
        return here

    def led_here(self, text: str) -> str:
        """A log may have the path of its twin."""
        twin = rf"(?:/[\w.@+-]+)*/{node_folder.PREFIX}\w+/worktrees/\d+/{re.escape(self.top.name)}"
        here = super().led_here(text)
        return re.sub(twin, lambda _: str(self.top), here) if node_folder.PREFIX in here else here

    def _is_far(self, path: str) -> bool:
        entries = (*self._report.staying, *self._report.provided) if self._report else ()
        is_here = self._state.prefix + path in self._berth.ledger.held and not (self.root / path).is_dir()
        return not is_here and any(f"{path}/".startswith(f"{entry}/") for entry in entries)

    def _names_far(self, pattern: str | None) -> bool:
        with suppress(ValueError):
            return any(self._is_far(globs.spelled(choice)[0]) for choice in globs.alternatives(pattern or ""))
        return False

    async def _ask_there(self, here: Callable[[], Awaitable[T]], name: str, *given: object) -> T:
        with suppress(Gone):
            found: T = await self._berth.call(name, *given)
            return found
        async with self._there():
            return await here()

    async def fetch(self, path: str, cap: int) -> bytes:
        if self._is_far(real := self.resolve(path)):
            return await self._ask_there(partial(self.fetch, path, cap), "read", real, cap)
        if self._in_flight or self._left:
            await self.scan()
        return await super().fetch(path, cap)

    async def glob(self, pattern: str, limits: Limits) -> list[str]:
        if not self._names_far(pattern):
            return await super().glob(pattern, limits)
        return await self._ask_there(partial(self.glob, pattern, limits), "glob", pattern, limits)

    async def grep(self, pattern: str, glob: str | None, limits: Limits, width: int) -> list[dict[str, Any]]:
        if not self._names_far(glob):
            return await super().grep(pattern, glob, limits, width)
        given = pattern, glob, limits, width
        return await self._ask_there(partial(self.grep, *given), "grep", *given)

    @property
    def holds_ignored(self) -> bool:
        return super().holds_ignored or bool(not self.resting and self._report and self._report.staying)

    def added_packages(self) -> list[str]:
        return sorted({*super().added_packages(), *(self._report.packages if self._report else ())})

    async def retire(self) -> None:
        await self._berth.close()
        await super().retire()
        self._berth.forget()
        self._left, self._report = {}, None
