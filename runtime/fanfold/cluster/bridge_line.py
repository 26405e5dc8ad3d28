"""The coordinator's end of its line to the bridge."""

from __future__ import annotations

import itertools
import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import Process, TaskGroup, UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from fanfold.cluster import wire
from fanfold.workspace import environment

_TOKEN = "RAY_AUTH_TOKEN"
_EXIT_SECONDS = 12
_SETTINGS = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would send the working folder to the nodes.
    "RAY_gcs_server_request_timeout_seconds": "15",  # So that it says why it cannot join, before the bridge gives up.
}


class BridgeLine:
    def __init__(self, process: Process, stream: UNIXSocketStream) -> None:
        self._process = process
        self._stream = stream
        self._sending = anyio.Lock(fast_acquire=True)
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[anyio.Event, list[Any]]] = {}
        self._reading = anyio.CancelScope(shield=True)  # A run that is stopped must still end its commands.
        self._broken: str | None = None

    @classmethod
    async def open(cls, tasks: TaskGroup) -> BridgeLine:
        environment.withhold([_TOKEN])  # It would let any command run code on any node.
        env = environment.inherited() | _SETTINGS | ({_TOKEN: os.environ[_TOKEN]} if _TOKEN in os.environ else {})
        ours, theirs = socket.socketpair()
        with theirs, anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                [sys.executable, "-P", "-m", "fanfold.cluster.bridge"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=env,
                start_new_session=True,
            )
            line = cls(process, await UNIXSocketStream.from_socket(ours))
            tasks.start_soon(line._read)
        return line

    async def ask(self, name: str, *given: object) -> Any:
        """Raises Gone for a lost node, and ConnectionError for a lost cluster."""
        answered, outcome = self._waiting[number := next(self._numbers)] = anyio.Event(), list[Any]()
        try:
            with anyio.CancelScope(shield=True), suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async with self._sending:
                    await self._stream.send(wire.frame((number, name, given)))
            if not self._broken:
                await answered.wait()
        finally:
            del self._waiting[number]
        if not outcome:
            raise ConnectionError(self._broken)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def give_up(self, why: str) -> None:
        """Fails every request, and has the bridge end all that it can still reach."""
        self._broken = self._broken or why
        self._reading.cancel()
        for answered, _ in self._waiting.values():
            answered.set()

    async def _read(self) -> None:
        replies = BufferedByteReceiveStream(self._stream)
        with self._reading, suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
            while True:
                number, outcome = await wire.receive(replies)
                if waiting := self._waiting.get(number):
                    waiting[1].append(outcome)
                    waiting[0].set()
        self.give_up("Ray's client has exited")
        with anyio.CancelScope(shield=True):
            await self._stream.aclose()
            with anyio.move_on_after(_EXIT_SECONDS):
                await self._process.wait()
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.aclose()
