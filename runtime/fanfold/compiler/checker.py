"""One checker: tsc and the child that drives it, held to the limits on time and memory."""

from __future__ import annotations

import json
import os
import selectors
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fanfold import assets
from fanfold.compiler.checker_replies import ADVICE, Died, GaveUp, Reply, read_reply
from fanfold.contract.errors import FanfoldError
from fanfold.contract.limits import Limits, size

_WATCH_SECONDS = 0.1


class Checker:
    """Serves one thread at a time, though any thread may `kill` it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        tsc, *files = (str(assets.path(name)) for name in ("tsc", "compiler.js", "lib.d.ts", "workflow.d.ts"))
        self._cleanup = ExitStack()
        self._processes: list[subprocess.Popen[bytes]] = []
        try:
            server = self._spawn([tsc, "--api", "--cwd", "/", "--useCaseSensitiveFileNames=true"], group=0)
            assert server.stdin and server.stdout
            with server.stdin, server.stdout:
                pipes = (server.stdin.fileno(), server.stdout.fileno())
                script = str(Path(__file__).with_name("checker_process.py"))
                command = [sys.executable, "-I", "-S", script, *map(str, pipes), *files, *_import_paths()]
                child = self._spawn(command, group=server.pid, pipes=pipes)
        except OSError as error:
            self.close()
            message = f"Could not start the TypeScript checker: {error}. If the file is missing, reinstall fanfold."
            raise FanfoldError("SpawnFailed", message) from error
        assert child.stdin and child.stdout
        self._requests, self._replies = child.stdin.fileno(), child.stdout.fileno()
        os.set_blocking(self._requests, False)

    def _spawn(self, command: list[str], group: int, pipes: tuple[int, ...] = ()) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name.endswith("_LIBRARY_PATH")},
            pass_fds=pipes,
            process_group=group,
        )
        self._processes.append(self._cleanup.enter_context(process))
        return process

    def compile(self, request: dict[str, Any]) -> Reply:
        """Raises `GaveUp`."""
        unsent, received = memoryview(json.dumps(request).encode() + b"\n"), bytearray()
        began = watched = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(self._requests, selectors.EVENT_WRITE)
            selector.register(self._replies, selectors.EVENT_READ)
            while not received.endswith(b"\n"):
                for key, _ in selector.select(_WATCH_SECONDS):
                    if key.fd == self._replies:
                        received += self._receive()
                    elif not (unsent := self._send(unsent)):
                        selector.unregister(self._requests)
                if (now := time.monotonic()) - watched >= _WATCH_SECONDS:
                    watched = now
                    self._enforce(now - began)
        return read_reply(bytes(received))

    def _send(self, data: memoryview) -> memoryview:
        try:
            return data[os.write(self._requests, data) :]
        except BlockingIOError:
            return data
        except BrokenPipeError:
            return data[:0]  # reading will find the end

    def _receive(self) -> bytes:
        if data := os.read(self._replies, 1 << 16):
            return data
        raise Died(f"The checker stopped while checking this script. {ADVICE}")

    def _enforce(self, elapsed: float) -> None:
        limits = self._limits
        if elapsed > limits.check_seconds:
            raise GaveUp(f"Checking took over {limits.check_seconds:g} s (the limit check_seconds). {ADVICE}")
        if self.memory() > limits.check_memory_bytes:
            limit = size(limits.check_memory_bytes)
            raise GaveUp(f"Checking took over {limit} of memory (the limit check_memory_bytes). {ADVICE}")

    def memory(self) -> int:
        """The resident bytes of both processes."""
        pids = [str(process.pid) for process in self._processes]
        with suppress(OSError):
            if sys.platform == "linux":
                pages = sum(int(Path("/proc", pid, "statm").read_text().split()[1]) for pid in pids)
                return pages * os.sysconf("SC_PAGE_SIZE")
            listed = subprocess.run(["/bin/ps", "-o", "rss=", "-p", ",".join(pids)], capture_output=True).stdout
            return sum(map(int, listed.split())) * 1024
        return 0

    def kill(self) -> None:
        for process in self._processes:
            process.kill()

    def close(self) -> None:
        self.kill()
        self._cleanup.close()


def _import_paths() -> list[str]:
    """Where the child finds its two libraries, since it starts without site-packages."""
    paths = []
    for name in ("_quickjs", "msgpack"):
        if (spec := find_spec(name)) and spec.origin:
            paths.append(str(Path(spec.origin).parents[bool(spec.submodule_search_locations)]))
    return paths
