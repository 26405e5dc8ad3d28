"""`fanfold gc`: finds what has lain in the state folder for long, and removes it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fanfold.contract.errors import Refused
from fanfold.host import control, sweeping
from fanfold.host.tasks import TASK_FILE
from fanfold.journal import Shelf, StateFolder, StoredRun
from fanfold.workspace import copies

_ORPHANED_SECONDS = 86_400  # Until then, a folder with no run may be that of a plan that is still going.


@dataclass(frozen=True)
class Garbage:
    shelves: list[Shelf]
    runs: list[StoredRun]
    kept: list[Path]
    """Copies of what was put back, by an undo or for a check."""
    others: list[Path]
    """Closed check tasks, and worktrees that no run has."""

    @property
    def worktrees(self) -> list[Path]:
        """Those that the runs have kept."""
        return [folder for run in self.runs for folder in sorted(run.worktrees.glob("[!.]*"))]

    def size(self) -> int:
        """The bytes that removing it is expected to free."""
        paths = [*self.kept, *self.others, *(run.worktrees for run in self.runs)]
        for shelf in self.shelves:
            staying = [run for run in shelf.runs() if run not in self.runs and not run.removed]
            chains = {run.path.parent for run in staying}  # Their earlier runs stay too, out of sight.
            needed = [run for run in shelf.runs() if run.path.parent in chains]
            paths += [run.path for run in shelf.runs() if run not in needed] + sweeping.unneeded(shelf, needed)
        return _size(paths)

    def remove(self) -> list[str]:
        """Returns the reasons for anything that had to stay."""
        reasons = []
        for run in reversed(self.runs):
            try:
                control.forget(run)
            except Refused as refusal:  # It has been resumed since it was found.
                reasons.append(refusal.message)
        for folder in (*self.kept, *self.others):
            copies.delete(folder)
        return reasons + [f"Snapshots stay for now: {why}." for why in map(sweeping.sweep, self.shelves) if why]


def find(state: StateFolder, workspace: Path | None, age: float) -> Garbage:
    """What has not been touched for `age` seconds, of one workspace or with None of all."""
    shelves, cutoff = state.shelves(workspace), time.time() - age
    runs = [run for shelf in shelves for run in shelf.runs() if not run.removed]
    old = [run for run in runs if max(run.started, run.last_active()) <= cutoff and not run.is_owned()]
    kept = [folder for shelf in shelves for folder in shelf.kept.glob("*") if folder.stat().st_mtime <= cutoff]
    closed = [
        file.parent
        for shelf in shelves
        for file in shelf.checks.glob(f"*/{TASK_FILE}")
        if file.stat().st_mtime <= cutoff
    ]
    owned = {run.worktrees for run in state.runs(None)}
    orphans = [
        folder
        for parent in (state.home / "worktrees", *(shelf.unpacked_worktrees for shelf in shelves))
        for folder in parent.glob("[0-9a-f]*")
        if folder not in owned and folder.stat().st_mtime <= min(cutoff, time.time() - _ORPHANED_SECONDS)
    ]
    return Garbage(shelves, old, sorted(kept), closed + orphans)


def _size(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        for file in [f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names] or [str(path)]:
            with suppress(OSError):
                total += 0 if os.path.isdir(file) else os.lstat(file).st_size
    return total
