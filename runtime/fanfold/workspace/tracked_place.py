"""A place that keeps the record of who changed what in it."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Container, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from fanfold.contract.changes import ANY_FILE, Changes, Version
from fanfold.contract.entries import Checkout, Notice, Seen, WorktreeState, Wrote
from fanfold.contract.errors import FanfoldError
from fanfold.contract.naming import candidates
from fanfold.workspace import checkouts, files, ignored_files, leftovers, merging, named_files, reach
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.lingering import Background
from fanfold.workspace.place import Place
from fanfold.workspace.snapshots import Scanner, Store, sightings
from fanfold.workspace.snapshots.objects import KEPT_BYTES

_JUST_SCANNED = 0.05
_SETTLED_NS = 2_000_000_000  # A file this old cannot change again without its timestamps showing it.
_MOST_NAMED = 2000
_FILE_NAME = re.compile(r"(?:[\w.@-]+/)*[\w.-]*\.[A-Za-z]\w*")


class TrackedPlace(Place):
    """Records each change as `wrote`, with the calls to blame, or as `seen` where no call made it.

    Scans find changes to most files. Paths that calls touch are also watched one by one, since git may ignore them.
    """

    def __init__(
        self,
        root: Path,
        outlying: Sequence[Path],
        store: Store,
        scanner: Scanner,
        note: Callable[[Notice | Seen | Wrote | Checkout], None],
    ) -> None:
        super().__init__(root, outlying)
        self.store = store
        self.scanner = scanner
        self.tree: str | None = None
        """The snapshot taken by `start`."""
        self.trouble: str | None = None
        """Why changes cannot be found, if they cannot."""
        self.note = note
        self._watched: dict[str, Version] = {}
        self._hashed: dict[str, tuple[tuple[int, ...], Version]] = {}
        self._permissions: dict[str, int] = {}
        self._unsettled: set[str] = set()
        self._running: list[Process] = []
        self._lingering: dict[Background, Process] = {}
        self._lock = anyio.Lock(fast_acquire=True)
        self._absent = 0
        self._scans = 0
        self._scanned_at = 0.0
        self._opened_at = time.time()
        self.epoch = 0
        """Grows whenever a call may have changed a file, ignored or not."""
        self._checkout: tuple[dict[str, Version], Checkout] | None = None
        self._ignored: tuple[int, list[str]] | None = None
        self._tree: tuple[int, str] | None = None

    async def start(self) -> None:
        try:
            self.tree = await self.scanner.start()
            self._just_scanned()
        except FanfoldError as error:
            self._go_blind(error)

    def _just_scanned(self) -> None:
        self._scanned_at = time.monotonic()

    def _go_blind(self, error: FanfoldError) -> None:
        self.trouble = error.message
        effect = "An amend will treat every path as changed for commands, and `diff` and `undo` cover only file tools."
        self.note(Notice(f"{error.message} {effect}"))

    def observe(self, paths: Collection[str]) -> dict[str, Version]:
        news = {}
        for path in paths:
            if path not in self._watched:
                news[path] = self._watched[path] = self._look(path)
                if self._is_busy:  # A command may have changed it already, which only the next scan can tell.
                    self._unsettled.add(path)
            elif not self._is_busy and (now := self._look(path)) != self._watched[path]:
                news[path] = self._watched[path] = now
        if news:
            self.note(Seen(news))
        return {path: self._watched[path] for path in paths}

    def is_watched(self, path: str) -> bool:
        return path in self._watched

    def observe_named(self, text: str, cwd: str = "") -> None:
        for path in islice(candidates(text, self.address, cwd), _MOST_NAMED):
            if path.startswith(("../", ".git/")):
                continue
            if os.path.isfile(f"{self.address}/{path}"):
                self.observe([path])
            elif path not in self._watched and self._absent < _MOST_NAMED and _FILE_NAME.fullmatch(path[:300]):
                self._absent += 1  # If git ignores it, no scan would notice it appear.
                self.observe([path])

    def peek(self, path: str) -> Version:
        """A path's version now, with nothing noted or kept."""
        return self.store.peek(self.root, path)

    def stamps(self, paths: Iterable[str]) -> dict[str, object]:
        """For each path, something that differs after any write, even one that was taken back."""
        found: dict[str, object] = {}
        for path in paths:
            with suppress(OSError):
                found[path] = (status := os.lstat(f"{self.address}/{path}")).st_ino, status.st_ctime_ns
        return found

    async def reached_by(self, globs: Iterable[str]) -> reach.Reached:
        return await run_sync(reach.of, self.address, globs)

    async def guard(self, globs: Collection[str]) -> None:
        """Sees to the protected files that no scan here would find changed."""

    def left_by_agents(self) -> Changes:
        """New ignored files that no scan reports, where those can be told."""
        return {}

    def hidden(self, paths: Iterable[str]) -> set[str]:
        """Those that git ignores, as of the last scan, less caches and what a compiler makes."""
        hidden = (path for path in paths if not (self.scanner.has(path) or leftovers.is_remade(path)))
        return {path for path in hidden if not leftovers.is_derived(path, self.scanner.has)}

    async def keep(self, paths: Iterable[str]) -> dict[str, Version]:
        """Stores as many of these files as is reasonable, with nothing noted."""
        return await run_sync(
            lambda: {p: self._look(p) for p in named_files.affordable(self.address, paths, KEPT_BYTES)}
        )

    async def restore(self, versions: Mapping[str, Version]) -> None:
        await self.store.restore(self.root, versions)

    def versions(self, paths: Iterable[str]) -> dict[str, Version]:
        """As they are now, with their bytes kept and nothing noted."""
        return {path: self.store.version(self.root, path) for path in paths}

    async def replace_unrecorded(self, versions: Mapping[str, Version], permissions: Mapping[str, int]) -> None:
        """All or none. The caller notes the change, so no scan will."""
        async with self._lock:
            await self.restore_all_or_none(versions, permissions)
            self._watched |= versions
            self._scanned_at, self.epoch = 0, self.epoch + 1

    def clear_litter(self, paths: Iterable[str]) -> None:
        """Removes what a process that was killed while it replaced any of these has left beside them."""
        for folder in {(self.root / path).parent for path in paths}:
            for litter in folder.glob(f"{files.TEMP_PREFIX}{'?' * 16}"):
                with suppress(OSError):
                    if litter.lstat().st_ctime < self._opened_at:
                        litter.unlink()

    async def restore_all_or_none(
        self, versions: Mapping[str, Version], permissions: Mapping[str, int] | None = None
    ) -> None:
        before = self.versions(versions)
        try:
            await self.store.restore(self.root, versions, permissions)
        except FanfoldError:
            await self.restore({path: old for path, old in before.items() if self.peek(path) != old})
            raise

    async def plan_merge(self, state: WorktreeState, tree: str, since: float) -> merging.Merge:
        return await merging.plan(self.store, self.root, state, tree, since)

    @asynccontextmanager
    async def writing(
        self, call: int | None, paths: Iterable[str], *, changed_only: bool = False
    ) -> AsyncIterator[None]:
        if self._is_busy:  # What they have done so far must not be taken for this write's doing.
            await self.scan()
        async with self._lock:
            before = {path: self._look(path) for path in paths}
            all_written = False
            try:
                yield
                all_written = not changed_only
            finally:
                self._watched |= (after := {path: self._look(path) for path in before})
                self._unsettled -= before.keys()
                self._scanned_at = 0  # The scanner knows nothing of this.
                self.epoch += 1
                changes = {
                    path: (old, after[path]) for path, old in before.items() if all_written or old != after[path]
                }
                if changes:
                    self.note(Wrote([call] if call else [], changes, tool=True))

    @asynccontextmanager
    async def running(self, process: Process) -> AsyncIterator[None]:
        await self.before_looking()
        kept = await self._keep_named(process.text, process.cwd)
        self._running.append(process)
        try:
            yield
        finally:
            try:
                await self.scan()
                self._note_lost(process, kept)
                with anyio.CancelScope(shield=True):
                    await self.checkout()
                if self.trouble:
                    self.note(Wrote([process.call], {ANY_FILE: (None, "unknown")}))
            finally:
                self._running.remove(process)
                self.epoch += 1

    def left_running(self, process: Process, background: Background | None) -> None:
        if background:
            self._lingering[background] = process

    @property
    def has_background(self) -> bool:
        """Whether anything that a command or shell left was still running at the last scan."""
        return bool(self._lingering)

    @property
    def _is_busy(self) -> bool:
        return bool(self._running or self._lingering)

    @property
    def _suspects(self) -> list[Process]:
        return [*self._running, *(process for process in self._lingering.values() if process.part is Part.WORKER)]

    async def _keep_named(self, command: str, cwd: str) -> dict[str, Version]:
        """Keeps the ignored files that a command names. Returns those that it reaches through a folder."""

        def keep() -> tuple[list[str], dict[str, Version]]:
            named = named_files.unrecorded(self.address, command, cwd, self.scanner.has)
            for path in (*named.files, *named.within):
                if (permissions := files.permissions(self.root, path)) is not None:
                    self._permissions[path] = permissions
            return named.files, {path: self._look(path) for path in named.within}

        if self.trouble:
            return {}
        one_by_one, within = await run_sync(keep)
        self.observe(one_by_one)
        return within

    def _note_lost(self, process: Process, kept: Mapping[str, Version]) -> None:
        edits = named_files.edits_in_place(process.text)
        suspect = {p: was for p, was in kept.items() if was and p not in self._watched and (edits or not self.has(p))}
        if changes := {path: (was, now) for path, was in suspect.items() if (now := self._look(path)) != was}:
            self._watched |= {path: now for path, (_, now) in changes.items()}
            self._blame([process.call], dict(changes))

    def _blame(self, calls: list[int], changes: Changes) -> None:
        gone = {path: self._permissions[path] for path in changes.keys() & self._permissions if not changes[path][1]}
        in_doubt = any(process.part is not Part.WORKER for process in self._lingering.values())
        self.note(Wrote(calls, changes, permissions=gone, background=in_doubt))

    async def follow(self, paths: Iterable[str]) -> None:
        """Has snapshots include these files from now on, although git ignores them."""
        async with self._lock:
            if not self.trouble:
                await self.scanner.follow(paths)

    async def adopt(self, call: int, paths: Collection[str]) -> None:
        """Blames a call for those of some new files that no scan can find, because git ignores them."""
        if paths and (tree := await self.snapshot()):
            hidden = [path for path, version in (await self.store.lookup(tree, paths)).items() if version is None]
            if changes := {path: (None, now) for path, now in self.observe(hidden).items() if now}:
                self.note(Wrote([call], dict(changes)))

    async def scan(self) -> None:
        """Accounts for every change up to now. Those who ask at the same time share one scan."""
        asked = self._scans
        with anyio.CancelScope(shield=True):  # A cancelled command has still written what it wrote.
            async with self._lock:
                if self._scans == asked:
                    self._scans += 1
                    ended = [background for background in self._lingering if not background.alive]
                    self._account(await self._find())
                    for background in ended:
                        del self._lingering[background]
                    self._just_scanned()

    async def scan_unless_just_done(self) -> None:
        if self._lingering or time.monotonic() - self._scanned_at > _JUST_SCANNED:
            await self.scan()

    async def snapshot(self) -> str | None:
        """The id of a snapshot of the files as they are now."""
        await self.scan()
        async with self._lock:
            return None if self.trouble else await self.scanner.tree()

    async def latest_tree(self) -> str | None:
        """As `snapshot`, but with no scan unless a call may have changed something."""
        if self._is_busy or not self._tree or self._tree[0] != self.epoch:
            epoch, tree = self.epoch, await self.snapshot()
            self._tree = (epoch, tree) if tree else None
        return self._tree[1] if self._tree else None

    async def checkout(self) -> Checkout | None:
        """HEAD and the index as of the last scan. Each new state of them is noted."""
        if self.trouble or not (users := self.scanner.repository):
            return None
        async with self._lock:
            if not self._checkout or self._checkout[0] != self.scanner.git_state():
                self._checkout = self.scanner.git_state(), await checkouts.current(users)
                self.note(replace(self._checkout[1]))
        return self._checkout[1]

    async def before_looking(self) -> None:
        await self.scan_unless_just_done()
        await self.checkout()

    async def ignored_entries(self) -> list[str]:
        """The files and whole folders that git ignores, a folder with a trailing slash."""
        async with self._lock:
            if not self._ignored or self._ignored[0] != self.epoch:
                with suppress(FanfoldError):
                    self._ignored = self.epoch, [] if self.trouble else await self.scanner.left_out()
        return self._ignored[1] if self._ignored else []

    async def ignored_now(self) -> tuple[list[str], int]:
        """The ignored entries that can matter, and the time by the clock that stamps files."""
        self._ignored = None
        return list(filter(ignored_files.matters, await self.ignored_entries())), sightings.now()

    async def ignored_since(self, entries: Iterable[str], moment: int, uncounted: Container[str]) -> dict[str, str]:
        """Those of them that have been modified since, each with a path in it that has."""
        counted = [entry for entry in entries if entry not in uncounted]
        return await run_sync(
            ignored_files.modified, self.address, counted, moment, lambda p: p in uncounted or self.scanner.has(p)
        )

    async def has_commit(self, commit: str, branch: str) -> bool:
        return bool(self.scanner.repository and await checkouts.holds(self.scanner.repository, commit, branch))

    async def refs_moved_since(self, moment: int) -> set[str]:
        users = self.scanner.repository
        return await run_sync(checkouts.moved_refs, users, moment) if users else set()

    async def brought_by_git(self, paths: set[str], since: float) -> set[str]:
        return await checkouts.brought_by_git(self.root, paths, since) if self.scanner.repository else set()

    async def _find(self) -> Changes:
        try:
            found = {} if self.trouble else await self.scanner.scan()
        except FanfoldError as error:
            self._go_blind(error)
            found = {}
        for path, known in self._watched.items():
            if path in self._unsettled and path in found:
                known = found[path][0]
            found[path] = known, self._look(path)
            self._watched[path] = found[path][1]
        self._unsettled.clear()
        return {path: change for path, change in found.items() if change[0] != change[1]}

    def _account(self, changes: Changes) -> None:
        suspects, by_calls = self._suspects, defaultdict[frozenset[int], Changes](dict)
        for path, change in changes.items():
            calls = (one.call for one in suspects if not (one.was_idle and one.was_idle(self.changed_at(path))))
            by_calls[frozenset(calls)][path] = change
        for guilty, theirs in by_calls.items():
            self._attribute(sorted(guilty), theirs)

    def _attribute(self, calls: list[int], changes: Changes) -> None:
        now = {path: after for path, (_, after) in changes.items()}
        if calls:
            self._blame(calls, changes)
        elif self._lingering:
            self.note(Seen(now, was={path: before for path, (before, _) in changes.items()}, during="background"))
        else:
            self.note(Seen(now))

    def _look(self, path: str) -> Version:
        try:
            stat = os.lstat(f"{self.address}/{path}")
        except (OSError, ValueError):
            return None
        stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if (hashed := self._hashed.get(path)) and hashed[0] == stamp:
            return hashed[1]
        version = self.store.version(self.root, path)
        if time.time_ns() - stat.st_ctime_ns > _SETTLED_NS:
            self._hashed[path] = stamp, version
        return version
