"""Reads and writes a program's streams without blocking."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from io import FileIO
from typing import NamedTuple

import anyio

from fanfold.contract.limits import MIB
from fanfold.workspace.capture import Capture

_LONGEST_LINE = 128 * MIB


class Pipes(NamedTuple):
    """The runner's ends of a program's streams. None of them blocks."""

    stdin: FileIO
    stdout: FileIO
    stderr: FileIO

    async def send(self, data: bytes) -> None:
        await write_all(self.stdin.fileno(), data)

    async def lines(self) -> AsyncIterator[bytes]:
        """Of stdout, until it ends or one is too long to hold."""
        line = bytearray()
        while len(line) < _LONGEST_LINE and (chunk := await read_chunk(self.stdout)):
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield bytes(line + end)
                line.clear()
            line += rest

    async def drain(self, stderr: Capture) -> None:
        while chunk := await read_chunk(self.stderr):
            stderr.add(chunk)


async def read_chunk(pipe: FileIO) -> bytes:
    while True:
        await anyio.wait_readable(pipe)
        if (chunk := pipe.read(65536)) is not None:
            return chunk


async def write_all(descriptor: int, data: bytes) -> None:
    """Write as much as the other side cares to read."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            await anyio.wait_writable(descriptor)
        except OSError:
            return
