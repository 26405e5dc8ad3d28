"""Runs the short-lived programs that fanfold itself relies on, git and ripgrep. Users' commands go elsewhere."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio

from fanfold.workspace.environment import inherited

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from pathlib import Path

    from anyio.abc import Process

_COMPLAINT_BYTES = 4096

# A git hook exports variables that point git at its own repository. These only say where git and its settings are.
_GIT_KEPT = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES", "GIT_DISCOVERY_ACROSS_FILESYSTEM")
_GIT_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.quotePath=false", "color.ui=false")


@dataclass(frozen=True)
class Exit:
    code: int
    output: bytes
    complaint: str

    @property
    def line(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def paths(self) -> list[str]:
        """The output of a `-z` listing."""
        return os.fsdecode(self.output).split("\0")[:-1]


async def run(
    argv: Sequence[str],
    cwd: Path,
    *,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    sink: Callable[[bytes], None] | None = None,
) -> Exit:
    """Run a program to its end. Its output goes to `sink` if there is one, which may raise to stop it early.

    Raises OSError if it cannot start.
    """
    process = await anyio.open_process(
        argv,
        cwd=cwd,
        env=inherited() if env is None else env,
        stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is the runner's to handle
    )
    chunks: list[bytes] = []
    complaint = bytearray()
    failure: Exception | None = None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_keep_complaint, process, complaint)
            if stdin is not None:
                tasks.start_soon(_feed, process, stdin)
            assert process.stdout is not None
            try:
                async for chunk in process.stdout:
                    (sink or chunks.append)(chunk)
            except Exception as error:  # raised below, so that the task group does not wrap it
                failure = error
                tasks.cancel_scope.cancel()
        if failure is not None:
            raise failure
        code = await process.wait()
    finally:
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, 9)
            await process.aclose()
    return Exit(code, b"".join(chunks), complaint.decode(errors="replace").strip())


async def git(
    cwd: Path,
    *args: str,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    sink: Callable[[bytes], None] | None = None,
) -> Exit:
    """Run git so that it takes no optional lock, runs no hook and asks nothing."""
    argv = ["git", "--no-pager", *settings(*_GIT_SETTINGS), *args]
    return await run(argv, cwd, env=git_environment() | dict(env or {}), stdin=stdin, sink=sink)


def git_environment() -> dict[str, str]:
    kept = {k: v for k, v in inherited().items() if not k.startswith("GIT_") or k.startswith(_GIT_KEPT)}
    return kept | {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def settings(*pairs: str) -> list[str]:
    """Arguments that override git's configuration."""
    return [word for pair in pairs for word in ("-c", pair)]


class Records:
    """A sink that cuts output at a separator, and passes on the whole records of each chunk."""

    def __init__(self, separator: bytes, take: Callable[[list[str]], None]) -> None:
        self._separator = separator
        self._take = take
        self.unfinished = bytearray()

    def __call__(self, chunk: bytes) -> None:
        head, found, tail = chunk.rpartition(self._separator)
        if found:
            self._take(os.fsdecode(bytes(self.unfinished) + head).split(self._separator.decode()))
            self.unfinished.clear()
        self.unfinished += tail


async def _keep_complaint(process: Process, complaint: bytearray) -> None:
    assert process.stderr is not None
    async for chunk in process.stderr:
        complaint += chunk
        del complaint[:-_COMPLAINT_BYTES]


async def _feed(process: Process, data: bytes) -> None:
    assert process.stdin is not None
    with suppress(anyio.BrokenResourceError, ConnectionError):
        await process.stdin.send(data)
        await process.stdin.aclose()
