"""A run's cluster: the connection to it, its nodes, and the reservations that commands hold on them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from fanfold.cluster import reaching
from fanfold.cluster.bridge_line import BridgeLine
from fanfold.cluster.git_history import GitHistory
from fanfold.cluster.node import Node
from fanfold.cluster.placement import Claim, Placement
from fanfold.cluster.wire import PING_SECONDS, Gone, Greeting, Machine, Size
from fanfold.contract.entries import WorktreeState
from fanfold.contract.errors import FanfoldError, Halt
from fanfold.contract.limits import size as in_bytes
from fanfold.contract.settings import Settings
from fanfold.contract.values import listing, shorten
from fanfold.workspace import environment
from fanfold.workspace.confinement import can_confine

_ANY = Size(0, 0)
_MOST_LOSSES = 3


class Lease(NamedTuple):
    node: Node
    claim: Claim
    reservation: int


class Cluster:
    """Its methods raise Halt when it is lost, or cannot do what is asked."""

    def __init__(
        self, settings: Settings, workspace: Path, folder: Path, tell: Callable[[str], None], *, has_shells: bool
    ) -> None:
        """`folder` is that of the run's worktrees."""
        self._has_shells = has_shells
        self._settings = settings
        self._head = settings.head or ""
        self._workspace = workspace
        self._tell = tell
        self._told: set[str] = set()
        self.history = GitHistory(folder.resolve() / ".history")
        self.placement = Placement()
        self.keys = itertools.count(1)
        self._tasks: TaskGroup
        self._line: BridgeLine | None = None
        self._connecting = anyio.Lock(fast_acquire=True)
        self._is_connected = False
        self._trouble: str | None = None
        self._nodes: dict[str, Node] = {}
        self._starting: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._failed_starts: defaultdict[str, int] = defaultdict(int)
        self._barred: dict[str, str] = {}
        self._spare: dict[int, tuple[str, Size, float]] = {}
        """The reservations that are kept for the next command, each with the time since when."""

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """On the way out, every node that can be reached has ended its commands and removed its folders."""
        async with anyio.create_task_group() as self._tasks:
            try:
                yield
            finally:
                if self._line:
                    self._line.give_up("the run has ended")
                self._tasks.cancel_scope.cancel()

    def tell(self, message: str) -> None:
        """Once in a run."""
        if message not in self._told:
            self._told.add(message)
            self._tell(message)

    async def connect(self) -> None:
        """Joins it, and sees that at least one node can serve."""
        async with self._connecting:
            if not self._line:
                self._line = await BridgeLine.open(self._tasks)
                await self._ask("join", self._head)
                self._take(await self._ask("machines"))
                self._tasks.start_soon(self._watch)
            while not (self._is_connected or self._trouble):
                with suppress(Gone):
                    await self._node((await self._await_fit(_ANY, "a worktree"))[0])
                    self._is_connected = True
        if self._trouble:
            raise Halt("interrupted", self._trouble)

    async def admit(self, state: WorktreeState) -> None:
        """Before anything is spent on a worktree."""
        if state.links:
            what = f'"{state.name}" links {listing(state.links)}.'
            raise Halt("interrupted", f"{what} {reaching.NO_LINKS} {reaching.STAY_HERE}")
        await self.connect()
        await self._await_fit(Size(state.cpus, state.memory), f'the worktree "{state.name}"')

    async def lease(self, state: WorktreeState, on: Node | None, is_urgent: bool) -> Lease:
        """Waits for room on the node that has the worktree, or if there is none, on any."""
        size, began = Size(state.cpus, state.memory), anyio.current_time()
        while True:
            await self.admit(state)
            claim = self.placement.claim(size, on.machine.id if on and not on.gone else None, is_urgent)
            lease, was_granted = None, False
            try:
                while not claim.granted.is_set():
                    with anyio.move_on_after(5 * PING_SECONDS):
                        await claim.granted.wait()
                    await self.admit(state)
                was_granted = True
                if lease := await self._take_up(claim):
                    return lease
            finally:
                if not lease:
                    self.placement.give_back(claim, was_refused=was_granted)
            if anyio.current_time() - began > self._settings.limits.node_wait_seconds:
                self.tell("Worktrees are waiting for room, since other work holds the cluster's CPUs or memory.")

    async def _take_up(self, claim: Claim) -> Lease | None:
        if not (machine := self.placement.machines.get(claim.machine or "")):
            return None
        try:
            node = await self._node(machine)
        except Gone:
            return None
        spares = [key for key, (there, *_) in self._spare.items() if there == machine.id]
        for key in spares:
            if self._spare[key][1] == claim.size:
                del self._spare[key]
                return Lease(node, claim, key)
        self._release(spares)
        with anyio.CancelScope(shield=True):
            is_reserved = await self._ask("reserve", key := next(self.keys), machine.id, claim.size)
        return Lease(node, claim, key) if is_reserved else None

    def give_back(self, lease: Lease) -> None:
        self._spare[lease.reservation] = lease.node.machine.id, lease.claim.size, anyio.current_time()
        self.placement.give_back(lease.claim)

    def _release(self, reservations: list[int]) -> None:
        for key in reservations:
            del self._spare[key]
            self._tasks.start_soon(self._try, "release", key)

    async def _await_fit(self, size: Size, what: str) -> list[Machine]:
        deadline = anyio.current_time() + (patience := self._settings.limits.node_wait_seconds)
        while not (machines := self.placement.could_fit(size)):
            if self._trouble:
                raise Halt("interrupted", self._trouble)
            lack, advice = self._lack(size)
            self.tell(f"{lack} The run waits {patience:g} s for one to join (node_wait_seconds).")
            if anyio.current_time() > deadline:
                advice = f"{advice}. Then resume the run. {reaching.STAY_HERE}"
                raise Halt("interrupted", f"There is no room for {what}. {lack} {advice}")
            await anyio.sleep(PING_SECONDS / 4)
        return machines

    def _lack(self, size: Size) -> tuple[str, str]:
        """With what to do about it."""
        if self._barred and not self.placement.could_fit(_ANY):
            why = shorten(min(self._barred.values()).strip().rstrip("."), 500)
            return f"No worker of the cluster at {self._head} can be used: {why}.", "Put that right there"
        cpus = "a CPU" if size.cpus in (0, 1) else f"{size.cpus:g} CPUs"
        memory = f" and {in_bytes(int(size.memory))} of memory" * bool(size.memory)
        advice = "Start a worker" + ", or amend with less" * bool(self.placement.could_fit(_ANY))
        return f"No node of the cluster at {self._head} has {cpus}{memory}.", advice

    async def _node(self, machine: Machine) -> Node:
        """Raises Gone."""
        async with self._starting[machine.id]:
            if machine.id in self._barred:
                raise Gone(self._barred[machine.id])
            if machine.id not in self._nodes:
                node = Node(next(self.keys), machine, self._ask, self._lose)
                try:
                    await self._ask("start", node.key, machine.id)
                    settings, withheld = self._settings, environment.withheld()
                    greeting = Greeting(self._workspace, settings.namespaces, withheld, list(settings.writable))
                    is_confined = await node.call("greet", greeting)
                except Gone as gone:
                    self._failed_starts[machine.id] += 1
                    if gone.for_good or self._failed_starts[machine.id] >= _MOST_LOSSES:
                        self._bar(machine, gone.why)
                    raise
                if self._has_shells and not is_confined and can_confine(moves=True):
                    self._bar(machine, "it cannot confine agents' shells, as this machine does: that takes Landlock")
                    self._tasks.start_soon(self._try, "stop", node.key)
                    raise Gone(self._barred[machine.id])
                self._nodes[machine.id] = node
            return self._nodes[machine.id]

    def _bar(self, machine: Machine, why: str) -> None:
        self._barred[machine.id] = why
        self.tell(f"The node at {machine.address} is not used: {shorten(why.strip().rstrip('.'), 500)}.")
        self._take(list(self.placement.machines.values()))

    def _lose(self, node: Node, gone: Gone) -> None:
        if node.gone:
            return
        node.gone = gone
        self._tasks.start_soon(self._try, "stop", node.key)
        if gone.for_good:
            self._bar(node.machine, gone.why)
        if self._nodes.get(node.machine.id) is node:
            del self._nodes[node.machine.id]
            if not gone.for_good and self.placement.settled[node.machine.id]:
                self._tell(f"The node at {node.machine.address} was lost: {gone.why}. Its worktrees go on elsewhere.")

    def _take(self, machines: list[Machine]) -> None:
        self.placement.update(machine for machine in machines if machine.id not in self._barred)

    async def _watch(self) -> None:
        with suppress(Halt, FanfoldError):
            while True:
                await anyio.sleep(PING_SECONDS)
                idle_since = anyio.current_time() - PING_SECONDS
                self._release([key for key, (*_, since) in self._spare.items() if since < idle_since])
                self._take(await self._ask("machines"))
                for node in [node for key, node in self._nodes.items() if key not in self.placement.machines]:
                    self._lose(node, Gone("it has left the cluster"))

    async def _try(self, name: str, *given: object) -> None:
        with suppress(Halt, Gone):
            await self._ask(name, *given)

    async def _ask(self, name: str, *given: object) -> Any:
        assert self._line
        try:
            return await self._line.ask(name, *given)
        except ConnectionError as error:
            self._line.give_up(why := shorten(" ".join(str(error).split()), 500).rstrip("."))
            lost = (
                f"The cluster at {self._head} was lost: {why}. Finished work is kept. Resume the run once it is back, "
                f"with --cluster if its address has changed. {reaching.STAY_HERE}"
            )
            self._trouble = self._trouble or (lost if self._is_connected else reaching.unreachable(self._head, why))
            raise Halt("interrupted", self._trouble) from None
