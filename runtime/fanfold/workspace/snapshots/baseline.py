"""The stat cache: a tree with each file's stat data, as a git index for scans and as a file for later runs."""

from __future__ import annotations

import hashlib
import marshal
import os
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fanfold.workspace import files
from fanfold.workspace.snapshots import trees

if TYPE_CHECKING:
    from pathlib import Path

    from fanfold.contract.changes import Version
    from fanfold.workspace.snapshots.objects import Objects

# An entry of git's index, version 2: ctime and mtime in seconds and nanoseconds, device, inode, mode, owner, group
# and size; then the blob and the name's length. The name follows, padded with NULs to a multiple of 8 bytes.
_ENTRY = struct.Struct(">10I20sH")
_FORMAT = b"fanfold stat cache 1\n"
CACHE_PREFIX = "workspace-"


def entry(name: str, version: str, status: os.stat_result | None) -> bytes:
    """An index entry. One with no `status` matches no file, so git reports its path in every scan."""
    mode, _, blob = version.partition(":")
    numbers = [0] * 6 + [int(mode, 8), 0, 0, 0]
    if status is not None:
        numbers[:6] = (
            *divmod(status.st_ctime_ns, 10**9),
            *divmod(status.st_mtime_ns, 10**9),
            status.st_dev,
            status.st_ino,
        )
        numbers[7:] = status.st_uid, status.st_gid, status.st_size
    raw = os.fsencode(name)
    head = _ENTRY.pack(*(number & 0xFFFFFFFF for number in numbers), bytes.fromhex(blob), min(len(raw), 0xFFF))
    return head + raw + bytes(8 - (_ENTRY.size + len(raw)) % 8)


@dataclass(frozen=True)
class Baseline:
    tree: str = trees.EMPTY
    entries: dict[str, bytes] = field(default_factory=dict)
    """Every file in `tree`, in the index's order."""
    nested: frozenset[str] = frozenset()
    """The folders that are repositories of their own."""

    def version(self, path: str) -> Version:
        found = self.entries.get(path)
        return None if found is None else f"{int.from_bytes(found[24:28]):o}:{found[40:60].hex()}"

    def write_index(self, target: Path, prefix: str) -> None:
        rows = list(self.entries.values())
        if self.nested:
            # Git looks inside a nested repository only if the index already has a path there.
            names = (f"{prefix}{folder}/{files.TEMP_PREFIX}" for folder in self.nested)
            rows += [entry(name, f"100644:{trees.EMPTY}", None) for name in names]
            rows.sort(key=order)
        target.write_bytes(index_of(rows))
        # Git reads the files that are as new as their index. Scans deal with those, and time zero turns that off.
        os.utime(target, (0, 0))

    def save(self, target: Path) -> None:
        body = marshal.dumps((self.tree, self.entries, self.nested))
        with suppress(OSError):  # without it, the next run only starts slower
            target.parent.mkdir(0o700, exist_ok=True)
            files.replace(target, _seal(body) + body, 0o600)

    @staticmethod
    def load(source: Path, objects: Objects) -> Baseline:
        """The saved baseline; an empty one if that is missing or damaged."""
        with suppress(OSError, ValueError, EOFError, TypeError):
            data = source.read_bytes()
            body = data[len(_seal(b"")) :]
            if data.startswith(_seal(body)):
                saved = Baseline(*marshal.loads(body))
                if saved.tree == trees.EMPTY or objects.has(saved.tree):
                    return saved
        return Baseline()


def index_of(rows: list[bytes]) -> bytes:
    """An index file with these entries, which are in `order`."""
    body = b"DIRC" + struct.pack(">II", 2, len(rows)) + b"".join(rows)
    return body + hashlib.sha1(body, usedforsecurity=False).digest()


def order(row: bytes) -> bytes:
    return row[_ENTRY.size :]


def _seal(body: bytes) -> bytes:
    return _FORMAT + zlib.crc32(body).to_bytes(4)
