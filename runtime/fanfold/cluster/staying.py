"""Tells what stays on a node: the new paths that git ignores, and that are caches, installed packages or bulky."""

from __future__ import annotations

import os
import stat
import subprocess
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from fanfold.contract import globs
from fanfold.contract.limits import MIB
from fanfold.workspace import children, leftovers, walking
from fanfold.workspace.copying.layers import Layers
from fanfold.workspace.copying.ledger import Found, Ledger

_MOST_FILES = 2000
_MOST_BYTES = 16 * MIB


class Staying:
    """A path that has once been sent is followed for good. It runs in a worker thread."""

    def __init__(self, ledger: Ledger, layers: Layers) -> None:
        self._ledger = ledger
        self._layers = layers
        self._top = layers.top
        self._remade: set[str] = set()
        self._bulky: set[str] = set()
        self.guarded: set[str] = set()
        """The globs that loops protect. Only the coordinator can guard files, so there bulk keeps none here."""
        self._rules: object = None

    @property
    def paths(self) -> set[str]:
        return self._remade | self._bulky

    def walk(self) -> Found:
        """All that does not stay."""
        self._remade = {path for path in self._remade if _is_folder(self._top / path)}
        self._bulky = {path for path in self._bulky if not self._is_guarded(path) and self._is_still_bulky(path)}
        found = self._walk()
        if self._rules != (rules := _rules_in(found)):
            self._rules, stayed = rules, self.paths
            self._remade, self._bulky = self._remade & (ignored := self.ignored(stayed)), self._bulky & ignored
            found = found if self.paths == stayed else self._walk()
        new = (path for path in found.keys() - self._ledger.held.keys() if _weight(path, found[path]))
        weights = dict.fromkeys((above for path in new for above in _down_to(path)), 0)
        for path in (path for path in found if path.partition("/")[0] in weights):
            for above in weights.keys() & _down_to(path):
                weights[above] += _weight(path, found[path])
        if bulky := self.ignored(p for p in weights if weights[p] > _MOST_BYTES and not self._is_guarded(p)):
            self._bulky |= {path for path in bulky if bulky.isdisjoint(_down_to(path)[:-1])}
            found = self._walk()
        return found

    def _is_guarded(self, path: str) -> bool:
        return globs.reaches(self.guarded, path.removeprefix(self._layers.prefix))

    def _is_still_bulky(self, top: str) -> bool:
        total = 0
        for path, _ in walking.beneath(str(self._top), top):
            with suppress(FileNotFoundError):
                if (total := total + _weight(path, os.lstat(self._top / path))) > _MOST_BYTES:
                    return True
        return False

    def _walk(self) -> Found:
        judged: set[str] = set()
        while True:
            found = self._ledger.walk(partial(self._leaves, judged, remade := list[str]()))
            self._remade |= (ignored := self.ignored(remade))
            judged.update(remade)
            if len(ignored) == len(remade):
                return found

    def _leaves(self, judged: Collection[str], remade: list[str], path: str, is_folder: bool) -> bool:
        layers, inner, above = self._layers, path.removeprefix(self._layers.prefix), _down_to(path)
        if layers.has(inner) or inner in layers.supplied or not self._remade.isdisjoint(above):
            return True
        is_remade = is_folder and above[0] != ".git" and not walking.holds_work(str(self._top), f"{path}/")
        if not self._bulky.isdisjoint(above):  # New source files there may be work.
            return is_remade or leftovers.is_output(f"{path}/") if is_folder else not leftovers.is_source(path)
        remade += [path] * (is_remade and path not in judged)
        return is_remade and path not in judged

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those of which no part can count as work. The node's own settings for git have no say."""
        if not (asked := sorted(paths)):
            return set()
        settings = children.settings("core.fsmonitor=false", f"core.excludesFile={os.devnull}")
        done = subprocess.run(
            ["git", "--git-dir=.git", *settings, "check-ignore", "-z", "--stdin"],
            cwd=self._top,
            env=children.git_environment(),
            input=os.fsencode("".join(f"./{path}\0" for path in asked)),
            capture_output=True,
        )
        found = {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0")[:-1]}
        return found | {path for path in asked if _ignores_itself(self._top / path)}


def _rules_in(found: Found) -> object:
    """What git goes by to tell whether a path is ignored."""
    rules = (path for path in found if path.endswith((".gitignore", ".git/info/exclude", ".git/index")))
    return {(path, found[path].st_ctime_ns, found[path].st_size) for path in rules}


def _weight(path: str, status: os.stat_result) -> int:
    is_always_sent = stat.S_ISDIR(status.st_mode) or path.startswith(".git/") or leftovers.is_source(path)
    return 0 if is_always_sent else max(status.st_size, _MOST_BYTES // _MOST_FILES)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _down_to(path: str) -> list[str]:
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names) + 1)]


def _ignores_itself(folder: Path) -> bool:
    with suppress(OSError):
        if (rules := folder / ".gitignore").is_file():
            return [line for line in rules.read_bytes().splitlines() if line and not line.startswith(b"#")] == [b"*"]
    return False
