"""Looks at the files that git pointed out, and knows when their stat data can vouch for their contents."""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING, NamedTuple

from anyio.from_thread import check_cancelled

from fanfold.contract.limits import MIB
from fanfold.workspace import files
from fanfold.workspace.snapshots import trees
from fanfold.workspace.snapshots.baseline import Baseline, entry, order

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from pathlib import Path

    from fanfold.contract.changes import Version
    from fanfold.workspace.snapshots.objects import Objects

_SECOND = 10**9
_TICK = _SECOND // 20
_CLOCK_REALTIME_COARSE = 5

# Rewriting a large index costs more than a few lstat calls in every scan, or a few reads in every run.
_FOLD_FILES = 128
_FOLD_BYTES = 8 * MIB


class Sighting(NamedTuple):
    version: Version
    status: os.stat_result | None = None
    trusted: bool = False
    """Any edit since the file was read would show in its stat data."""
    settled: bool = False
    """That holds even for git, which compares whole seconds."""


def now() -> int:
    """The clock that stamps files, which on Linux lags the precise one."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) if sys.platform == "linux" else time.time_ns()


def look(objects: Objects, root: Path, paths: Iterable[str], earlier: Mapping[str, Sighting]) -> dict[str, Sighting]:
    """Runs in a worker thread. A path that may not be looked at stays as it was."""
    real = files.RealFolders(root)
    top = str(root)
    seen = {}
    for count, path in enumerate(paths):
        if count % 32 == 0:
            check_cancelled()
        full = f"{top}/{path}"
        moment = now()
        try:
            status = os.lstat(full)
        except PermissionError:
            if path in earlier:
                seen[path] = earlier[path]
            continue
        except OSError:
            seen[path] = Sighting(None)
            continue
        last = earlier.get(path)
        if not real.lead_to(path):
            version = None
        elif last and last.trusted and last.status and _signature(last.status) == _signature(status):
            version = last.version
        else:
            if status.st_size > MIB:
                check_cancelled()
            version = objects.version(full, status, keep=True)
        seen[path] = sighted(version, status, moment) if version else Sighting(None)
    return seen


def sighted(version: str, status: os.stat_result, moment: int) -> Sighting:
    """Of a file that is known to have held `version` at `moment`."""
    # Some file systems round times to one or two seconds.
    quiet_from = status.st_ctime_ns + (_TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND)
    return Sighting(version, status, quiet_from < moment, quiet_from // _SECOND < moment // _SECOND)


def worth_folding(baseline: Baseline, seen: Mapping[str, Sighting]) -> bool:
    sizes = [
        sighting.status.st_size if sighting.status else 0
        for path, sighting in seen.items()
        if sighting.settled or (sighting.version is None and path in baseline.entries)
    ]
    return len(sizes) > _FOLD_FILES or sum(sizes) > _FOLD_BYTES


def fold(objects: Objects, baseline: Baseline, seen: Mapping[str, Sighting], prefix: str) -> Baseline:
    """The baseline with these sightings in it."""
    entries = dict(baseline.entries)
    for path, sighting in seen.items():
        if sighting.version is None:
            entries.pop(path, None)
        else:
            entries[path] = entry(prefix + path, sighting.version, sighting.status if sighting.settled else None)
    in_order = dict(sorted(entries.items(), key=lambda item: order(item[1])))
    return Baseline(tree_of(objects, baseline, seen), in_order, baseline.nested)


def tree_of(objects: Objects, baseline: Baseline, seen: Mapping[str, Sighting]) -> str:
    edits = {path: sighting.version for path, sighting in seen.items() if sighting.version != baseline.version(path)}
    return trees.edit(objects, baseline.tree, edits)


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode
