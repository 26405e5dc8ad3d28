"""Goes through a pack before anything is stored. Whoever made it may have meant harm.

What matters here is all that fanfold would take for a path, a ref or a size. What a run is said to have done cannot be
checked.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from fanfold.contract import entries as events
from fanfold.contract.changes import Changes, Version, is_file, is_link
from fanfold.contract.entries import Entry, Fact
from fanfold.contract.errors import FanfoldError
from fanfold.contract.settings import PER_RUN, Settings
from fanfold.contract.values import shorten
from fanfold.host import config
from fanfold.host.packs.container import PackReader, too_large
from fanfold.host.packs.manifest import KeptFolder, Manifest, PackedRun
from fanfold.replay.history import History
from fanfold.replay.past import PastRun
from fanfold.views.run_view import RunView
from fanfold.views.summarising import summarise
from fanfold.workspace import own_commits
from fanfold.workspace.snapshots import trees
from fanfold.workspace.snapshots.objects import Objects

_RUN = re.compile("[0-9a-f]{10}")
_HASH = re.compile("[0-9a-f]{40}(?:[0-9a-f]{24})?")
_VERSION = re.compile("(?:100644|100755|120000):[0-9a-f]{40}")
_STAGED = re.compile("[0-7]{1,6} [0-9a-f]{40,64}")
_REF = re.compile(r"[^\x00-\x20\x7f~^:?*\[\\]+")
_TREE_ENTRY = re.compile(rb"(100644|100755|100664|120000|0?40000|160000) ([^\0/]+)\0(.{20})", re.DOTALL)
_LATEST = 2**33
"""In seconds since 1970."""
_DEEPEST = 200
_ENTRY_BYTES = 256
_MOST_HOMES = 10_000


class _Unsound(Exception):
    """Its text says what."""


class Vetted(NamedTuple):
    packed: PackedRun
    entries: list[Entry]
    past: PastRun
    folder_bytes: int
    """What its kept worktrees take on disk."""


def vet(pack: PackReader, local: Objects) -> list[Vetted]:
    """Oldest first. `local` is the store that its objects would join. Raises Refused."""
    try:
        _manifest(pack.manifest)
        forest = _Forest(pack, local)
        runs = [_run(pack, run, forest) for run in sorted(pack.manifest.runs, key=lambda run: run.started)]
        History([PastRun(run.entries) for run in runs], {run.packed.id: run.past for run in runs}.__getitem__)
    except FanfoldError as error:
        raise error if error.code.startswith("Pack") else pack.damaged(error.message) from None
    except (_Unsound, events.Incoherent) as error:
        raise pack.damaged(error) from None
    except Exception as error:  # A call's arguments can have any shape, and so trip whatever reads them.
        raise pack.damaged(f"its events cannot be followed ({error!r})") from None
    return runs


def _require(condition: object, what: str, value: object) -> None:
    if not condition:
        raise _Unsound(f"{shorten(repr(value), 100)} cannot be {what}")


def _manifest(manifest: Manifest) -> None:
    ids = [run.id for run in manifest.runs]
    for name in (manifest.chain, *ids):
        _require(_RUN.fullmatch(name) and ids.count(name) < 2, "a run's id", name)
    is_shown = any(run.id == manifest.run and not run.removed for run in manifest.runs)
    _require(is_shown, "the run that was packed", manifest.run)
    _require(0 < len(manifest.homes) <= _MOST_HOMES, "the number of its workspaces", len(manifest.homes))
    for path in (path for home in manifest.homes for path in home):
        _require(path.startswith("/") and "\0" not in path and len(path) < 4096, "a folder", path)


def _run(pack: PackReader, packed: PackedRun, forest: _Forest) -> Vetted:
    entries = pack.events(packed.id)
    for time in (packed.started / 1e6, packed.last_active, *(entry.time for entry in entries)):
        _require(0 < time < _LATEST, "a time", time)
    for entry in entries:
        _require(entry.call is None or 0 < entry.call < 2**53, "a call's number", entry.call)
        _fact(entry.fact)
        if isinstance(entry.fact, events.Document):
            pack.artifact(entry.fact.blob)
        elif isinstance(entry.fact, events.Snapshot):
            forest.measure(entry.fact.tree)
    for single in (events.Started, events.Compiled, events.Prelude):
        count = sum(isinstance(entry.fact, single) for entry in entries)
        _require(count == 1, f"the number of `{single.tag}` events of a run", count)
    header = (past := PastRun(entries)).header
    _require((header.run_id, header.chain_id) == (packed.id, pack.manifest.chain), f"run {packed.id}", header.run_id)
    summarise(RunView(entries))
    for made in past.calls.values():
        _ = made.call.sight, made.call.ties
    _paths(entry.rstrip("/") for entry in packed.left.ignored)
    for name, state in past.worktrees.items():
        kept, snapshot = packed.worktrees.get(name), past.files[name].snapshot
        later = (one.tree for one in (kept, snapshot) if one)
        for tree in filter(None, (state.base, state.merged, state.held, *later)):
            forest.measure(tree)
            for link in state.links:
                _require(forest.leads_to(tree, link), "a worktree's link", link)
        recorded = {path for path, marks in past.files[name].timeline.marks.items() if is_link(marks[-1].after)}
        for link in state.links:
            above = set(map(str, PurePosixPath(link).parents))
            _require(
                above.isdisjoint(recorded) and not (kept and above & kept.ignored.keys()), "a worktree's link", link
            )
    for name, kept in packed.worktrees.items():
        _require(name in past.worktrees, f"a worktree of run {packed.id}", name)
        _kept(kept)
        for one in (kept.tree, past.worktrees[name].base, *(version[-40:] for version in kept.ignored.values())):
            _require(forest.is_whole(one), f"a tree of the worktree {shorten(name, 80)!r}, since it lacks files", one)
    objects = [one for kept in packed.worktrees.values() for one in (kept.tree, *kept.ignored.values())]
    return Vetted(packed, entries, past, sum(forest.size(one.rpartition(":")[2]) for one in objects))


def _fact(fact: Fact) -> None:
    match fact:
        case events.Started() | events.Resumed():
            _require(all(fact.settings.get(key) is not None for key in ("model", "max_cost_usd")), "settings", fact)
            config.apply(Settings(), {key: fact.settings.get(key) for key in PER_RUN}, "a run's settings")
            if isinstance(fact, events.Started):
                _paths(filter(None, [fact.script_file]))
        case events.Arrived():
            raise _Unsound("it has an event that only an unpacking stores")
        case events.Snapshot():
            _hashes([fact.tree])
        case events.Seen():
            _versions([*fact.versions.items(), *fact.was.items()])
        case events.Wrote() | events.Rewinding():
            _changes(fact.changes, *(fact.edits.values() if isinstance(fact, events.Rewinding) else ()))
            for mode in fact.permissions.values():
                _require(0 <= mode <= 0o7777, "a file's permissions", mode)
        case events.Rigged():
            _changes(fact.changes)
        case events.Made() | events.Rechecked():
            _changes(*((fact.reuse and fact.reuse.writes) or ()))
        case events.Checkout():
            _hashes([fact.commit])
            _refs([fact.branch], "refs/")
            _paths(fact.staged)
            for row in fact.staged.values():
                _require(_STAGED.fullmatch(row), "an entry of git's index", row)
        case events.WorktreeState():
            _hashes([fact.base, fact.merged, fact.held, fact.commit])
            _refs([fact.branch])
            _require(fact.prefix[-1:] in ("", "/"), "a folder", fact.prefix)
            _paths([*fact.links, *fact.followed, *fact.provided, *[fact.prefix[:-1]] * bool(fact.prefix)], in_git=False)
            _versions((path, one) for path, pairs in fact.displaced.items() for pair in pairs for one in pair)
            for link in fact.links:
                _require(not any(link.startswith(f"{other}/") for other in fact.links), "a worktree's link", link)


def _kept(kept: KeptFolder) -> None:
    _hashes([kept.tree])
    _paths(kept.ignored, in_git=False)
    _versions(kept.ignored.items())
    if commits := kept.commits:
        _refs([*commits.refs, *[commits.head] * (not _HASH.fullmatch(commits.head))], own_commits.REFS)
        _hashes(commits.refs.values())
        for whole in commits.objects:
            header, _, data = whole.partition(b"\0")
            _require(header in (b"commit %d" % len(data), b"tag %d" % len(data)), "a commit", header)


def _paths(paths: Iterable[str], *, in_git: bool = True) -> None:
    """A call can have read a file in `.git`. Nothing restores one."""
    refused = {"", ".", "..", *[".git"] * (not in_git)}
    for path in paths:
        _require(refused.isdisjoint(path.casefold().split("/")) and b"\0" not in os.fsencode(path), "a path", path)


def _versions(pairs: Iterable[tuple[str, Version]]) -> None:
    for path, version in pairs:
        _paths([path])
        _require(version is None or not is_file(path) or _VERSION.fullmatch(version), "a file's version", version)


def _changes(*all_changes: Changes) -> None:
    _versions((path, version) for changes in all_changes for path, change in changes.items() for version in change)


def _hashes(names: Iterable[str | None]) -> None:
    for name in names:
        _require(name is None or _HASH.fullmatch(name), "the name of an object", name)


def _refs(names: Iterable[str | None], start: str | tuple[str, ...] = "") -> None:
    for name in (name for name in names if name is not None):
        is_plain = all(part and part[0] != "." for part in name.split("/"))
        _require(is_plain and _REF.fullmatch(name) and name.startswith(start), "a branch", name)


class _Forest:
    """A pack's trees. A few small ones that hold each other many times over can stand for any number of files."""

    def __init__(self, pack: PackReader, local: Objects) -> None:
        self._pack, self._local = pack, local
        self._sizes: dict[str, int] = {}
        self._depths: dict[str, int] = {}
        self._trees: dict[str, dict[str, tuple[bool, str]]] = {}
        for name, kind, data in pack.objects():
            if kind == b"tree":
                self._trees[name] = dict(_rows(data))
            else:
                self._sizes[name] = len(data)
        self._packed = {*self._trees, *self._sizes}
        self._whole: dict[str, bool] = {}
        for name in list(self._trees):
            self.measure(name)

    def _entries(self, tree: str) -> dict[str, tuple[bool, str]]:
        if tree not in self._trees and tree != trees.EMPTY and self._local.has(tree):
            self._trees[tree] = dict(_rows(self._local.get(b"tree", tree)))
        return self._trees.get(tree, {})

    def measure(self, tree: str | None, depth: int = 0) -> None:
        if tree is None or tree in self._depths:
            return
        _require(depth < _DEEPEST, "how deep a folder lies", depth)
        inside = self._entries(tree).values()
        for folder in (name for is_folder, name in inside if is_folder):
            self.measure(folder, depth + 1)
        self._depths[tree] = 1 + max((self._depths[name] for is_folder, name in inside if is_folder), default=0)
        _require(self._depths[tree] <= _DEEPEST, "how deep a folder lies", self._depths[tree])
        self._sizes[tree] = sum(_ENTRY_BYTES + self._sizes.get(name, 0) for _, name in inside)
        if self._sizes[tree] > self._pack.cap:
            raise too_large(f"Nothing was unpacked, because a snapshot in {self._pack.path} comes to", self._pack.cap)

    def is_whole(self, name: str) -> bool:
        """Whether it is there with all that it holds. A tree has been measured."""
        if name not in self._whole:
            is_there = name == trees.EMPTY or name in self._packed or self._local.has(name)
            self._whole[name] = is_there and all(
                self.is_whole(inner) for _, inner in self._trees.get(name, {}).values()
            )
        return self._whole[name]

    def size(self, name: str) -> int:
        return self._sizes.get(name, 0)

    def leads_to(self, tree: str, path: str) -> bool:
        """Whether no symlink, or other file, stands on the way to a path."""
        for part in PurePosixPath(path).parts[:-1]:
            rows = [row for name, row in self._entries(tree).items() if name.casefold() == part.casefold()]
            if not rows:
                return True
            if not all(is_folder for is_folder, _ in rows):
                return False
            tree = rows[0][1]
        return True


def _rows(tree: bytes) -> Iterator[tuple[str, tuple[bool, str]]]:
    at, names = 0, set()
    while at < len(tree):
        if not (row := _TREE_ENTRY.match(tree, at)):
            raise _Unsound("a snapshot has a file whose name or mode none can have")
        _paths([name := os.fsdecode(row[2])], in_git=False)
        _require(name not in names, "in one folder twice", name)
        names.add(name)
        yield name, (row[1].endswith(b"40000"), row[3].hex())
        at = row.end()
