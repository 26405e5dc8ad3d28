"""Tells what stays on a node: the new paths that git ignores, and that are caches, installed packages or bulky."""

from __future__ import annotations

import os
import stat
import subprocess
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from fanfold.contract.limits import MIB
from fanfold.workspace import children, walking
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
        self.paths: set[str] = set()
        self._sent: Counter[str] = Counter()
        """By path: how much of what may be sent of it, were it ignored, has been. The whole is 1."""
        self._rules: object = None

    def walk(self) -> Found:
        """All that does not stay."""
        found = self._walk()
        if self._rules != (rules := self._rules_in(found)):
            self._rules, stayed = rules, self.paths
            self.paths = self.ignored(stayed)
            found = found if self.paths == stayed else self._walk()
        weights = Counter[str]()
        for path in found.keys() - self._ledger.held.keys():
            if not (stat.S_ISDIR(found[path].st_mode) or path.startswith(".git/")):
                weights.update(dict.fromkeys(_down_to(path), max(found[path].st_size, _MOST_BYTES // _MOST_FILES)))
        if bulky := self.ignored(path for path in weights if weights[path] + self._sent[path] > _MOST_BYTES):
            self.paths |= {path for path in bulky if bulky.isdisjoint(_down_to(path)[:-1])}
            found = self._walk()
        self._sent.update({path: weights[path] for path in weights.keys() - bulky if path in found})
        return found

    def _walk(self) -> Found:
        judged: set[str] = set()
        while True:
            remade: list[str] = []
            found = self._ledger.walk(lambda path, is_folder: self._leaves(path, is_folder, judged, remade))  # noqa: B023
            self.paths |= (ignored := self.ignored(remade))
            judged.update(remade)
            if len(ignored) == len(remade):
                return found

    def _leaves(self, path: str, is_folder: bool, judged: Collection[str], remade: list[str]) -> bool:
        layers, inner = self._layers, path.removeprefix(self._layers.prefix)
        if layers.has(inner) or inner in layers.supplied or not self.paths.isdisjoint(_down_to(path)):
            return True
        if is_folder and path not in judged and path.split("/")[0] != ".git":
            remade += [path] * (is_remade := not walking.holds_work(str(self._top), f"{path}/"))
            return is_remade
        return False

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

    def _rules_in(self, found: Found) -> object:
        rules = (path for path in found if path.endswith((".gitignore", ".git/info/exclude")))
        return {(path, found[path].st_ctime_ns, found[path].st_size) for path in rules}


def _down_to(path: str) -> list[str]:
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names) + 1)]


def _ignores_itself(folder: Path) -> bool:
    with suppress(OSError):
        if (rules := folder / ".gitignore").is_file():
            return [line for line in rules.read_bytes().splitlines() if line and not line.startswith(b"#")] == [b"*"]
    return False
