"""What a copy has been given by its `setup`, and whether that is still as it was given."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from fanfold.contract import globs
from fanfold.workspace import copies, leftovers, walking
from fanfold.workspace.copying import environments
from fanfold.workspace.snapshots import sightings

_MOST_NAMED = 50
_OF_AN_INSTALLER = re.compile(r"-info/|/\.?bin/|\.pth\Z|_editable|node_modules/\.[^/]*\Z")


class Provided:
    """Its methods raise OSError."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.entries: set[str] = set()
        self._given: dict[str, tuple[Path, int]] = {}
        """Those that this run has given, each with the folder that has its original, and the time."""

    @property
    def is_incomplete(self) -> bool:
        """As after `git clean -x`."""
        return not all(os.path.lexists(self._root / entry) for entry in self.entries)

    def holds(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{entry}/") for entry in self.entries)

    def were_given(self, entries: Collection[str], originals: Path) -> None:
        self._given |= dict.fromkeys(entries, (originals, moment := time.time_ns()))
        while entries and sightings.now() <= moment:  # So that any write from now on has a later time.
            time.sleep(0.001)

    def added_packages(self) -> set[str]:
        return {name for entry in self._given for name in self._added_to(entry)}

    def _added_to(self, entry: str) -> set[str]:
        return environments.packages(self._root / entry) - environments.packages(self._given[entry][0] / entry)

    def written(self) -> list[str]:
        """The first few files that have been, other than by an install or a build."""
        entries = (entry for entry in sorted(self._given) if not self._added_to(entry))
        found = (path for entry in entries for path in _files(self._root, entry) if self._is_written(entry, path))
        unbuilt = (path for path in found if leftovers.is_remade(path) or not leftovers.is_output(path))
        return list(islice((path for path in unbuilt if not _OF_AN_INSTALLER.search(path)), _MOST_NAMED))

    def take_back(self, protected: Collection[str]) -> None:
        """Removes each entry in which a protected file may have changed, installed packages aside."""
        plain = (entry for entry in self.entries if walking.holds_work(str(self._root), f"{entry}/"))
        for entry in [entry for entry in plain if self._is_disturbed(entry, protected)]:
            copies.clear(self._root / entry)

    def _is_disturbed(self, entry: str, protected: Collection[str]) -> bool:
        now = {path for path in _files(self._root, entry) if globs.within(protected, path)}
        if entry not in self._given:
            return bool(now) or globs.reaches(protected, entry)
        given = {path for path in _files(self._given[entry][0], entry) if globs.within(protected, path)}
        return now != given or any(self._is_written(entry, path) for path in now)

    def _is_written(self, entry: str, path: str) -> bool:
        status = os.lstat(self._root / path)  # Each new hard link to a file renews its ctime.
        return (status.st_mtime_ns if status.st_nlink > 1 else status.st_ctime_ns) > self._given[entry][1]


def _files(root: Path, entry: str) -> Iterator[str]:
    found = walking.beneath(str(root), entry, lambda folder: not leftovers.is_cache(folder))
    return (path for path, _ in found if not leftovers.is_cache(path))
