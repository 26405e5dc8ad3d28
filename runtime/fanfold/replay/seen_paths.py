"""Which of some paths a recorded call saw."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import Any

from fanfold.contract import naming
from fanfold.contract.calls import Call
from fanfold.contract.changes import ANY_FILE, is_file
from fanfold.contract.globs import covers
from fanfold.replay.past import Trace


@dataclass
class Paths:
    """A set of paths, arranged so that many calls can each be tested against it quickly."""

    all: set[str] = field(default_factory=set)
    odd: set[str] = field(default_factory=set)
    under: dict[str, str] = field(default_factory=dict)
    """Each folder that holds one of the paths, with such a path."""

    def add(self, paths: Set[str]) -> None:
        for path in paths - self.all:
            self.all.add(path)
            if not naming.is_one_word(path):
                self.odd.add(path)
            folder = path
            while "/" in folder and (folder := folder.rpartition("/")[0]) not in self.under:
                self.under[folder] = path


def saw(call: Call[Any], trace: Trace, paths: Paths, root: str, blameless: Set[str] = frozenset()) -> set[str]:
    """`blameless` are paths that it is blamed for, and did not write."""
    if not paths.all:
        return set()
    sight = call.sight
    if sight.everything:
        return set(paths.all)
    found = used(call, trace, paths, blameless) | named(trace.texts, paths, root, sight.cwd)
    if sight.path is not None:
        words = naming.candidates(sight.path, root)
        found |= paths.all & words | naming.spelled_out(sight.path, root, paths.odd)
        found |= {paths.under[folder] for folder in words & paths.under.keys()}
    return found | named(sight.texts, paths, root, sight.cwd)


def used(call: Call[Any], trace: Trace, paths: Paths, blameless: Set[str] = frozenset()) -> set[str]:
    """Those that it read, searched or wrote."""
    if not paths.all:
        return set()
    sight = call.sight
    on_the_way = {path[:at] for path in trace.paths for at, letter in enumerate(path) if letter == "/"}
    found = paths.all & (trace.paths | on_the_way) | paths.all & trace.wrote.keys() - {ANY_FILE} - blameless
    if sight.judged:
        found |= {paths.under[folder] for folder in trace.paths & paths.under.keys()}
        found |= set(filter(is_file, paths.all)) if "." in trace.paths else set()
    for pattern, anywhere in (*trace.globs, *sight.searches):
        found |= {path for path in paths.all if is_file(path) and covers(pattern, path, anywhere=anywhere)}
    return found


def named(texts: Iterable[str], paths: Paths, root: str, cwd: str = "") -> set[str]:
    found: set[str] = set()
    for text in texts if paths.all else ():
        found |= paths.all & naming.candidates(text, root, cwd) | naming.spelled_out(text, root, paths.odd)
    return found
