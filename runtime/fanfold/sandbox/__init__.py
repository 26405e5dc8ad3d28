"""Runs a program in a QuickJS child process: outcomes go in, messages come out. It knows nothing of their meaning."""

from __future__ import annotations

import json
import re
import select
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import anyio

from fanfold.contract.errors import Halt, ScriptFault
from fanfold.contract.limits import KIB, MIB, Limits, size
from fanfold.contract.values import encode
from fanfold.sandbox.frames import Frames, Message, malformed
from fanfold.sandbox.nursery import Nursery, installed_prelude
from fanfold.sandbox.script_process import OUT_OF_MEMORY

__all__ = ["Message", "Nursery", "Sandbox", "installed_prelude", "malformed"]

_HOLD_SECONDS = 0.005
_BATCH_BYTES = MIB  # A batch waits in the sandbox's memory.


class Sandbox:
    def __init__(self, limits: Limits, nursery: Nursery) -> None:
        self._limits = limits
        # JSON may spell one byte as six.
        longest = 6 * max(limits.file_bytes, limits.result_bytes, limits.report_bytes) + MIB
        self._frames = Frames(longest, 2 * limits.sandbox_memory_bytes)
        self._socket, self._leash = nursery.fork()
        self._loaded = nursery.prelude
        self._offset = 0
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._yield_by = 0.0

    async def start(self, prelude: str, code: str, context: dict[str, Any]) -> None:
        """Runs the script up to its first rest. `context` gives its `args`, `run`, `epoch` and `seed`."""
        # Stack traces give the prelude and the script one file name, so the script starts below the prelude's end.
        self._offset = prelude.count("\n") + 1
        setup = {
            "prelude": None if prelude == self._loaded else prelude,
            "code": "\n" * self._offset + code,
            "context": json.dumps(context),
            "memory": self._limits.sandbox_memory_bytes,
            "cpu": self._limits.sandbox_cpu_seconds,
        }
        await self._write(json.dumps(setup) + "\n")

    async def deliver(self, outcomes: Iterable[dict[str, Any]]) -> int:
        """Takes and sends a batch of outcomes, and returns how many. The script comes to rest after each.

        Each has its call's number as `n`.
        """
        lines, length = [], 0
        for outcome in outcomes:
            self._frames.release(outcome["n"])
            lines.append(line := encode(outcome))
            if (length := length + len(line)) > _BATCH_BYTES:
                break
        await self._write("\n".join([str(len(lines)), *lines, ""]))
        return len(lines)

    async def nudge(self) -> None:
        """Tells the script that no outcome will come, so that it says what it waits for."""
        await self._write("1\nnull\n")

    async def receive(self) -> Iterator[Message | None]:
        """What the script has said since, with None for each rest."""
        # Most answers come sooner than a trip through the event loop would, so for a moment the loop is held.
        if time.monotonic() > self._yield_by or not self._poller.poll(1):
            # The child's own timer stops a runaway. This one is for a child that hangs without using the CPU.
            with anyio.move_on_after(self._limits.sandbox_cpu_seconds * 10 + 60):
                await anyio.wait_readable(self._socket)
            self._yield_by = time.monotonic() + _HOLD_SECONDS
        try:
            chunk = self._socket.recv(64 * KIB)
        except (BlockingIOError, ConnectionError):
            chunk = b""
        if not chunk:
            raise await self._cause_of_death()
        return map(self._frames.parse, self._frames.split(chunk))

    def position(self, stack: str) -> Iterator[tuple[int, int]]:
        """The lines and columns of a stack trace that lie in the program's code, innermost first."""
        for line, column in re.findall(r"<input>:(\d{1,9}):(\d{1,9})", stack):
            if int(line) > self._offset:
                yield int(line) - self._offset, int(column)

    def out_of_memory(self) -> ScriptFault:
        cap = size(self._limits.sandbox_memory_bytes)
        advice = "Keep less at once, or do the heavy work in a command."
        return ScriptFault("MemoryLimit", f"The script used over {cap} of memory (sandbox_memory_bytes). {advice}")

    def close(self) -> None:
        self._leash.close()
        self._socket.close()

    async def _write(self, text: str) -> None:
        rest = memoryview(text.encode())
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)
            except ConnectionError:
                return  # `receive` says why.

    async def _cause_of_death(self) -> Exception:
        status = None
        with anyio.move_on_after(5), suppress(OSError, ValueError):
            self._leash.send(b".")
            await anyio.wait_readable(self._leash)
            status = int(self._leash.recv(16))
        if status == OUT_OF_MEMORY:
            return self.out_of_memory()
        if status == -signal.SIGPROF:
            limit = f"{self._limits.sandbox_cpu_seconds:g} s of CPU without waiting on a call (sandbox_cpu_seconds)"
            advice = "Look for an endless loop, or do the heavy work in a command."
            return ScriptFault("CpuLimit", f"The script used {limit}. {advice}")
        if status in (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT):
            return ScriptFault(
                "ScriptError", "The script crashed the sandbox. Look for very deep recursion or nesting."
            )
        how = "with the process that it came from" if status is None else f"status {status}"
        return Halt("interrupted", f"The sandbox process was ended from outside ({how}).")
