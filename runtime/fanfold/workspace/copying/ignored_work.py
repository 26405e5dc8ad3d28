"""Tells which of the files that git ignores in a copy are work, to be merged, and which are only left over."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fanfold.contract import naming
from fanfold.contract.changes import Version
from fanfold.workspace import leftovers, walking
from fanfold.workspace.actors import AGENTS, Part, Process
from fanfold.workspace.copying.layers import Layers

_MOST = 50_000
_MOST_OF_A_BUILD = 2000


class IgnoredWork:
    """Each file is judged once, when it appears, by who made it and how."""

    def __init__(self, root: Path, workspace: Path, layers: Layers, is_copied: Callable[[str], bool]) -> None:
        self._root = str(root)
        self._workspace = workspace
        self._layers = layers
        self._is_copied = is_copied
        self.left: set[str] = set()
        """What is ignored and not work, caches aside. A folder that tools fill stands whole, with a trailing slash."""
        self._made_by: dict[str, Set[Part]] = {}
        self._written: set[str] = set()
        self._new_names: set[str] = set()

    def written(self, paths: Iterable[str]) -> None:
        """An agent's file tool has written these."""
        self._written.update(paths)

    def starting(self, process: Process) -> None:
        if process.part in AGENTS:
            words = naming.command_paths(process.text, self._root)
            self._new_names.update(word for word in words if not os.path.lexists(f"{self._root}/{word}"))

    def take_stock(self) -> set[str]:
        """Returns what has appeared."""
        found = (path for path, _ in walking.beneath(self._root, "", self._enters) if not self._is_copied(path))
        before, self.left = self.left, {path for path in islice(found, _MOST) if self._counts(path)}
        return self.left - before

    def left_by_agents(self) -> list[str]:
        return sorted(path for path in self.left if self._is_agents(path) and not leftovers.is_remade(path))

    def worth_keeping(self) -> list[str]:
        """What is left that the work may need: all that agents made, and what others did unless it is a product."""
        left = (path for path in self.left if not leftovers.is_remade(path) and self._made_by.get(path) != {Part.CHECK})
        return sorted(path for path in left if self._is_agents(path) or not (self._is_output(path) or path[-1] == "/"))

    def files_in(self, paths: Iterable[str]) -> list[str]:
        """With the nearest files of each folder in its place."""
        found = (islice(walking.beneath(self._root, top.rstrip("/")), _MOST_OF_A_BUILD) for top in paths)
        return [path for listed in found for path, _ in listed if path[-1] != "/" and not self._is_copied(path)]

    def new_work(
        self, suspects: Sequence[Process], gone: Collection[Version], peek: Callable[[str], Version]
    ) -> set[str]:
        """`suspects` were running since this was last asked, and files with the versions `gone` went in that time."""
        new, parts = self.take_stock(), {process.part for process in suspects}
        self._made_by |= dict.fromkeys(new, parts) | dict.fromkeys(self._written, frozenset(AGENTS))
        work = {path for path in self._written if os.path.lexists(f"{self._root}/{path}") and self._is_meant(path)}
        if parts != {Part.CHECK}:
            work.update(filter(self._is_new_source, new))
        made = self.files_in(name for name in self._new_names if name.split("/")[0] not in ("..", ".git"))
        if text := "\n".join(process.text for process in suspects if process.part in AGENTS):
            work.update(path for path in made if not self._is_output(path) and self._is_meant(path))
            work.update(self._spelled_out(text))
        if gone:
            work.update(path for path in {*new, *made} if peek(path) in gone)
        self._written.clear()
        if len(suspects) == 1:
            self._new_names.clear()
        work = {
            path for path in work if not (self._is_copied(path) or leftovers.is_remade(path) or self._layers.has(path))
        }
        self.left -= work
        self._layers.supplied -= work
        return work

    def _spelled_out(self, text: str) -> Iterator[str]:
        """Code that an agent's command has by its name: new in a build's folder, or supplied and now changed."""
        names = {os.path.basename(path) for path in naming.candidates(text, self._root) if leftovers.is_code(path)}
        builds = [path for path in self.left if path[-1] == "/" and not leftovers.is_remade(path)] if names else []
        for path in self.files_in(builds):
            if os.path.basename(path) in names and _writes(text, os.path.basename(path)):
                yield path
        for path in (path for path in self._layers.supplied if os.path.basename(path) in names):
            with suppress(OSError):
                if Path(self._root, path).read_bytes() != (self._workspace / path).read_bytes():
                    yield path

    def _is_agents(self, path: str) -> bool:
        return not self._made_by.get(path, set()).isdisjoint(AGENTS)

    def _is_output(self, path: str) -> bool:
        return leftovers.is_product(path) or leftovers.is_in_build(path, self._is_copied)

    def _is_new_source(self, path: str) -> bool:
        is_generated = leftovers.is_derived(path, self._is_copied) or os.path.lexists(self._workspace / path)
        return leftovers.is_code(path) and not (is_generated or self._is_output(path))

    def _is_meant(self, path: str) -> bool:
        """An agent's stand-in for a file such as `.env`, which the workspace has, is not meant to replace that."""
        return leftovers.is_code(path) or not os.path.lexists(self._workspace / path)

    def _enters(self, folder: str) -> bool:
        if self._is_copied(folder):
            return True
        is_passed = self._layers.has(folder[:-1]) or folder[:-1] in self._layers.supplied or self._is_output(folder)
        return not is_passed and walking.holds_work(self._root, folder)

    def _counts(self, path: str) -> bool:
        bare = path.rstrip("/")
        return not (leftovers.is_cache(path) or self._layers.has(bare) or bare in self._layers.supplied)


def _writes(text: str, name: str) -> bool:
    """Whether a command line puts something in a file of this name, as against running or reading a build's."""
    before = r"""(?:>\s*|\b(?:tee|cp|mv|install)\s[^;&|\n]*?|\+\+\+ |open\(|Path\()["']?(?:[^\s"']*/)?"""
    return re.search(rf"{before}(?<![\w.-]){re.escape(name)}(?![\w.-])", text[:100_000]) is not None
