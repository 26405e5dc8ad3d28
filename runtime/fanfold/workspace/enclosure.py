"""How a command is to be started so that it stays in its place."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fanfold.workspace import warden


class Mount(NamedTuple):
    step: int
    """The warden's EMPTY lays an empty folder over `target`, BIND and READ_ONLY `source`. LINK makes a symlink."""
    source: Path
    target: Path


class Unreadable(NamedTuple):
    folder: Path
    but: Sequence[Path]


@dataclass(frozen=True)
class Enclosure:
    argv: Sequence[str]
    env: Mapping[str, str | None]
    """Over what it would inherit. None removes a variable."""
    mounts: Sequence[Mount] = ()
    """To be made in order, in a mount namespace of its own."""
    unreadable: Unreadable | None = None


@cache
def has_namespaces() -> bool:
    """Only trying tells: some kernels give a namespace, and then refuse to mount in it."""
    if sys.platform != "linux":
        return False
    argv = [sys.executable, "-I", "-S", warden.__file__, sys.prefix]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0
