"""The host's end of the process that sandboxes are forked from."""

from __future__ import annotations

import importlib.util
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

from fanfold import assets


@cache
def installed_prelude() -> str:
    return assets.path("prelude.js").read_text(encoding="utf-8")


class Nursery:
    """Starts its process when first needed, and again if that dies."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self.prelude = ""
        """The one that its process has loaded."""

    def warm(self) -> socket.socket:
        """Returns at once, while the process gets ready."""
        if self._running and self._running[0].poll() is not None:
            self.close()
        if self._running is None:
            prelude, engine = assets.path("prelude.js"), importlib.util.find_spec("_quickjs")
            assert engine and engine.origin, "quickjs-ng is a required dependency"
            self.prelude = prelude.read_text(encoding="utf-8")
            program = Path(__file__).with_name("nursery_process.py")
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", program, Path(engine.origin).parent, prelude],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={"TZ": "UTC0"},
                    cwd="/",
                    start_new_session=True,
                )
            self._running = process, ours
        return self._running[1]

    def fork(self) -> tuple[socket.socket, socket.socket]:
        """A new child's socket, and its leash: the child is killed when that is closed."""
        (line, their_line), (leash, their_leash) = socket.socketpair(), socket.socketpair()
        with their_line, their_leash:
            descriptors = [their_line.fileno(), their_leash.fileno()]
            try:
                socket.send_fds(self.warm(), [b"."], descriptors)
            except ConnectionError:  # It was killed just now.
                self.close()
                socket.send_fds(self.warm(), [b"."], descriptors)
        line.setblocking(False)
        return line, leash

    def close(self) -> None:
        """Ends the process, and with it every child."""
        if self._running:
            (process, line), self._running = self._running, None
            line.close()
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
