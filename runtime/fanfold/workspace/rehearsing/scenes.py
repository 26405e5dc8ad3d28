"""What a rehearsal is given, and what the two kinds of stage have in common."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from fanfold.contract.changes import Version
from fanfold.workspace.copying.filling import folders_of
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.repository import Repository


class Invocation(NamedTuple):
    argv: tuple[str, ...]
    seconds: float
    tail: int
    """How many bytes to keep of the end of its output."""
    merged: bool = False
    read_only: bool = False
    cwd: str = ""
    env: tuple[tuple[str, str], ...] = ()
    stdin: str | None = None


@dataclass(frozen=True)
class Scene:
    """The files that a command is to find."""

    root: Path
    real: Mapping[str, str]
    """The place's own, less what git ignores."""
    ignored: Sequence[str]
    """The files and folders of the place that git ignores."""
    differences: Mapping[str, Version]
    users: Repository | None
    checkout: Path | None
    """Files to lay over the repository's."""
    left: Path | None
    """Ignored files and empty folders that earlier commands made, to lay over all else."""

    @cached_property
    def files(self) -> dict[str, str]:
        return {path: version for path, version in {**self.real, **self.differences}.items() if version}

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.files)


@dataclass
class Setting:
    """How to start a command on a stage that has been set."""

    root: Path
    writable: list[Path]
    overlays: list[tuple[str, list[str], str, bool]] = field(default_factory=list)
    hidden: list[tuple[str, list[str]]] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    inward: Remapping = field(default_factory=lambda: Remapping({}))
    """Points a command and its environment at the stage."""


class Stage(Protocol):
    """Its methods run in a worker thread, and raise OSError."""

    def set(self, scene: Scene, folder: Path, argv: Sequence[str], env: Mapping[str, str]) -> Setting:
        """`folder` is empty, and goes after this one command."""

    def touched(self, scene: Scene, folder: Path) -> Iterator[tuple[str, Path | None]]:
        """After the command: each path that it may have written, with where that is now. Caches are left out.

        A new folder has a trailing slash.
        """
