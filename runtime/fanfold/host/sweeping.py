"""Frees the snapshots that no run of a workspace needs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fanfold.contract.entries import Rechecked, Rewinding, Seen, Snapshot, WorktreeState, Wrote
from fanfold.contract.errors import FanfoldError
from fanfold.journal import Shelf, StoredRun
from fanfold.workspace import copies
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.garbage import Needed


def sweep(shelf: Shelf) -> str | None:
    """Returns why nothing could be freed, if so."""
    with shelf.held(alone=True) as alone:
        runs = shelf.runs()
        if not alone or any(run.is_owned() for run in runs):
            return "a run is going in that workspace"
        if not runs:
            copies.delete(shelf.snapshots)
            return None
        try:
            _needed(shelf, runs).remove_the_rest()
        except FanfoldError as error:
            return f"what one run needs cannot be told. {error.message.removesuffix('.')}"
    return None


def unneeded(shelf: Shelf, runs: Sequence[StoredRun]) -> list[Path]:
    """What a sweep would free if only these runs were left."""
    try:
        return _needed(shelf, runs).unneeded() if runs else [shelf.snapshots]
    except FanfoldError:
        return []


def _needed(shelf: Shelf, runs: Sequence[StoredRun]) -> Needed:
    needed = named_by(shelf, runs)
    for folder in (folder for run in runs for folder in run.worktrees.glob("*")):
        needed.add_repository(folder)
    return needed


def named_by(shelf: Shelf, runs: Sequence[StoredRun]) -> Needed:
    """What their journals name."""
    needed = Needed(Store(shelf.snapshots))
    for run in runs:
        with run.open() as journal:
            for entry in journal.read(only=[Snapshot, Seen, Wrote, WorktreeState, Rewinding, Rechecked]):
                match fact := entry.fact:
                    case Snapshot():
                        needed.add_tree(fact.tree)
                    case Seen():
                        needed.add_versions([*fact.versions.values(), *fact.was.values()])
                    case Rechecked():
                        for tree in (*(fact.shift or ()), *((fact.reuse and fact.reuse.shift) or ())):
                            needed.add_tree(tree)
                        for changes in (fact.reuse and fact.reuse.writes) or ():
                            needed.add_versions(version for change in changes.values() for version in change)
                    case Rewinding():
                        for changes in (fact.changes, *fact.edits.values()):
                            needed.add_versions(version for change in changes.values() for version in change)
                    case Wrote():
                        needed.add_versions(version for change in fact.changes.values() for version in change)
                    case WorktreeState():
                        needed.add_tree(fact.base)
                        needed.add_tree(fact.merged)
                        needed.add_tree(fact.held)
                        needed.add_versions(v for pairs in fact.displaced.values() for pair in pairs for v in pair)
    return needed
