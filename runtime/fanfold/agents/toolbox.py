"""What an agent's tools work with. Each file or shell method gives bounded output, and says what it saw."""

from __future__ import annotations

import os
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold.agents import file_texts
from fanfold.agents.file_memory import FileMemory
from fanfold.contract.entries import Saw
from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import Limits
from fanfold.contract.values import well_formed
from fanfold.models.protocol import Block
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.commands import Commands, Finished
from fanfold.workspace.launching import Invoked, Shell
from fanfold.workspace.place import Place

SHELL_SECONDS = 600


@dataclass
class Toolbox:
    """Its methods raise CallFailed, which the agent is told of."""

    call: int
    part: Part
    place: Place
    commands: Commands
    limits: Limits
    scratch: Callable[[], Path]
    """Gives the shell's private TMPDIR."""
    writable: Callable[[], Sequence[Path] | None]
    """Gives where else the shell may write. None: the kernel cannot confine it."""
    saw: Callable[[Saw], None]
    escalate: Callable[[str, str], Awaitable[str]]
    """Puts a question, given the id of the tool call that asks it."""
    schema: dict[str, Any] | None
    """What a submitted result must fit."""
    memory: FileMemory
    waiting: Callable[[], AbstractContextManager[object]]
    """Surrounds a command's wait for a node."""
    began_at: int = 0
    """How long the place's log was when the latest tool began to look at the files."""

    async def write(self, path: str, content: str) -> str:
        def change() -> tuple[bytes | None, bytes]:
            old, real = self.place.read_if_any(path, self.limits.file_bytes), self.place.resolve(path)
            new = file_texts.rewritten(path, old, content)
            if new == old:
                self.memory.shown(real, old)
            elif self.memory.is_stale(real, old):
                advice = "Read all of it again, and make your change to what is there now."
                how = "has been removed" if old is None else "has changed"
                raise CallFailed("InvalidArgument", f"Not written: {path} {how} since you last saw it. {advice}")
            return old, new

        return await self._write(path, change)

    async def edit(self, path: str, old: str, new: str) -> str:
        return await self._write(path, lambda: (was := self._bytes(path), file_texts.edited(path, was, old, new)))

    async def glob(self, pattern: str) -> str:
        pattern = pattern.removeprefix(f"{self.place.root}/")
        self.saw(Saw(globs=[(pattern, False)]))
        return file_texts.fitted(await self.place.glob(pattern, self.limits), self.limits.tool_output_bytes)

    async def grep(self, pattern: str, glob: str = "") -> str:
        within = glob.removeprefix(f"{self.place.root}/") or None
        self.saw(Saw(globs=[(within, True)]))
        found = await self.place.grep(pattern, within, self.limits, file_texts.HIT_CHARACTERS)
        return file_texts.fitted(file_texts.hits(found), self.limits.tool_output_bytes)

    async def bash(self, command: str, timeout_seconds: int = SHELL_SECONDS) -> str:
        try:
            return await self._bash(command, timeout_seconds)
        except CallFailed as error:  # Its advice is worded for scripts.
            raise CallFailed(error.code, error.message.replace("timeoutMs", "timeout_seconds", 1)) from None

    def _bytes(self, path: str) -> bytes:
        self._look_at(path)
        return self.place.read(path, self.limits.file_bytes)

    def _look_at(self, path: str) -> None:
        real = self.place.resolve(path)
        named = os.path.relpath(self.place.root / path, self.place.root)  # A link can be pointed elsewhere.
        self.saw(Saw(paths := [real] if named == real or named.startswith("..") else [real, named]))
        self.place.observe(paths)
        self.began_at = self.place.logged()

    async def read(self, path: str, offset: int = 1, limit: int | None = None) -> str | list[Block]:
        try:
            self._look_at(path)
            content = await self.place.fetch(path, self.limits.file_bytes)
            self.memory.read(self.place.resolve(path), content, offset, limit)
        except CallFailed as error:
            if error.code == "NotFound":
                self.memory.shown(self.place.resolve(path), None)
            raise
        return file_texts.shown(path, content, self.limits.tool_output_bytes, offset, limit)

    async def _write(self, path: str, change: Callable[[], tuple[bytes | None, bytes]]) -> str:
        """`change` gives the file's bytes, before and after."""
        old, new = None, b""

        def content() -> bytes:
            nonlocal old, new
            old, new = change()
            return new

        await self.place.write(self.call, path, content, self.limits.file_bytes)
        self.memory.changed(self.place.resolve(path), old, new)
        return f"Wrote {path}."

    async def _bash(self, command: str, seconds: int) -> str:
        self.saw(Saw(texts=[command], shell=True))
        invoked = Invoked(
            process=(process := Process(self.call, self.part, command)),
            argv=shell(command),
            env={},
            timeout=min(seconds, 86_400),
            output=self.limits.tool_output_bytes,
            cap=self.limits.stream_bytes,
            merge=True,
            shell=(reach := Shell(self.scratch(), self.writable())),
        )
        if read_only := reach.is_read_only:  # Then what changes meanwhile is someone else's doing.
            await self.place.before_looking()
        async with AsyncExitStack() as held:
            with self.waiting() if self.place.is_remote else nullcontext():
                launch = await held.enter_async_context(self.place.ready(invoked, self.commands))
            if not read_only:
                await held.enter_async_context(self.place.running(process))
            self.began_at, named = self.place.logged(), self.memory.before(command)
            finished = await launch()
            self.place.left_running(process, None if read_only else finished.background)
        self.place.observe_named(command)
        self.memory.ran(command, named, finished.stdout)
        return shell_result(finished)


def shell(command: str) -> tuple[str, ...]:
    return shutil.which("bash") or "/bin/sh", "-c", well_formed(command)


def shell_result(finished: Finished) -> str:
    dropped = f"[The first {finished.dropped:,} bytes are left out.]\n" if finished.dropped else ""
    return f"{dropped}{finished.stdout.rstrip()}\n[exit code {finished.exit_code}]".lstrip("\n")
