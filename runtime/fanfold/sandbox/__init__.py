"""Runs a program in a QuickJS child process: outcomes go in, messages come out. It knows nothing of their meaning."""

from __future__ import annotations

import importlib.util
import json
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import anyio

from fanfold import assets
from fanfold.contract.errors import Halt, ScriptFault
from fanfold.contract.limits import MIB, Limits, size
from fanfold.sandbox.child import OUT_OF_MEMORY
from fanfold.sandbox.frames import Frames, Message, malformed

__all__ = ["Message", "Sandbox", "malformed"]


class Sandbox:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._prelude = assets.path("prelude.js").read_text(encoding="utf-8")
        # Stack traces give the prelude and the script one file name, so the script starts below the prelude's end.
        self._offset = self._prelude.count("\n") + 1
        # JSON may spell one byte as six.
        self._frames = Frames(6 * max(limits.file_bytes, limits.result_bytes, limits.report_bytes) + MIB)
        spec = importlib.util.find_spec("_quickjs")
        assert spec and spec.origin, "quickjs-ng is a required dependency"
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("child.py"), Path(spec.origin).parent],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"TZ": "UTC0"},
                cwd="/",
                start_new_session=True,
            )
        self._socket.setblocking(False)

    async def start(self, code: str, context: dict[str, Any]) -> None:
        """Runs the script up to its first rest. `context` gives its `args`, `run`, `epoch` and `seed`."""
        setup = {
            "prelude": self._prelude,
            "code": "\n" * self._offset + code,
            "context": json.dumps(context),
            "memory": self._limits.sandbox_memory_bytes,
            "cpu": self._limits.sandbox_cpu_seconds,
        }
        await self._write(json.dumps(setup) + "\n")

    async def deliver(self, outcomes: Sequence[str]) -> None:
        """Sends outcomes, as JSON. The script comes to rest after each."""
        await self._write("\n".join([str(len(outcomes)), *outcomes, ""]))

    async def receive(self) -> Iterator[Message | None]:
        """What the script has said since, with None for each rest."""
        # The child's own timer stops a runaway. This one is for a child that hangs without using the CPU.
        with anyio.move_on_after(self._limits.sandbox_cpu_seconds * 10 + 60):
            while True:
                await anyio.wait_readable(self._socket)
                try:
                    chunk = self._socket.recv(256 * 1024)
                except BlockingIOError:
                    continue
                except ConnectionError:
                    chunk = b""
                if not chunk:
                    break
                return map(self._frames.parse, self._frames.split(chunk))
        raise await self._cause_of_death()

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
        self._child.kill()
        self._child.wait()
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
        with anyio.move_on_after(2):
            while self._child.poll() is None:
                await anyio.sleep(0.005)
        status = self._child.returncode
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
        return Halt("interrupted", f"The sandbox process was ended from outside (status {status}).")
