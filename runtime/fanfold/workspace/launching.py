"""A command as its call wants it run, whichever machine runs it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from fanfold.workspace import files
from fanfold.workspace.actors import Process
from fanfold.workspace.commands import Commands, Finished
from fanfold.workspace.confinement import can_confine, package_caches
from fanfold.workspace.enclosure import Enclosure

Launch: TypeAlias = Callable[[], Awaitable[Finished]]


class Shell(NamedTuple):
    scratch: Path
    """Its agent's TMPDIR."""
    writable: Sequence[Path] | None
    """Where else it may write. None: the kernel cannot confine it."""

    @property
    def is_read_only(self) -> bool:
        return self.writable == []


@dataclass(frozen=True, kw_only=True)
class Invoked:
    process: Process
    argv: Sequence[str]
    env: Mapping[str, str]
    stdin: str | None = None
    timeout: float
    output: Literal["full", "discard"] | int
    cap: int
    merge: bool = False
    shell: Shell | None = None
    """If it is an agent's."""

    @property
    def variables(self) -> Mapping[str, str]:
        return {**self.env, "TMPDIR": str(self.shell.scratch)} if self.shell else self.env

    async def run(self, commands: Commands, enclosure: Enclosure, root: Path) -> Finished:
        shell = self.shell
        return await commands.run(
            enclosure.argv,
            cwd=files.resolve(root, self.process.cwd or ".")[0],
            env=enclosure.env,
            stdin=self.stdin,
            timeout=self.timeout,
            output=self.output,
            cap=self.cap,
            merge=self.merge,
            writable=[shell.scratch, *shell.writable] if shell and shell.writable is not None else None,
            may_signal=not (shell and shell.is_read_only),
            mounts=enclosure.mounts,
            unreadable=enclosure.unreadable,
        )


def writable_by_shell(own: Sequence[Path], guarded: Sequence[Path]) -> list[Path] | None:
    """Where a full agent's shell may write on this machine. None if the kernel cannot confine it."""
    if not can_confine(moves=True):
        return None
    # Test runners and browsers need shared memory for their worker processes.
    usual = [*([path.resolve()] if (path := Path("/dev/shm")).is_dir() else []), *package_caches()]
    # A grant covers all beneath it, and the workspace or the state folder may lie in one of these.
    return [*own, *(folder for folder in usual if not any(one.is_relative_to(folder) for one in guarded))]
