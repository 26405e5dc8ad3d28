"""Copies a file by sharing its blocks, where the file system can."""

from __future__ import annotations

import ctypes
import fcntl
import os
import sys
from contextlib import suppress

_FICLONE = 0x40049409


class Cloner:
    """It stops trying after a failure, since a file system that cannot clone one file can clone none."""

    def __init__(self) -> None:
        self.works = True

    def clone(self, source: str, target: str) -> bool:
        """Makes `target`, which must not exist, or leaves it absent."""
        if self.works:
            try:
                _clone(source, target)
                return True
            except OSError:
                self.works = False
                with suppress(OSError):
                    os.unlink(target)
        return False


def _clone(source: str, target: str) -> None:
    if sys.platform == "darwin":
        if ctypes.CDLL(None, use_errno=True).clonefile(os.fsencode(source), os.fsencode(target), 0):
            raise OSError(ctypes.get_errno(), "clonefile")
        os.utime(target)
    else:
        with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
