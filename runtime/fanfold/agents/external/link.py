"""JSON-RPC with an agent, over its standard streams."""

from __future__ import annotations

import json
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import anyio
from anyio.abc import TaskGroup

from fanfold.agents.external.fields import text_at
from fanfold.contract.entries import Json
from fanfold.contract.limits import MIB
from fanfold.contract.values import shorten
from fanfold.models.keys import without_keys
from fanfold.models.protocol import PassingFault
from fanfold.models.streams import tool_input
from fanfold.workspace.capture import Capture
from fanfold.workspace.pipes import Pipes

NO_SUCH_METHOD = -32601
_SETUP_SECONDS = 120


class Broken(PassingFault):
    """This process of the agent is of no more use."""


class Declined(Exception):
    """The agent's error, in reply to a request."""

    def __init__(self, error: Any) -> None:
        said = (text_at(error, *keys.split()) for keys in ("message", "data", "data details", "data message"))
        super().__init__(shorten(": ".join(dict.fromkeys(filter(None, said))), 500) or "it gave no reason")
        self.error = error


@dataclass
class Served:
    """A call of one of fanfold's tools, which waits for its result."""

    name: str
    given: Json
    result: str = "The task has ended."
    is_error: bool = True
    done: anyio.Event = field(default_factory=anyio.Event)

    def give(self, result: str, *, is_error: bool) -> None:
        self.result, self.is_error = result, is_error
        self.done.set()


class Link:
    """All that the agent sends comes out of `receive`, in order."""

    def __init__(self, pipes: Pipes, keys: Sequence[str]) -> None:
        """`keys` are blotted out of all that it sends."""
        self._keys = keys
        self.overhear: Callable[[Json], None] = lambda _: None
        self._pipes = pipes
        self._stderr = Capture("stderr", "discard", MIB)
        self._inbox: deque[Json | Served] = deque()
        self._arrived = anyio.Event()
        self._ids = count(1)
        self._is_over = False

    async def pump(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._pipes.drain, self._stderr)
            async for line in self._pipes.lines():
                if message := tool_input(without_keys(line.decode(errors="replace"), self._keys)):
                    self.overhear(message)
                    self.put(message)
            tasks.cancel_scope.deadline = anyio.current_time() + 0.5
        self._is_over = True
        self._arrived.set()

    def put(self, event: Json | Served) -> None:
        self._inbox.append(event)
        self._arrived.set()

    async def receive(self, seconds: float = math.inf) -> Json | Served | None:
        """None if nothing comes in that time. Raises Broken."""
        with anyio.move_on_after(seconds):
            await anyio.lowlevel.checkpoint()
            while not self._inbox:
                if self._is_over:
                    raise Broken(self.with_last_words("it has exited"))
                self._arrived = anyio.Event()
                await self._arrived.wait()
            return self._inbox.popleft()
        return None

    def with_last_words(self, what: str) -> str:
        words = " ".join(without_keys(self._stderr.last_words(), self._keys).split())[-400:]
        return f"{what}, and last printed: {words}" if words else what

    async def request(self, method: str, params: Json) -> int:
        """Gives the id that its reply will have."""
        await self._send(id=(number := next(self._ids)), method=method, params=params)
        return number

    async def notify(self, method: str, params: Json) -> None:
        await self._send(method=method, params=params)

    async def respond(self, request: Json, result: Json) -> None:
        await self._send(id=request["id"], result=result)

    async def refuse(self, event: Json | Served) -> None:
        """Answers something that waits for an answer, and ignores anything else."""
        if isinstance(event, Served):
            event.done.set()
        elif event.get("method") == "session/request_permission" and "id" in event:
            await self.respond(event, {"outcome": {"outcome": "cancelled"}})
        elif "method" in event and "id" in event:
            await self._send(id=event["id"], error={"code": NO_SUCH_METHOD, "message": "Method not found"})

    async def call(self, method: str, params: Json) -> Any:
        """A request that is no prompt. A history that it replays is dropped. Raises Declined or Broken."""
        with anyio.move_on_after(_SETUP_SECONDS):
            number = await self.request(method, params)
            while event := await self.receive():
                if isinstance(event, dict) and is_reply(event, number):
                    return result_of(event)
                await self.refuse(event)
        raise Broken(self.with_last_words(f"it gave no reply to {method} in {_SETUP_SECONDS} s"))

    async def _send(self, **message: Any) -> None:
        with anyio.move_on_after(_SETUP_SECONDS):
            return await self._pipes.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        raise Broken(self.with_last_words("it has stopped reading"))


def is_reply(message: Json, number: int) -> bool:
    return message.get("id") == number and "method" not in message


def result_of(reply: Json) -> Any:
    if reply.get("error") is not None:
        raise Declined(reply["error"])
    return reply.get("result")


@asynccontextmanager
async def beside(tasks: TaskGroup, work: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Keeps `work` going until the way out, even through a cancellation: an agent's last words tell what it spent."""
    scope, done = anyio.CancelScope(shield=True), anyio.Event()

    async def run() -> None:
        try:
            with scope:
                await work()
        finally:
            done.set()

    tasks.start_soon(run)
    try:
        yield
    finally:
        scope.cancel()
        with anyio.CancelScope(shield=True):
            await done.wait()


@asynccontextmanager
async def helpers() -> AsyncIterator[TaskGroup]:
    """A task group that lets its body's exception through as it is."""
    raised: Exception | None = None
    async with anyio.create_task_group() as tasks:
        try:
            yield tasks
        except Exception as error:
            raised = error
    if raised:
        raise raised
