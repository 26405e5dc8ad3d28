"""Working folders that do not outlast a killed process for long."""

from __future__ import annotations

import fcntl
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from fanfold.workspace import copies

_ABANDONED_SECONDS = 60


class Scratch:
    """A new folder under `parent`. Making one removes those whose owners have died."""

    def __init__(self, parent: Path) -> None:
        parent.mkdir(0o700, parents=True, exist_ok=True)
        _sweep(parent)
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self._lock = os.open(self.folder, os.O_RDONLY)
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def close(self) -> None:
        copies.delete(self.folder)
        os.close(self._lock)


def _sweep(parent: Path) -> None:
    """A live owner holds the lock on its folder, or is about to take it."""
    for folder in parent.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                lock = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    copies.delete(folder)
                finally:
                    os.close(lock)
