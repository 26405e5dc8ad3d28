"""Follows every file and folder of a copy, `.git` and ignored ones too, so that another folder can be kept the same."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from fanfold.contract.changes import LINK
from fanfold.contract.limits import MIB
from fanfold.workspace import copies, files
from fanfold.workspace.snapshots import sightings
from fanfold.workspace.snapshots.objects import Objects
from fanfold.workspace.snapshots.sightings import Sighting

FOLDER = "folder"
_PIECE_BYTES = 8 * MIB
_TOP = "\0"
"""In a symlink's target, stands for the path of the folder."""

Edits: TypeAlias = dict[str, str | None]
"""By path, oldest first: FOLDER, None for what is gone, or `MODE:BLOB`, with `+BLOB` for each further piece."""
Found: TypeAlias = dict[str, os.stat_result]


class Ledger:
    """Its methods run in a worker thread, one at a time, and raise OSError or FanfoldError."""

    def __init__(self, top: Path, objects: Objects) -> None:
        self._top = top
        self._objects = objects
        self.held: dict[str, str] = {}
        """Oldest first."""
        self._stamps: dict[str, int] = {}
        self._recent: set[str] = set()
        """Files that could change again with no sign in their stamps."""

    def walk(self, leaves: Callable[[str, bool], bool]) -> Found:
        """All that is there. `leaves` is asked of each new path, and whether it is a folder."""
        found, pending, held = {}, [""], self.held
        while pending:
            with self._listing(folder := pending.pop()) as entries:
                for entry in entries:
                    path, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
                    if path in held or not (_is_private(path) or leaves(path, is_folder)):
                        try:
                            found[path] = entry.stat(follow_symlinks=False)
                        except FileNotFoundError:
                            continue
                        if is_folder:
                            pending.append(f"{path}/")
        return found

    @contextmanager
    def _listing(self, folder: str) -> Iterator[Iterable[os.DirEntry[str]]]:
        """By a descriptor, so that the kernel need not follow the whole path for each file."""
        try:
            _open_up(full := f"{self._top}/{folder}", os.R_OK | os.X_OK)
            descriptor = os.open(full, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            yield ()
            return
        try:
            with os.scandir(descriptor) as entries:
                yield entries
        finally:
            os.close(descriptor)

    def account(self, found: Found, known: Mapping[str, Sighting] | None = None) -> Edits:
        """What has been written since the last time, even with the same bytes. `known` files need not be read."""
        edits: Edits = dict.fromkeys(self.held.keys() - found.keys())
        recent, self._recent = self._recent, set()
        due = [path for path, status in found.items() if self._stamps.get(path) != _stamp(status) or path in recent]
        for path in sorted(due, key=lambda path: found[path].st_mtime_ns):
            version = self._version(path, status := found[path], known.get(path) if known else None)
            is_written = self._stamps.get(path) != _stamp(status) or version != self.held.get(path)
            if is_written and (version or path in self.held):
                edits[path], self._stamps[path] = version, _stamp(status)
        self._enter(edits)
        return edits

    def _version(self, path: str, status: os.stat_result, known: Sighting | None) -> str | None:
        full, moment = f"{self._top}/{path}", sightings.now()
        if stat.S_ISDIR(status.st_mode):
            return FOLDER
        try:
            if stat.S_ISLNK(status.st_mode):
                target = re.sub(rf"\A{re.escape(str(self._top))}(?=/|\Z)", _TOP, os.readlink(full))
                return f"{LINK}:{self._objects.put(b'blob', os.fsencode(target))}"
            if not stat.S_ISREG(status.st_mode):
                return None
            is_known = known and known.trusted and known.status and _stamp(known.status) == _stamp(status)
            if is_known and known and known.version and status.st_size <= _PIECE_BYTES:
                return f"{status.st_mode:o}:{known.version.partition(':')[2]}"
            _open_up(full, os.R_OK)
            with open(os.open(full, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                sizes = (min(_PIECE_BYTES, left) for left in range(status.st_size or 1, 0, -_PIECE_BYTES))
                pieces = [self._objects.put(b"blob", file.read(size)) for size in sizes]
        except FileNotFoundError:
            return None
        if not sightings.sighted("", status, moment).trusted:
            self._recent.add(path)
        return f"{status.st_mode:o}:{'+'.join(pieces)}"

    def recycle(self, top: Path, wanted: Edits) -> None:
        """Moves the folder to `top`, and has it hold exactly these entries. Only those that differ are written."""
        self._top = self._top.rename(top)
        copies.clear(top / ".git")

        def clears(path: str, _: bool) -> bool:
            copies.clear(top / path)
            return True

        self.account(self.walk(clears))
        plain = {path for path, version in wanted.items() & self.held.items() if not str(version).startswith(LINK)}
        self.apply(dict.fromkeys(self.held.keys() - wanted.keys()) | wanted, plain)

    def apply(self, edits: Edits, in_place: Container[str] = ()) -> None:
        """Files get times in the order that they were written, since a build goes by those."""
        real = files.RealFolders(self._top)
        for path in sorted((path for path in edits if edits[path] is None and _is_inside(path)), reverse=True):
            if real.lead_to(path):
                with suppress(OSError):  # A folder may hold what only this side has.
                    _open_up(os.path.dirname(self._top / path), os.W_OK)
                    (os.rmdir if self.held.get(path) == FOLDER else os.unlink)(self._top / path)
        made, moment = {""}, time.time_ns()
        for order, (path, version) in enumerate(edits.items()):
            if version and _is_inside(path):
                self._make_folder(path if version == FOLDER else path.rpartition("/")[0], made)
                if version != FOLDER:
                    if path not in in_place:
                        self._write(f"{self._top}/{path}", version)
                    os.utime(f"{self._top}/{path}", ns=(moment + order, moment + order), follow_symlinks=False)
                self._stamps[path] = _stamp(os.lstat(f"{self._top}/{path}"))
        self._enter(edits)

    def _make_folder(self, folder: str, made: set[str]) -> None:
        if folder not in made:
            self._make_folder(folder.rpartition("/")[0], made)
            if (full := self._top / folder).is_symlink() or not full.is_dir():
                _open_up(str(full.parent), os.W_OK)
                full.unlink(missing_ok=True)
                full.mkdir()
            made.add(folder)

    def _write(self, full: str, version: str) -> None:
        mode, pieces = version.partition(":")[0], (self._objects.get(b"blob", name) for name in _pieces(version))
        _open_up(os.path.dirname(full), os.W_OK)
        draft = files.temporary_beside(full)
        if mode == LINK:
            os.symlink(os.fsdecode(next(pieces)).replace(_TOP, str(self._top)), draft)
        else:
            with open(draft, "xb") as file:
                os.fchmod(file.fileno(), int(mode, 8) & 0o777)
                file.writelines(pieces)
        if os.path.isdir(full):
            copies.clear(Path(full))
        os.replace(draft, full)

    def _enter(self, edits: Edits) -> None:
        for path, version in edits.items():
            self.held.pop(path, None)
            if version:
                self.held[path] = version
            else:
                self._stamps.pop(path, None)


def _pieces(version: str) -> list[str]:
    return version.partition(":")[2].split("+")


def blobs_of(edits: Mapping[str, str | None]) -> set[str]:
    return {name for version in edits.values() if version and version != FOLDER for name in _pieces(version)}


def _stamp(status: os.stat_result) -> int:
    if stat.S_ISDIR(status.st_mode):
        return 0
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))


def _open_up(path: str, wanted: int) -> None:
    """What a command has locked must not keep the two sides apart."""
    if not os.access(path, wanted):
        os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) | wanted << 6)


def _is_inside(path: str) -> bool:
    return {"", ".", ".."}.isdisjoint(path.split("/"))


def _is_private(path: str) -> bool:
    """Whether it means something only in this folder, or only for a moment."""
    if path.startswith(".git/"):
        return path.endswith(".lock") or path == ".git/objects/info/alternates"
    return files.TEMP_PREFIX in path
