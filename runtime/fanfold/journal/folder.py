"""Where journals lie in the state folder, and which process owns each.

A run is `runs/<workspace>/<chain>/<start time>-<id>.sqlite`. The name alone finds and orders runs, so a damaged
journal hides no other and is never mistaken for an older one.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from fanfold.contract.entries import Fact
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.values import digest, shorten
from fanfold.journal.file import Journal

_NAME = re.compile(r"\d+-[0-9a-f]+\.sqlite")
_CHAIN_LOCK = "chain.lock"
_UNPACKED = "unpacked"
_BEAT_SLACK = 0.25
_KINDS = ("runs", "snapshots", "worktrees", "checks", "kept", "agents")


class Ownership:
    """An exclusive lock on a run. The kernel drops it when the process dies, so it is never stale."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.last_beat = os.fstat(descriptor).st_mtime
        """When the previous owner was last known to be alive."""

    def beat(self) -> None:
        os.utime(self._descriptor)

    def release(self) -> None:
        os.close(self._descriptor)


@dataclass(frozen=True)
class StoredRun:
    path: Path

    @property
    def id(self) -> str:
        return self.path.stem.partition("-")[2]

    @property
    def started(self) -> float:
        return int(self.path.stem.partition("-")[0]) / 1e6

    @property
    def removed(self) -> bool:
        return self.path.with_suffix(".removed").exists()

    @property
    def worktrees(self) -> Path:
        """Another workspace may have a copy of an unpacked chain, with the same ids."""
        is_copy = self.path.with_name(_UNPACKED).exists()
        return (self.shelf.unpacked_worktrees if is_copy else self.shelf.home / "worktrees") / self.id

    @property
    def shelf(self) -> Shelf:
        return Shelf(self.path.parents[3], self.path.parents[1].name)

    @property
    def snapshots(self) -> Path:
        return self.shelf.snapshots

    def next_undone(self) -> Path:
        """A folder, not yet made, for what an undo of it is about to remove or overwrite."""
        folders = (self.shelf.kept / f"{self.id}-undo-{number}" for number in count(1))
        return next(folder for folder in folders if not folder.exists())

    def open(self, *, sync: bool = False) -> Journal:
        return Journal(self.path, sync=sync)

    def chain(self) -> list[StoredRun]:
        """Every run of this one's chain, removed ones too, oldest first."""
        return _listed(self.path.parent, "*.sqlite")

    def neighbours(self) -> list[StoredRun]:
        """Every run of this one's workspace, oldest first."""
        return self.shelf.runs()

    def contemporaries(self, *, everywhere: bool = False) -> list[StoredRun]:
        """The other runs of its workspace, or of any, that were going at some time when it was."""
        others = _listed(self.path.parents[2], "*/*/*.sqlite") if everywhere else self.neighbours()
        end = self.last_active() + _BEAT_SLACK
        return [r for r in others if r != self and r.started <= end and self.started <= r.last_active() + _BEAT_SLACK]

    def last_active(self) -> float:
        lock = self.path.with_suffix(".lock")
        return lock.stat().st_mtime if lock.exists() else self.started

    def claim(self) -> Ownership | None:
        """Takes the run, unless it has an owner."""
        descriptor = os.open(self.path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
        for _ in range(20):  # Whoever is only asking after the owner holds the lock for an instant.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return Ownership(descriptor)
            except BlockingIOError:
                time.sleep(0.002)
        os.close(descriptor)
        return None

    def is_owned(self) -> bool:
        try:
            with self.path.with_suffix(".lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def lock_chain(self) -> Ownership | None:
        """Takes the right to start or resume a run of this one's chain, unless another has it."""
        descriptor = os.open(self.path.with_name(_CHAIN_LOCK), os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return Ownership(descriptor)

    def hide(self) -> None:
        self.path.with_suffix(".removed").touch()

    def unhide(self) -> None:
        self.path.with_suffix(".removed").unlink(missing_ok=True)

    def mark_unpacked(self) -> None:
        """Before the first run of its chain is stored."""
        self.path.with_name(_UNPACKED).touch(0o600)

    def set_last_active(self, moment: float) -> None:
        (lock := self.path.with_suffix(".lock")).touch(0o600)
        os.utime(lock, (moment, moment))

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
        for file in self.path.parent.glob(f"{self.path.stem}.*"):
            file.unlink(missing_ok=True)
        if all(file.name in (_CHAIN_LOCK, _UNPACKED) for file in self.path.parent.iterdir()):
            for name in (_CHAIN_LOCK, _UNPACKED):
                self.path.with_name(name).unlink(missing_ok=True)
            self.path.parent.rmdir()


@dataclass(frozen=True)
class Shelf:
    """All that the state folder holds for one workspace."""

    home: Path
    key: str

    @property
    def snapshots(self) -> Path:
        """The store that its runs share."""
        return self.home / "snapshots" / self.key

    @property
    def kept(self) -> Path:
        """Copies of the files that runs and undos took out of the workspace. They outlast their runs."""
        return self.home / "kept" / self.key

    @property
    def checks(self) -> Path:
        return self.home / "checks" / self.key

    @property
    def unpacked_worktrees(self) -> Path:
        """Holds a folder for each run of the chains that came here in a pack."""
        return self.home / "worktrees" / f"of-{self.key}"

    def runs(self) -> list[StoredRun]:
        """Removed ones too, oldest first."""
        return _listed(self.home / "runs" / self.key, "*/*.sqlite")

    @contextmanager
    def held(self, *, alone: bool = False) -> Iterator[bool]:
        """Whoever adds to the store holds this, so that no sweep runs. A sweep is told whether it has it `alone`."""
        (folder := self.home / "runs" / self.key).mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
                taken = True
            except OSError as error:  # A network file system may lock no folder.
                taken = not isinstance(error, BlockingIOError)
            yield taken
        finally:
            os.close(descriptor)


def _listed(folder: Path, pattern: str) -> list[StoredRun]:
    paths = (path for path in folder.glob(pattern) if _NAME.fullmatch(path.name))
    return sorted(map(StoredRun, paths), key=lambda run: run.started)


class StateFolder:
    def __init__(self, home: Path) -> None:
        self.home = home

    def private(self, *parts: str) -> Path:
        """A folder within the state folder, made if need be, that only its owner can read."""
        folder = self.home
        try:
            for part in ("", *parts):
                folder /= part
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            advice = "Free some disk space, or set FANFOLD_HOME to a folder that you can write to."
            raise FanfoldError("JournalFailed", f"Cannot make {folder}: {error.strerror}. {advice}") from error
        return folder

    def of(self, workspace: Path, kind: str, *inner: str) -> Path:
        """The folder for one kind of a workspace's state."""
        if self.home.is_relative_to(workspace):
            self._have_git_ignore()
        return self.private(kind, _key(workspace), *inner)

    def for_agents(self, name: str) -> Path:
        """A folder for external agents, which every workspace shares."""
        return self.private("agents", name)

    def _have_git_ignore(self) -> None:
        """Keeps a workspace's globs and snapshots from taking in the state of its own runs."""
        for rules in (self.private(kind) / ".gitignore" for kind in _KINDS):
            if not (rules.exists() and rules.stat().st_size):
                rules.write_bytes(b"*\n")

    def new_run(self, workspace: Path, run_id: str, earlier: StoredRun | None) -> StoredRun:
        chain = earlier.path.parent if earlier else self.of(workspace, "runs", run_id)
        # The order of a chain must hold even if the clock was set back.
        start = max([time.time(), *(run.started + 0.001 for run in _listed(chain, "*.sqlite"))])
        return StoredRun(chain / f"{int(start * 1e6)}-{run_id}.sqlite")

    def copy_of(self, workspace: Path, chain: str, name: str) -> StoredRun:
        """The place here for a run that was stored elsewhere under that name."""
        return StoredRun(self.of(workspace, "runs", chain) / f"{name}.sqlite")

    def runs(self, workspace: Path | None) -> list[StoredRun]:
        """A workspace's runs, or with None everyone's, newest first."""
        found = _listed(self.home / "runs", f"{_key(workspace) if workspace else '*'}/*/*.sqlite")
        return [run for run in reversed(found) if not run.removed]

    def shelf(self, workspace: Path) -> Shelf:
        return Shelf(self.home, _key(workspace))

    def shelves(self, workspace: Path | None) -> list[Shelf]:
        """A workspace's, or with None everyone's, if there is any."""
        pattern = _key(workspace) if workspace else "[0-9a-f]" * 16
        found = {path.name for kind in _KINDS for path in (self.home / kind).glob(pattern)}
        return [Shelf(self.home, key) for key in sorted(found)]

    def find(self, reference: str, workspace: Path) -> list[StoredRun]:
        """The run that an id, a unique prefix of one, or `last` names. Several are its copies in other workspaces."""
        found: list[StoredRun] = []
        if reference == "last":
            found = self.runs(workspace)[:1]
        elif re.fullmatch("[0-9a-f]{1,32}", reference):
            found = [run for run in _listed(self.home / "runs", f"*/*/*-{reference}*.sqlite") if not run.removed]
        if len(distinct := list(dict.fromkeys(run.id for run in found))) > 1:
            ids = ", ".join(distinct[:5])
            raise Refused("NotFound", f"Several runs begin with {reference!r}: {ids}. Give more of the id.")
        if not found:
            what = f"run in {workspace} yet" if reference == "last" else f"run {shorten(reference, 80)!r}"
            raise Refused("NotFound", f"There is no {what}. List runs with `fanfold runs`.")
        nearest = (run for above in (workspace, *workspace.parents) for run in found if run.shelf.key == _key(above))
        return list(islice(nearest, 1)) or found if found[1:] else found


def _key(workspace: Path) -> str:
    return digest(str(workspace))[:16]


def create(run: StoredRun, first: list[Fact]) -> Ownership:
    """Makes and claims a run's journal. It appears with its first events in it, or not at all."""
    draft = run.path.with_suffix(".draft")
    ownership = None
    try:
        ownership = run.claim()
        assert ownership, "run ids are unique"
        with Journal(draft, create=True) as journal:
            for fact in first:
                journal.append(fact)
            journal.commit()
        if Path(f"{draft}-wal").exists():  # Closing could not move the events into the file itself.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        draft.rename(run.path)
    except (OSError, FanfoldError) as error:
        if ownership:
            ownership.release()
        run.delete()
        if isinstance(error, FanfoldError):
            raise
        advice = "Free some disk space, or check the folder's permissions."
        raise FanfoldError("JournalFailed", f"Cannot make {run.path}: {error.strerror}. {advice}") from error
    return ownership
