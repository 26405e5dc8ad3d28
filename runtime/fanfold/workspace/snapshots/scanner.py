"""Follows one root through a run: takes its snapshot, then says what each scan finds changed."""

from __future__ import annotations

import hashlib
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.errors import FanfoldError
from fanfold.workspace import children, files, repository
from fanfold.workspace.snapshots import sightings
from fanfold.workspace.snapshots.baseline import CACHE_PREFIX, Baseline
from fanfold.workspace.snapshots.gitstate import GitState, mark
from fanfold.workspace.snapshots.lister import IGNORED, LEFT_OUT, STALE, UNKNOWN, Lister
from fanfold.workspace.snapshots.objects import unwritable
from fanfold.workspace.snapshots.sightings import Sighting

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from pathlib import Path

    from fanfold.contract.changes import Changes, Version
    from fanfold.contract.limits import Limits
    from fanfold.workspace.repository import Repository
    from fanfold.workspace.snapshots.store import Store


@dataclass(frozen=True)
class _Moment:
    """The root as one scan found it. A scan replaces this whole as its last act, so a cancelled one loses nothing."""

    git: GitState = field(default_factory=GitState)
    baseline: Baseline = field(default_factory=Baseline)
    seen: dict[str, Sighting] = field(default_factory=dict)
    """Overrides the baseline."""
    rule_marks: list[object] = field(default_factory=list)
    time: int = 0

    def version(self, path: str) -> Version:
        return self.seen[path].version if path in self.seen else self.baseline.version(path)


class Scanner:
    """A change of ignore rules is no change of files.

    So a file that becomes ignored is still followed until the next `start`, and one that was there all along and
    stops being ignored joins the tree without being reported. Otherwise an undo would delete it.
    """

    def __init__(
        self, store: Store, root: Path, limits: Limits, *, exclude: Sequence[Path] = (), lasting: bool = True
    ) -> None:
        """Only a `lasting` root has its stat cache saved for later runs."""
        self._lasting = lasting
        self._store = store
        self._root = root
        self._limits = limits
        folders = (folder.resolve() for folder in (store.folder, *exclude))
        self._excluded = [str(f.relative_to(root)) for f in folders if f != root and f.is_relative_to(root)]
        self._lister: Lister | None = None
        self._last = _Moment()

    async def start(self) -> str:
        """Take a snapshot, and return its tree."""
        with self._guarded():
            git = await self._last.git.refreshed(self._root)
            if self._lister is None:
                self._lister = await self._open(git)
            saved = await run_sync(Baseline.load, self._cache(self._lister), self._store.objects)
            moment, _ = await self._advance(self._lister, _Moment(baseline=saved), git, starting=True)
            tree = await run_sync(sightings.tree_of, self._store.objects, moment.baseline, moment.seen)
        self._last = moment
        return tree

    async def start_from(self, baseline: Baseline, unsettled: dict[str, Sighting]) -> None:
        """In place of `start`, for a root that has just been filled with exactly these files."""
        with self._guarded():
            git = await GitState().refreshed(self._root)
            self._lister = self._lister or await self._open(git)
        self._last = _Moment(
            git, baseline, unsettled, [mark(path) for path in self._lister.rule_files], sightings.now()
        )

    async def follow(self, paths: Iterable[str]) -> dict[str, Version]:
        """Takes files into the tree although git ignores them. Returns those that it lacked. No scan may be going."""
        if not (new := [path for path in paths if not self.has(path)]):
            return {}
        found = await run_sync(sightings.look, self._store.objects, self._root, new, {})
        found = {path: sighting for path, sighting in found.items() if sighting.version}
        self._last = replace(self._last, seen=self._last.seen | found)
        return {path: sighting.version for path, sighting in found.items()}

    async def scan(self) -> Changes:
        """What differs since the previous `start` or `scan`."""
        if self._lister is None or not self._last.time:
            raise FanfoldError("SnapshotUnavailable", f"There is no snapshot of {self._root} to compare with.")
        last = self._last
        with self._guarded():
            git = await last.git.refreshed(self._root)
            moment, changes = await self._advance(self._lister, last, git, starting=False)
        self._last = moment
        before, after = last.git.versions, git.versions
        return changes | {path: (before[path], after[path]) for path in after if before[path] != after[path]}

    async def tree(self) -> str:
        """The tree as of the last `start` or `scan`."""
        return await run_sync(sightings.tree_of, self._store.objects, self._last.baseline, self._last.seen)

    def has(self, path: str) -> bool:
        """Whether the file was in the tree as of the last `start` or `scan`."""
        seen = self._last.seen
        return seen[path].version is not None if path in seen else path in self._last.baseline.entries

    async def left_out(self) -> list[str]:
        """The files and whole folders that git ignores, a folder with a trailing slash. No scan may be going."""
        assert self._lister
        with self._guarded():
            (found,) = await self._lister.ask(self._last.baseline, LEFT_OUT)
        return [path for path in found if self._counts(path.rstrip("/")) and not self.has(path)]

    @property
    def repository(self) -> Repository | None:
        return self._last.git.repository

    def git_state(self) -> dict[str, Version]:
        return self._last.git.versions

    def forget(self) -> None:
        """Frees what it knows of a root that is gone."""
        self._last = _Moment()

    async def aclose(self) -> None:
        lister, self._lister = self._lister, None
        if lister is not None:
            with anyio.CancelScope(shield=True):
                await run_sync(lister.close)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with anyio.fail_after(self._limits.snapshot_seconds):
                yield
        except TimeoutError:
            raise FanfoldError(
                "SnapshotUnavailable",
                f"A snapshot of {self._root} took more than {self._limits.snapshot_seconds:g} s (snapshot_seconds). "
                "List large folders in .gitignore, work in a smaller folder, or raise the limit.",
            ) from None
        except OSError as error:
            if not shutil.which("git"):
                message = "Snapshots need git. Install it and put it on PATH."
            elif not self._root.is_dir():
                message = f"The folder {self._root} is gone, so there is nothing to take a snapshot of."
            else:
                raise unwritable(self._store.folder, error) from None
            raise FanfoldError("SnapshotUnavailable", message) from None

    async def _open(self, git: GitState) -> Lister:
        rules = None if git.repository is None or await repository.disowns(git.repository) else git.repository
        excludes_file = (await children.git(self._root, "config", "--path", "core.excludesFile")).line
        self._store.folder.mkdir(0o700, parents=True, exist_ok=True)
        return Lister(self._store.folder / "scans", self._root, rules, excludes_file, self._excluded)

    def _cache(self, lister: Lister) -> Path:
        name = hashlib.sha256(os.fsencode(f"{self._root}\0{lister.prefix}")).hexdigest()
        return self._store.folder / "baselines" / f"{CACHE_PREFIX}{name}"

    async def _advance(
        self, lister: Lister, last: _Moment, git: GitState, *, starting: bool
    ) -> tuple[_Moment, Changes]:
        rule_marks = [mark(path) for path in lister.rule_files]
        baseline = last.baseline
        # Tracked files count even where a rule ignores them, so git's listing may lack them.
        tracked = set(git.tracked - last.git.tracked) if git.tracked is not last.git.tracked else set()
        entered = baseline.nested if starting else frozenset()
        questions = (STALE, UNKNOWN, IGNORED) if starting and baseline.entries else (STALE, UNKNOWN)
        while True:
            for folder in entered:
                tracked |= await self._tracked_in(folder)
            stale, unknown, *ignored = await lister.ask(baseline, *questions)
            entered = frozenset(path[:-1] for path in unknown if path.endswith("/")) - baseline.nested
            if not entered:
                break
            baseline = replace(baseline, nested=baseline.nested | entered)
        moment = _Moment(git, baseline, {}, rule_marks, sightings.now())

        def examine() -> tuple[_Moment, Changes]:
            # An earlier run may have followed files that are ignored by now.
            dropped = {path for paths in ignored for path in paths if path not in tracked or not self._counts(path)}
            listed = {*stale, *unknown, *(tracked - baseline.entries.keys())}
            paths = sorted({*filter(self._counts, listed), *last.seen} - dropped)
            seen = sightings.look(self._store.objects, self._root, paths, last.seen)
            seen |= dict.fromkeys(dropped, Sighting(None))
            changes = {} if starting else _changes(last, seen, tracked - set(unknown), rule_marks != last.rule_marks)
            return self._folded(lister, replace(moment, seen=seen), tracked), changes

        return await run_sync(examine)

    async def _tracked_in(self, folder: str) -> set[str]:
        if not os.path.lexists(self._root / folder / ".git"):
            return set()
        return {f"{folder}/{path}" for path in (await children.git(self._root / folder, "ls-files", "-z")).paths}

    def _counts(self, path: str) -> bool:
        if path.endswith("/") or path.startswith(files.TEMP_PREFIX, path.rfind("/") + 1):
            return False
        return not any(path == folder or path.startswith(f"{folder}/") for folder in self._excluded)

    def _folded(self, lister: Lister, moment: _Moment, tracked: set[str]) -> _Moment:
        """Hand settled files over to git's index, once there are enough of them."""
        baseline, seen = moment.baseline, moment.seen
        gone = [path for path, sighting in seen.items() if sighting.version is None and path in baseline.entries]
        # An entry for a file that is there, yet left out, would bring the file back in the next scan.
        if sightings.worth_folding(baseline, seen) or any(os.path.lexists(self._root / path) for path in gone):
            baseline = sightings.fold(self._store.objects, baseline, seen, lister.prefix)
            if self._lasting:
                baseline.save(self._cache(lister))
            seen = {path: sighting for path, sighting in seen.items() if not sighting.settled}
        # Git would not notice the return of a tracked file that a rule ignores.
        seen = {
            path: sighting
            for path, sighting in seen.items()
            if sighting.version or path in baseline.entries or path in moment.git.tracked or path in tracked
        }
        return replace(moment, baseline=baseline, seen={p: s for p, s in seen.items() if self._counts(p)})


def _changes(last: _Moment, seen: dict[str, Sighting], forced: set[str], rules_changed: bool) -> Changes:
    changes = {path: (was, new.version) for path, new in seen.items() if (was := last.version(path)) != new.version}
    rules_changed = rules_changed or any(os.path.basename(path) == ".gitignore" for path in changes)
    # Renaming a folder leaves the times of its files alone.
    moved = {before for before, after in changes.values() if after is None}

    def was_only_hidden(path: str) -> bool:
        version, status, *_ = seen[path]
        is_old = status is not None and status.st_ctime_ns < last.time
        return is_old and (rules_changed or path in forced) and version not in moved

    return {path: pair for path, pair in changes.items() if pair[0] or not was_only_hidden(path)}
