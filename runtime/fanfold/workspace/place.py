"""A folder that calls work in. The engine reaches its files through these methods."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Container, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from fanfold.contract.changes import Version
from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import Limits
from fanfold.workspace import files, git, listing, repository, search, walking
from fanfold.workspace.actors import Process
from fanfold.workspace.commands import Commands
from fanfold.workspace.enclosure import Enclosure
from fanfold.workspace.launching import Invoked, Launch
from fanfold.workspace.lingering import Background

_SAMPLE = 50


class Place:
    """As it stands, one whose changes nobody needs to know, as in a snippet or a dry run."""

    is_remote = False
    """Whether another machine runs its commands."""

    def __init__(self, root: Path, outlying: Sequence[Path] = ()) -> None:
        self.root = root
        self.address = str(root)
        """How a prompt or a command line names it."""
        self.outlying = outlying
        """The folders outside it that its shells may write to: a worktree's repository, and what it shares."""
        self._glanced_at: list[str] = []
        self.logged: Callable[[], int] = lambda: 0
        """How many changes and sightings its run has recorded in it."""
        self.writes: Counter[str] = Counter()
        """By path: how often `write` has been called."""

    def resolve(self, path: str) -> str:
        """The path within the place that this one leads to. Raises CallFailed."""
        return files.resolve(self.root, path)[1]

    def has(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def exists(self, path: str) -> bool:
        """As a script would be told. Raises CallFailed."""
        return files.exists(self.root, path)

    def read(self, path: str, cap: int) -> bytes:
        return files.read_bytes(self.root, path, cap)

    def read_if_any(self, path: str, cap: int) -> bytes | None:
        try:
            return self.read(path, cap)
        except CallFailed as error:
            if error.code != "NotFound":
                raise
        return None

    async def fetch(self, path: str, cap: int) -> bytes:
        """As `read`, even of a file that only another machine has."""
        return self.read(path, cap)

    async def grep(self, pattern: str, glob: str | None, limits: Limits, width: int) -> list[dict[str, Any]]:
        return await search.grep(self.root, pattern, glob, limits, width=width)

    async def glob(self, pattern: str, limits: Limits) -> list[str]:
        return await search.glob(self.root, pattern, limits)

    async def names_ignored(self, pattern: str) -> bool:
        return await listing.names_ignored(self.root, pattern)

    async def revision(self, base: str) -> str | None:
        return await git.revision(self.root, base)

    async def objection(self) -> str | None:
        """Why git refuses the repository that it is in, if git does."""
        return await repository.objection(self.root)

    def changed_at(self, path: str) -> float:
        """When a path last changed. For one that is gone, its nearest folder tells."""
        for candidate in (full := self.root / path, *full.parents):
            with suppress(OSError):
                return os.lstat(candidate).st_ctime
        return 0

    def has_lost_its_times(self, moment: float, changed: Container[str]) -> bool:
        """Whether even the files that have not changed are newer than `moment`, as in a copy of the folder."""
        found = (path for path, _ in walking.beneath(self.address, "") if path[-1] != "/" and path not in changed)
        sample = [*islice(found, _SAMPLE), *filter(self.has, [".git/config"])]
        return bool(sample) and all(self.changed_at(path) > moment for path in sample)

    def led_here(self, text: str) -> str:
        """With its present path in place of any that it had in another run."""
        return text

    def copy_out(self, paths: Iterable[str], folder: Path) -> int:
        """Returns how many there were to copy."""
        kept = 0
        for path in paths:
            with suppress(OSError):
                (self.root / path).lstat()
                folder.mkdir(0o700, parents=True, exist_ok=True)
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.root / path, folder / path, follow_symlinks=False)
                kept += 1
        return kept

    def observe(self, paths: Collection[str]) -> dict[str, Version]:
        """Notes the state of paths that a call relies on, and gives each one's version as it was last accounted for."""
        return {}

    def observe_named(self, text: str, cwd: str = "") -> None:
        """Notes the state of the files that a prompt or command names."""

    def glance(self, path: str) -> None:
        """Has the next `observe_glances` observe a path, so that a batch of reads makes one event."""
        self._glanced_at.append(path)

    def observe_glances(self) -> None:
        if self._glanced_at:
            self.observe(self._glanced_at)
            self._glanced_at = []

    async def write(self, call: int, path: str, change: Callable[[], bytes], cap: int) -> None:
        """`change` runs with no pause before the write, so it may read the file."""
        async with self.writing(call, [real := self.resolve(path)]):
            files.write_bytes(self.root, path, change(), cap)
            self.writes[real] += 1

    @asynccontextmanager
    async def writing(
        self, call: int | None, paths: Iterable[str], *, changed_only: bool = False
    ) -> AsyncIterator[None]:
        """Surrounds writes to known paths. Unless `changed_only`, writing the same bytes again counts too."""
        yield

    @asynccontextmanager
    async def running(self, process: Process) -> AsyncIterator[None]:
        """Surrounds a command or shell, which may change anything."""
        yield

    async def keep_as_work(self, paths: Collection[str]) -> None:
        """Takes note that an agent has written these with a file tool, or that fanfold has for one."""

    def expect(self, process: Process) -> None:
        """Hears of a command that is about to run. `enclosing` sees to this itself."""

    async def before_looking(self) -> None:
        """Brings the record up to date, so that it says what a process that starts now will find."""

    def left_running(self, process: Process, background: Background | None) -> None:
        """Within `running`: takes note of what the process has left behind."""

    @asynccontextmanager
    async def enclosing(
        self, process: Process, argv: Sequence[str], env: Mapping[str, str]
    ) -> AsyncIterator[Enclosure]:
        """Surrounds `running`, and says how to start the process."""
        yield Enclosure(argv, env)

    @asynccontextmanager
    async def ready(self, invoked: Invoked, commands: Commands) -> AsyncIterator[Launch]:
        """Surrounds `running`, and gives what runs the command."""
        async with self.enclosing(invoked.process, invoked.argv, invoked.variables) as enclosure:
            yield partial(invoked.run, commands, enclosure, self.root)

    async def provide(self) -> None:
        """Sees that its `setup` has been done where its commands run. Raises CallFailed or Halt."""

    async def provide_here(self) -> None:
        """As `provide`, for a command that must run on this machine."""

    def caveat(self, call: int) -> str | None:
        """Why a command that has run may have gone by other files than this place's."""
        return None
