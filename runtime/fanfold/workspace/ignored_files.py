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

from fanfold.contract.limits import MIB
from fanfold.workspace import leftovers, walking

_MOST_VISITED = 300_000
_MOST_HASHED_BYTES = 256 * MIB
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


def fingerprint(root: str, entry: str) -> str:
    """A hash of what matters in an ignored file or folder. It is empty if that is too large or cannot be read."""
    digest, found = hashlib.sha256(), islice(walking.beneath(root, entry.rstrip("/"), matters), _MOST_VISITED)
    try:
        statuses = {path: os.lstat(f"{root}/{path}") for path, _ in found if matters(path)}
        if len(statuses) == _MOST_VISITED or sum(status.st_size for status in statuses.values()) > _MOST_HASHED_BYTES:
            return ""
        for path, status in sorted(statuses.items()):
            digest.update(b"%s\0%o\0" % (os.fsencode(path), stat.S_IFMT(status.st_mode)))
            if stat.S_ISLNK(status.st_mode):
                digest.update(os.fsencode(os.readlink(f"{root}/{path}")))
            elif stat.S_ISREG(status.st_mode):
                with open(f"{root}/{path}", "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError:
        return ""
    return digest.hexdigest()[:32]
