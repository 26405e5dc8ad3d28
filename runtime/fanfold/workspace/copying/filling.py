"""Brings a folder to hold exactly some files, writing only those that differ."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from anyio.from_thread import check_cancelled

from fanfold.contract.changes import LINK
from fanfold.workspace import copies
from fanfold.workspace.copying.clones import Cloner
from fanfold.workspace.snapshots import baseline, sightings
from fanfold.workspace.snapshots.objects import EXECUTABLE, Objects
from fanfold.workspace.snapshots.sightings import Sighting


@dataclass
class Inventory:
    """What a folder was filled with. It holds no file that is not listed."""

    files: dict[str, Sighting] = field(default_factory=dict)
    rows: dict[str, bytes] = field(default_factory=dict)
    """Each file as an entry of git's index, in the index's order."""
    folders: set[str] = field(default_factory=set)
    """Each with a trailing slash."""


class Filling:
    """The files go under `prefix` in the folder `top`. It runs in a worker thread, and raises OSError."""

    def __init__(self, objects: Objects, workspace: Path, top: Path, prefix: str, wanted: Mapping[str, str]) -> None:
        self._objects = objects
        self._workspace = workspace
        self._top = top
        self._prefix = prefix
        self._wanted = wanted
        self._cloner = Cloner()

    def fill(self, old: Inventory) -> Inventory:
        """`old` is what the folder was last filled with, and is used up. Anything may have happened in it since."""
        wanted, root = self._wanted, f"{self._top}/{self._prefix}"
        is_same_shape = old.rows.keys() == wanted.keys()
        folders = old.folders if is_same_shape else folders_of(wanted)
        needed = {self._prefix + folder for folder in folders} | folders_of([f"{self._prefix}."])
        files, left = self._scrub(old, needed)
        for folder in sorted(needed - left):
            os.mkdir(f"{self._top}/{folder}")
        rows = old.rows if is_same_shape else {path: old.rows[path] for path in files}
        for count, path in enumerate(sorted(wanted.keys() - files.keys())):
            if count % 64 == 0:
                check_cancelled()
            is_exact = self._write(path, root + path, wanted[path])
            files[path] = Sighting(wanted[path], os.lstat(root + path) if is_exact else None)
            rows[path] = baseline.entry(self._prefix + path, wanted[path], files[path].status)
        moment = sightings.now()
        for path, (version, status, _, settled) in files.items():
            if not settled and version and status:
                files[path] = sightings.sighted(version, status, moment)
        if not is_same_shape:
            rows = dict(sorted(rows.items(), key=lambda item: baseline.order(item[1])))
        return Inventory(files, rows, folders)

    def _scrub(self, old: Inventory, needed: set[str]) -> tuple[dict[str, Sighting], set[str]]:
        """Removes all but the files that are already right. Returns those, and the folders that are left."""
        kept, left, pending = {}, set(), [""]
        while pending:
            with os.scandir(f"{self._top}/{(folder := pending.pop())}") as found:
                entries = list(found)
            inner = folder[len(self._prefix) :] if folder.startswith(self._prefix) else "../"
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    if (last := old.files.get(path := inner + entry.name)) and self._is_right(path, entry, last):
                        kept[path] = last
                    else:
                        os.unlink(entry.path)
                elif (full := f"{folder}{entry.name}/") in needed and not ~entry.stat().st_mode & stat.S_IRWXU:
                    left.add(full)
                    pending.append(full)
                else:
                    copies.delete(Path(entry.path))
                    if os.path.lexists(entry.path):
                        raise PermissionError(entry.path)
        return kept, left

    def _is_right(self, path: str, entry: os.DirEntry[str], last: Sighting) -> bool:
        if not (last.status and last.version == self._wanted.get(path)):
            return False
        status = entry.stat(follow_symlinks=False)
        if status.st_ctime_ns != last.status.st_ctime_ns or status.st_ino != last.status.st_ino:
            return False
        return last.trusted or self._objects.version(entry.path, status, keep=False) == last.version

    def _write(self, path: str, target: str, version: str) -> bool:
        """False if the store lacks its bytes, as with a huge file, so that they had to come from the workspace."""
        mode, original = version.partition(":")[0], f"{self._workspace}/{path}"
        if mode != LINK and self._cloner.works and self._clone(original, target, version):
            return True
        if (data := self._objects.contents(version)) is None:
            shutil.copy2(original, target)
        elif mode == LINK:
            os.symlink(data, target)
        else:
            flags, permissions = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if mode == EXECUTABLE else 0o666
            with open(os.open(target, flags, permissions), "wb") as file:
                file.write(data)
        return data is not None

    def _clone(self, original: str, target: str, version: str) -> bool:
        with suppress(OSError):
            if stat.S_ISREG((status := os.lstat(original)).st_mode) and self._cloner.clone(original, target):
                os.chmod(target, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
                if self._objects.version(target, os.lstat(target), keep=False) == version:
                    return True
                os.unlink(target)  # The workspace has moved on.
        return False


def folders_of(paths: Mapping[str, object] | list[str]) -> set[str]:
    found: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder and f"{folder}/" not in found:
            found.add(f"{folder}/")
            folder = folder.rpartition("/")[0]
    return found
