"""Keeps git's loose objects, and turns files into versions. A version is `MODE:BLOB`, as a git tree has them."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import stat
import zlib
from contextlib import suppress
from typing import TYPE_CHECKING

from fanfold.contract.changes import LINK
from fanfold.contract.errors import FanfoldError
from fanfold.contract.limits import GIB, KIB, MIB, size
from fanfold.workspace import files

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from fanfold.contract.changes import Version

FILE, EXECUTABLE = "100644", "100755"

KEPT_BYTES = 64 * MIB
"""A larger file is hashed but not copied."""
HASHED_BYTES = GIB
"""A larger file is known by its size and time alone."""

# Opens the blob that stands for a file whose bytes were not kept.
_NOT_KEPT = b"\0fanfold did not keep this file\0"


class Objects:
    """Any number of processes may share the folder: an object appears in one step, and never changes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._top = str(folder)

    def put(self, kind: bytes, data: bytes, *, keep: bool = True) -> str:
        header = b"%s %d\0" % (kind, len(data))
        digest = hashlib.sha1(header, usedforsecurity=False)
        digest.update(data)
        name = digest.hexdigest()
        if keep and not self.has(name):
            self._write(name, zlib.compress(header + data, 1 if _compresses(data) else 0))
        return name

    def send(self, names: Iterable[str], room: int) -> list[bytes]:
        """The first of these objects as they are stored, until they take up `room` bytes. Raises OSError."""
        found = []
        for name in names:
            with open(self._place(name), "rb") as file:
                found.append(file.read())
            if (room := room - len(found[-1])) < 0:
                break
        return found

    def receive(self, sent: Iterable[bytes]) -> set[str]:
        """Keeps what another store's `send` gave, each under the hash that it proves to have. Returns those."""
        names = set()
        for packed in sent:
            names.add(name := hashlib.sha1(zlib.decompress(packed), usedforsecurity=False).hexdigest())
            if not self.has(name):
                self._write(name, packed)
        return names

    def _write(self, name: str, packed: bytes) -> None:
        try:
            try:
                files.replace(self._place(name), packed, new_mode=0o600)
            except FileNotFoundError:
                for folder in (self.folder.parent, self.folder, self.folder / name[:2]):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                files.replace(self._place(name), packed, new_mode=0o600)
        except OSError as error:
            raise unwritable(self.folder, error) from None

    def has(self, name: str) -> bool:
        try:
            return os.stat(self._place(name)).st_size > 0  # a power cut can leave an empty file
        except OSError:
            return False

    def get(self, kind: bytes, name: str) -> bytes:
        return self.whole(name, kind).partition(b"\0")[2]

    def whole(self, name: str, kind: bytes = b"") -> bytes:
        """With the header that gives its kind and length."""
        problem = "missing"
        if re.fullmatch(r"[0-9a-f]{40}", name):
            with suppress(OSError, zlib.error), open(self._place(name), "rb") as file:
                problem = "damaged"
                whole = zlib.decompress(file.read())
                if hashlib.sha1(whole, usedforsecurity=False).hexdigest() == name and whole.startswith(kind):
                    return whole
        raise FanfoldError(
            "SnapshotMissing",
            f"The snapshot object {name} is {problem} in {self.folder}, so the files of that moment cannot be read. "
            "Put the folder back from a backup, or remove it and start a new run.",
        )

    def contents(self, version: str) -> bytes | None:
        """None for a file whose bytes were not kept."""
        data = self.get(b"blob", version.partition(":")[2])
        return None if data.startswith(_NOT_KEPT) else data

    def version(self, path: str, status: os.stat_result, *, keep: bool) -> Version:
        """The version of the file that `status` came from; None if it has gone, or is no file or symlink."""
        if stat.S_ISLNK(status.st_mode):
            mode = LINK
        elif stat.S_ISREG(status.st_mode):
            mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
        else:
            return None
        try:
            data = os.fsencode(os.readlink(path)) if mode == LINK else _read(path, status)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
                return None
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise FanfoldError("SnapshotUnavailable", f"Cannot read {path}: {error.strerror}.") from None
            data = _known_by_stat(status)
        return f"{mode}:{self.put(b'blob', data, keep=keep)}"

    def _place(self, name: str) -> str:
        return f"{self._top}/{name[:2]}/{name[2:]}"


def not_kept(what: str) -> FanfoldError:
    return FanfoldError(
        "SnapshotMissing",
        f"No snapshot has the bytes of {what}: it was over {size(KEPT_BYTES)}, or could not be read. "
        "Get it from git or a backup.",
    )


def unwritable(folder: Path, error: OSError) -> FanfoldError:
    return FanfoldError(
        "SnapshotUnavailable",
        f"Cannot keep a snapshot in {folder}: {error.strerror}. Make room, or set FANFOLD_HOME to another folder.",
    )


def _read(path: str, status: os.stat_result) -> bytes:
    if status.st_size > HASHED_BYTES:
        return _known_by_stat(status)
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        # A file that is still growing is cut at the size it had, and its next scan sees the rest.
        left = status.st_size
        chunks = []
        digest = hashlib.sha256() if left > KEPT_BYTES else None
        while left and (chunk := os.read(descriptor, min(left, MIB) if digest else left)):
            left -= len(chunk)
            if digest:
                digest.update(chunk)
            else:
                chunks.append(chunk)
        return _NOT_KEPT + digest.digest() if digest else b"".join(chunks)
    finally:
        os.close(descriptor)


def _known_by_stat(status: os.stat_result) -> bytes:
    return _NOT_KEPT + b"%d %d" % (status.st_size, status.st_mtime_ns)


def _compresses(data: bytes) -> bool:
    """Deflating media and archives is slow, and gains nothing."""
    sample = 8 * KIB
    return len(data) < 8 * sample or len(zlib.compress(data[sample : 2 * sample], 1)) < 0.9 * sample
