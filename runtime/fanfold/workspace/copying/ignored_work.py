"""Tells which of the files that git ignores in a copy are work, to be merged, and which are only left over."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from fanfold.contract import naming
from fanfold.contract.changes import Version
from fanfold.workspace import leftovers, walking
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.copying.layers import Layers

_MOST = 50_000
_AGENTS = (Part.WORKER, Part.AGENT)


class IgnoredWork:
    """Each file is judged once, when it appears, by who made it and how."""

    def __init__(self, root: Path, workspace: Path, layers: Layers, is_copied: Callable[[str], bool]) -> None:
        self._root = str(root)
        self._workspace = workspace
        self._layers = layers
        self._is_copied = is_copied
        self.left: set[str] = set()
        """What is ignored and not work, caches aside. A folder that tools fill stands whole, with a trailing slash."""
        self.by_checks: set[str] = set()
        self._written: set[str] = set()
        self._new_names: set[str] = set()

    def written(self, paths: Iterable[str]) -> None:
        """An agent's file tool has written these."""
        self._written.update(paths)

    def starting(self, process: Process) -> None:
        if process.part in _AGENTS:
            words = naming.candidates(process.text, self._root) | naming.shell_words(process.text, self._root)
            self._new_names.update(word for word in words if not os.path.lexists(f"{self._root}/{word}"))

    def take_stock(self) -> set[str]:
        """Returns what has appeared."""
        found = (path for path, _ in walking.beneath(self._root, "", self._enters) if not self._is_copied(path))
        before, self.left = self.left, {path for path in islice(found, _MOST) if self._counts(path)}
        return self.left - before

    def new_work(
        self, suspects: Sequence[Process], gone: Collection[Version], peek: Callable[[str], Version]
    ) -> set[str]:
        """`suspects` were running since this was last asked, and files with the versions `gone` went in that time."""
        new, parts = self.take_stock(), {process.part for process in suspects}
        work = {path for path in self._written if os.path.lexists(f"{self._root}/{path}") and self._is_meant(path)}
        if parts & {*_AGENTS, Part.SCRIPT} or not parts:
            work |= {path for path in new if self._is_new_source(path)}
        elif parts:
            self.by_checks |= new
        if parts.intersection(_AGENTS):
            made = self._made_by_name()
            work |= {path for path in made if not leftovers.is_output(path) and self._is_meant(path)}
            work |= {path for path in made if leftovers.is_code(path) and _redirects_to(path, suspects)}
        if gone:
            moved = {*new, *self._made_by_name()}
            work |= {path for path in moved if self._counts(path) and peek(path) in gone}
        self._written.clear()
        if len(suspects) <= 1:
            self._new_names.clear()
        work = {path for path in work if not self._is_copied(path) and not leftovers.is_remade(path)}
        self.left -= work
        return work

    def _made_by_name(self) -> list[str]:
        tops = (name for name in self._new_names if name.split("/")[0] not in ("..", ".git"))
        found = (path for top in tops for path, _ in walking.beneath(self._root, top) if not path.endswith("/"))
        return [path for path in islice(found, _MOST) if not self._is_copied(path) and self._counts(path)]

    def _is_new_source(self, path: str) -> bool:
        is_generated = leftovers.is_derived(path, self._is_copied) or os.path.lexists(self._workspace / path)
        return leftovers.is_source(path) and not is_generated

    def _is_meant(self, path: str) -> bool:
        """An agent's stand-in for a file such as `.env`, which the workspace has, is not meant to replace that."""
        return leftovers.is_code(path) or not os.path.lexists(self._workspace / path)

    def _enters(self, folder: str) -> bool:
        if self._is_copied(folder):
            return True
        is_passed = self._layers.has(folder[:-1]) or folder[:-1] in self._layers.supplied or leftovers.is_output(folder)
        return not is_passed and walking.holds_work(self._root, folder)

    def _counts(self, path: str) -> bool:
        bare = path.rstrip("/")
        return not (leftovers.is_cache(path) or self._layers.has(bare) or bare in self._layers.supplied)


def _redirects_to(path: str, processes: Sequence[Process]) -> bool:
    pattern = rf"""(?:>|\btee\s(?:\s*-a\s)?)\s*["']?(?:\./)?{re.escape(path)}(?![\w./-])"""
    return any(re.search(pattern, process.text) for process in processes if process.part in _AGENTS)
