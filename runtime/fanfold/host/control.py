"""Acts on a stored run from any process: stops it, undoes it, removes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import anyio

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import Version
from fanfold.contract.entries import Started, Stop, Wrote
from fanfold.contract.errors import FanfoldError, Refused, StopReason
from fanfold.contract.values import listing
from fanfold.engine import once
from fanfold.host import blame, sweeping
from fanfold.host.archive import how_to_take_up
from fanfold.host.reader import Reader, read_past
from fanfold.journal import Ownership, StoredRun
from fanfold.workspace import copies
from fanfold.workspace.putting_back import only_copies, put_back
from fanfold.workspace.snapshots import Store

_PATIENCE_SECONDS = 45


async def stop(stored: StoredRun, reason: StopReason, message: str) -> None:
    """Asks the run's owner to stop it, and waits until it has. Does nothing to a run that is not running."""
    if not stored.is_owned():
        return
    with stored.open() as journal:
        journal.store(Stop(reason, message))
    with anyio.move_on_after(_PATIENCE_SECONDS):
        while stored.is_owned():
            await anyio.sleep(0.02)
        return
    advice = "Its process may be suspended: continue or kill it. Nothing finished is lost either way."
    raise Refused("RunBusy", f"Run {stored.id} has not stopped after {_PATIENCE_SECONDS} s. {advice}")


def claim(stored: StoredRun) -> Ownership:
    if ownership := stored.claim():
        return ownership
    raise Refused("RunBusy", f"Run {stored.id} is still running. Wait for it, or stop it first.")


@contextmanager
def _claimed(stored: StoredRun) -> Iterator[None]:
    ownership = claim(stored)
    try:
        yield
    finally:
        ownership.release()


class Undoing(NamedTuple):
    now: dict[str, Version]
    due: dict[str, Version]
    left: dict[str, str]
    """Paths that are to stay as they are, each with the reason."""
    permissions: dict[str, int]


async def plan_undo(stored: StoredRun) -> Undoing:
    """Raises Refused on a conflict."""
    if (past := read_past(stored)).rewinding and not past.ended:
        advice = f"Finish it first: fanfold resume {stored.id}"
        raise Refused("Conflict", f"Nothing was undone, because run {stored.id} is in the middle of a rewind. {advice}")
    with Reader(stored) as reader:
        root, store, own = workspace_of(reader.header()), Store(stored.snapshots), blame.of(stored)
    now = {path: store.peek(root, path) for path in own.changes}
    due = {path: before for path, (before, _) in own.changes.items() if now[path] != before}
    if conflicts := [path for path in due if now[path] != own.changes[path][1] or path in own.tangled]:
        advice = f"Undo any later run first, or revert by hand with the help of `fanfold diff {stored.id}`."
        raise Refused(
            "Conflict", f"Nothing was undone, because others have also changed: {listing(conflicts)}. {advice}"
        )
    older = await only_copies(store, root, now, due, own.snapshot, stored.started)
    left = dict.fromkeys(sorted(own.disputed), "a command of another run may have changed them")
    left |= dict.fromkeys(older, "they are older than the run, and may be the only copies of files that it moved")
    return Undoing(now, {path: due[path] for path in due if path not in left}, left, own.permissions)


async def undo(stored: StoredRun, keep_in: Path | None = None) -> list[str]:
    """Puts back all that the run changed, or on a conflict nothing. Returns the paths.

    What it removes or overwrites is kept in `keep_in`, by default the run's `next_undone`.
    """
    with _claimed(stored), Reader(stored) as reader:
        root, (now, due, _, permissions) = workspace_of(reader.header()), await plan_undo(stored)
        await put_back(Store(stored.snapshots), root, now, due, permissions, keep_in or stored.next_undone())
        return list(due)


def workspace_of(header: Started) -> Path:
    if not (root := Path(header.workspace)).is_dir():
        message = f"The workspace of run {header.run_id}, {root}, is gone. {how_to_take_up(header.run_id)}"
        raise Refused("NotFound", message)
    return root.resolve()


def remove(stored: StoredRun, unfreed: Callable[[str], object] = lambda why: None) -> bool:
    """Returns whether the journal had to be kept, out of sight, for other runs.

    `unfreed` is told why, if its snapshots cannot be freed yet.
    """
    forget(stored)
    if why := sweeping.sweep(stored.shelf):
        unfreed(why)
    return stored.path.exists()


def forget(stored: StoredRun) -> None:
    """Removes a run, and leaves its snapshots for a sweep."""
    with _claimed(stored):
        stored.hide()
        copies.delete(stored.worktrees)
    for run in [run for run in stored.neighbours() if run.removed]:
        if not _is_needed(run):
            run.delete()


def _is_needed(stored: StoredRun) -> bool:
    """By the rest of its chain, or by a run that would otherwise be blamed for what this one wrote beside it."""
    # A run can rely on any that began before it was last active.
    horizon = max((max(run.last_active(), run.started) for run in stored.chain() if not run.removed), default=0)
    beside = [run for run in stored.contemporaries() if not run.removed]
    try:
        past = read_past(stored) if horizon or beside else None
    except FanfoldError as error:
        return bool(horizon) and error.code != "JournalDamaged"
    if past and horizon and (stored.started <= horizon or once.began_any(past)):
        return True
    times = [time for time, fact in past.files[WORKSPACE].log if isinstance(fact, Wrote)] if past else []
    return any(run.started <= time for run in beside for time in times)
