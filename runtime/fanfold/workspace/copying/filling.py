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

from fanfold.workspace import copies
from fanfold.workspace.copying.clones import Cloner
from fanfold.workspace.snapshots import baseline, sightings
from fanfold.workspace.snapshots.objects import EXECUTABLE, LINK, Objects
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
        self._new = Inventory(folders=folders_of(wanted))

    def fill(self, old: Inventory) -> Inventory:
        """`old` is what the folder was last filled with. Anything may have happened in it since."""
        new, root = self._new, f"{self._top}/{self._prefix}"
        needed = {self._prefix + folder for folder in new.folders} | folders_of([f"{self._prefix}."])
        for folder in sorted(needed - self._scrub(old, needed)):
            os.mkdir(f"{self._top}/{folder}")
        for count, path in enumerate(self._wanted.keys() - new.files.keys()):
            if count % 64 == 0:
                check_cancelled()
            is_exact = self._write(path, root + path, version := self._wanted[path])
            status = os.lstat(root + path)
            new.files[path] = Sighting(version, status if is_exact else None)
            new.rows[path] = baseline.entry(self._prefix + path, version, new.files[path].status)
        moment = sightings.now()
        for path, sighting in new.files.items():
            if not sighting.settled and sighting.version and sighting.status:
                new.files[path] = sightings.sighted(sighting.version, sighting.status, moment)
        new.rows = dict(sorted(new.rows.items(), key=lambda item: baseline.order(item[1])))
        return new

    def _scrub(self, old: Inventory, needed: set[str]) -> set[str]:
        """Removes all but the files that are already right. Returns the folders that are left."""
        left, pending, cut = set(), [""], len(self._prefix)
        while pending:
            with os.scandir(f"{self._top}/{(folder := pending.pop())}") as found:
                entries = list(found)
            for entry in entries:
                full = folder + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    if not (folder.startswith(self._prefix) and self._keep(full[cut:], entry, old)):
                        os.unlink(entry.path)
                elif f"{full}/" in needed and entry.stat().st_mode & stat.S_IRWXU == stat.S_IRWXU:
                    left.add(f"{full}/")
                    pending.append(f"{full}/")
                else:
                    copies.delete(Path(entry.path))
                    if os.path.lexists(entry.path):
                        raise PermissionError(entry.path)
        return left

    def _keep(self, path: str, entry: os.DirEntry[str], old: Inventory) -> bool:
        last = old.files.get(path)
        if not (last and last.status and last.version == self._wanted.get(path)):
            return False
        status = entry.stat(follow_symlinks=False)
        if not sightings.vouches(last._replace(trusted=True) if not last.trusted else last, status):
            return False
        if not last.trusted and self._objects.version(entry.path, status, keep=False) != last.version:
            return False
        self._new.files[path], self._new.rows[path] = last, old.rows[path]
        return True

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
