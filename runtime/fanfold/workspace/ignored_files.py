"""Tells which of the files that git ignores have changed. No snapshot has their contents."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fanfold.contract.limits import MIB
from fanfold.workspace import leftovers, walking

_MOST_VISITED = 300_000
_MOST_HASHED_BYTES = 256 * MIB
_HASHES = ".dist-info/RECORD"
"""Has the hashes of files that hold the path of their environment."""
_SECOND = 10**9
_CHATTER = re.compile(r"(?:\.(?:log|pid|sw[a-p]|tmp)|~|(?:^|/)nohup\.out)\Z|(?:^|/)\.(?:idea|vscode)(?:/|\Z)")


def matters(path: str) -> bool:
    """Caches, logs and an editor's own files change all the time, and outdate nothing."""
    return not (leftovers.is_cache(path) or _CHATTER.search(path))


def modified(root: str, entries: Iterable[str], since: int, passed_over: Callable[[str], bool]) -> dict[str, str]:
    """The entries in which something was modified after the time `since`, in nanoseconds. Each has such a path."""
    found: dict[str, str] = {}
    pending, room = deque((entry, entry) for entry in entries), _MOST_VISITED
    while pending and room > 0:
        entry, path = pending.popleft()
        if entry in found:
            continue
        with suppress(OSError):
            at = os.lstat(f"{root}/{path}").st_mtime_ns
            if path.endswith("/"):
                with os.scandir(f"{root}/{path}") as listed:
                    for inner in listed:
                        name = path + inner.name + "/" * inner.is_dir(follow_symlinks=False)
                        if matters(name) and not passed_over(name):
                            pending.append((entry, name))
                        elif at > since and inner.stat(follow_symlinks=False).st_mtime_ns > at - _SECOND:
                            at = 0  # That is why the folder's time has moved.
            room -= 1
            if at > since:
                found[entry] = path
    return found


def fingerprint(root: str, entry: str, former: tuple[str, ...]) -> str:
    """A hash of what matters in an ignored file or folder. It is empty if that is too large or cannot be read.

    Installers write the workspace's path into files, so that does not count, nor do the paths that it had before.
    """
    roots = sorted({os.fsencode(path) for path in (root, *former)}, key=len, reverse=True)
    digest, found = hashlib.sha256(), list(islice(walking.beneath(root, entry.rstrip("/"), matters), _MOST_VISITED))
    try:
        statuses = {
            path: os.lstat(f"{root}/{path}") for path, _ in found if matters(path) and not path.endswith(_HASHES)
        }
        if len(found) == _MOST_VISITED or sum(status.st_size for status in statuses.values()) > _MOST_HASHED_BYTES:
            return ""
        for path, status in sorted(statuses.items()):
            data = os.fsencode(os.readlink(f"{root}/{path}")) if stat.S_ISLNK(status.st_mode) else b""
            if stat.S_ISREG(status.st_mode):
                data = Path(root, path).read_bytes()
            for one in roots:
                data = data.replace(one, b"\0")
            digest.update(b"%s\0%o\0%d\0" % (os.fsencode(path), stat.S_IFMT(status.st_mode), len(data)))
            digest.update(data)
    except OSError:
        return ""
    return digest.hexdigest()[:32]
