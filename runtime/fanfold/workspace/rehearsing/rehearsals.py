"""One run's rehearsals: which stage each gets, how many go at once, and how long all may take."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.changes import Version, is_link
from fanfold.contract.entries import Checkout
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.settings import Settings
from fanfold.contract.values import encode
from fanfold.workspace import checkouts, confinement, copies
from fanfold.workspace.commands import Commands, Finished
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.environment import without_credentials
from fanfold.workspace.rehearsing import aftermath, sealing, system_calls
from fanfold.workspace.rehearsing.aftermath import FILES, TEMPORARY, Aftermath
from fanfold.workspace.rehearsing.folder_stage import FolderStage
from fanfold.workspace.rehearsing.overlay_stage import OverlayStage
from fanfold.workspace.rehearsing.scenes import Invocation, Scene, Setting, Stage
from fanfold.workspace.scratch import Scratch
from fanfold.workspace.snapshots.listings import Listings
from fanfold.workspace.tracked_place import TrackedPlace

TMPDIR = "/tmp/fanfold-rehearsal"
"""Stands for a shell's temporary folder, in a command and in its output."""
_PATIENT_TOOLS = {"PIP_RETRIES": "0", "npm_config_fetch_retries": "0", "UV_HTTP_RETRIES": "0", "CARGO_NET_RETRY": "0"}
_MOUNTS = Path("/proc/self/mounts")
_GIT_LOCAL = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class CannotRehearse(Exception):
    """Its text says why."""


class OutOfTime(CannotRehearse):
    pass


class View(NamedTuple):
    """A place's files at some moment."""

    tree: str
    versions: Mapping[str, Version]
    """Where they are not the tree's."""
    checkout: Checkout | None
    changed: Collection[str] = ()
    """The paths of `versions` that have changes laid over. Those that have been committed are laid over HEAD too."""
    follows_commits: bool = False
    """Whether HEAD is then to be as it is now."""


class Rehearsal(NamedTuple):
    finished: Finished
    aftermath: Aftermath


class _Way(NamedTuple):
    overlay: bool
    namespaces: bool


class _NotSealed(Exception):
    pass


class Rehearsals:
    def __init__(self, workspace: TrackedPlace, home: Path, settings: Settings) -> None:
        self._workspace = workspace
        self._store = workspace.store
        self._home = home
        self._limits = settings.limits
        holds = confinement.holds() if system_calls.is_known() else set()
        self._ways = [_Way(True, True), _Way(False, True)] * (settings.namespaces and "writes" in holds)
        self._ways += [_Way(False, False)] * ("truncation" in holds)
        """Best first. Only trying tells whether one works."""
        self._slots = anyio.Semaphore(self._limits.commands_at_once)
        self._scratch: Scratch | None = None
        self._listing = Listings(self._store).of
        self._idle: list[FolderStage] = []
        self._commands: list[Commands] = []
        self._locks: defaultdict[Hashable, anyio.Lock] = defaultdict(anyio.Lock)
        self._done: dict[Hashable, Rehearsal] = {}
        self._checkouts: dict[Hashable, Path] = {}
        self._going, self._since, self._spent = 0, 0.0, 0.0

    async def run(self, place: TrackedPlace, view: View, what: Invocation, left: Path | None, take: int) -> Rehearsal:
        """`left` is by the command before. Equal commands on equal files run once for each `take`.

        Raises CannotRehearse.
        """
        try:
            async with self._slots:
                scene = await self._scene(place, view, left)
            key = place.epoch, id(place), frozenset(scene.differences.items()), scene.checkout, what, left, take
            async with self._locks[key]:
                while key not in self._done:
                    async with self._slots:
                        if not (ways := [way for way in self._ways if not way.overlay or self._can_cover(place)]):
                            raise CannotRehearse("this system cannot seal a command in")
                        try:
                            self._done[key] = await self._rehearse(ways[0], place, scene, what, take)
                        except _NotSealed:
                            self._ways = [way for way in self._ways if way != ways[0]]
            return self._done[key]
        except (OSError, FanfoldError) as error:
            raise CannotRehearse(f"no copy could be made for it: {error}") from error

    async def aclose(self) -> None:
        for commands in self._commands:
            await commands.aclose()
        if self._scratch:
            await run_sync(self._scratch.close)

    def _can_cover(self, place: TrackedPlace) -> bool:
        return place is self._workspace and self._is_plain

    @cached_property
    def _is_plain(self) -> bool:
        """An overlay cannot keep its layers within what it covers, and would not show what is mounted there."""
        root = self._workspace.root
        with suppress(OSError):
            escaped = re.sub(r"[\s\\]", lambda found: f"\\{ord(found[0]):03o}", str(root))
            return not (self._home.is_relative_to(root) or os.fsencode(f" {escaped}/") in _MOUNTS.read_bytes())
        return False

    def _new_folder(self) -> Path:
        self._scratch = self._scratch or Scratch(self._store.folder / "rechecks")
        return Path(tempfile.mkdtemp(dir=self._scratch.folder))

    async def _scene(self, place: TrackedPlace, view: View, left: Path | None) -> Scene:
        if (tree := await place.latest_tree()) is None:
            raise CannotRehearse("there is no snapshot")
        real = await self._listing(tree)
        wanted = {path: before for path, (before, _) in (await self._store.diff(view.tree, tree)).items()}
        wanted |= view.versions
        differences = {path: one for path, one in wanted.items() if one != (real.get(path) or place.peek(path))}
        ignored, checkout = await place.ignored_entries(), await self._checkout(place, view)
        for path in differences.keys() & ignored:
            if differences[path] is None and is_link(place.peek(path)):  # No record counts what a worktree links.
                del differences[path]
        return Scene(place.root, real, ignored, differences, place.scanner.repository, checkout, left and left / FILES)

    async def _checkout(self, place: TrackedPlace, view: View) -> Path | None:
        users, then = place.scanner.repository, view.checkout
        if not (users and then and then.commit and (now := await place.checkout())):
            return None
        if (then.commit, then.branch, then.staged) == (now.commit, now.branch, now.staged):
            return None
        laid = {path: view.versions[path] for path in view.changed}
        committed = await checkouts.committed_since(users, then, laid) if laid and then.commit != now.commit else {}
        if committed and view.follows_commits:
            return None
        async with self._locks[key := (id(place), encode([then.commit, then.branch, then.staged, committed]))]:
            if key not in self._checkouts:
                await checkouts.write(users, then, committed, self._store.objects, folder := self._new_folder() / "git")
                self._checkouts[key] = folder
        return self._checkouts[key]

    async def _rehearse(self, way: _Way, place: TrackedPlace, scene: Scene, what: Invocation, take: int) -> Rehearsal:
        self._time_left()
        folder, stage = self._new_folder(), self._overlay if way.overlay else await self._folder_stage(place)
        try:
            with self._timed():
                env = without_credentials() | _PATIENT_TOOLS | dict(what.env)
                if take:  # Two commits within a second would have one name, which would then not be seen to vary.
                    env.setdefault("GIT_COMMITTER_DATE", f"{int(time.time()) + take} {time.strftime('%z')}")
                setting = await run_sync(stage.set, scene, folder, what.argv, env)
                if scene.left:
                    await run_sync(shutil.copytree, scene.left.with_name(TEMPORARY), folder / TEMPORARY, True)
                (folder / TEMPORARY).mkdir(exist_ok=True)
                finished = await self._start(way, scene, setting, what, env, folder)
                touched = await run_sync(lambda: dict(stage.touched(scene, folder)))
                left = folder.with_name(f"{folder.name}-left")
                return Rehearsal(
                    finished, await aftermath.gather(self._store.objects, scene, touched, folder / TEMPORARY, left)
                )
        finally:
            if isinstance(stage, FolderStage):
                self._idle.append(stage)
            with anyio.CancelScope(shield=True):
                await run_sync(copies.delete, folder)

    @cached_property
    def _overlay(self) -> Stage:
        return OverlayStage(self._store.objects, self._new_folder())

    async def _folder_stage(self, place: TrackedPlace) -> FolderStage:
        originals = {}
        for one in (self._workspace, place):
            readable = [one.root / entry for entry in (".git", *await one.ignored_entries())]
            originals[one.root] = readable + [self._home] * self._home.is_relative_to(one.root)
        stage = self._idle.pop() if self._idle else FolderStage(self._store.objects, self._new_folder())
        stage.originals = originals
        return stage

    async def _start(
        self, way: _Way, scene: Scene, setting: Setting, what: Invocation, env: dict[str, str], folder: Path
    ) -> Finished:
        temporary, cwd = folder / TEMPORARY, setting.root / what.cwd
        env = {name: setting.inward(text) for name, text in env.items() if name not in _GIT_LOCAL} | setting.env
        seal = sealing.Seal(
            argv=[setting.inward(word).replace(TMPDIR, str(temporary)) for word in what.argv],
            env=env | {"TMPDIR": str(temporary), "PWD": str(cwd)},
            cwd=str(cwd),
            writable=list(map(str, [temporary, *([] if what.read_only else setting.writable)])),
            namespaces=way.namespaces,
            overlays=[overlay for overlay in setting.overlays if overlay[-1] or not what.read_only],
            hidden=setting.hidden,
        )
        commands, seconds = self._commands.pop() if self._commands else Commands(), self._time_left()
        try:
            finished = await commands.run(
                sealing.command(seal, order := folder / "order"),
                cwd=folder,
                stdin=what.stdin,
                timeout=min(what.seconds, seconds),
                output=what.tail,
                cap=self._limits.stream_bytes,
                merge=what.merged,
            )
            if finished.background:
                await commands.aclose()
                commands = Commands()
        except CallFailed as error:
            if error.code == "Timeout" and seconds < what.seconds:
                raise self._out_of_time() from None
            raise CannotRehearse("it did not finish in the copy") from None
        finally:
            self._commands.append(commands)
        if order.stat().st_size:
            raise _NotSealed
        outward = Remapping({setting.root: scene.root, temporary: Path(TMPDIR)})
        return Finished(finished.exit_code, outward(finished.stdout), outward(finished.stderr), finished.dropped)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """Only the time in which some rehearsal is going counts."""
        self._since, self._going = self._since if self._going else time.monotonic(), self._going + 1
        try:
            yield
        finally:
            self._going -= 1
            self._spent += 0 if self._going else time.monotonic() - self._since

    def _time_left(self) -> float:
        if (
            left := self._limits.recheck_seconds - self._spent - (time.monotonic() - self._since) * bool(self._going)
        ) > 0:
            return left
        raise self._out_of_time()

    def _out_of_time(self) -> OutOfTime:
        return OutOfTime(f"the rechecks had taken their {self._limits.recheck_seconds:g} s (recheck_seconds)")
