"""How the files differ from the way that each earlier run left them, kept up as the script receives new work."""

from __future__ import annotations

from bisect import insort
from collections.abc import Container
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from fanfold.contract.calls import Ref
from fanfold.contract.changes import Changes, Version
from fanfold.replay.history import Offer
from fanfold.replay.seen_paths import Paths

States: TypeAlias = dict[str, tuple[list[Version], Version]]
"""For each path that may differ from what a run knew: the versions that it knew, oldest first, and the version now."""


@dataclass
class Drift:
    """How one place differs from the way that a source left it."""

    root: str
    lost_ignored: bool = False
    """Of a worktree: whether it lacks files that git ignores, and that the source had."""
    edited: dict[str, Version] = field(default_factory=dict)
    """Paths that differed when this run started, with the version then."""
    by_runs: set[str] = field(default_factory=set)
    """Those of them that a later run wrote, as against someone outside any run."""
    new_work: dict[str, str] = field(default_factory=dict)
    """Paths that new work has written, with the name of the call that did."""
    changed: Paths = field(default_factory=Paths)
    received: list[tuple[int, str, set[str]]] = field(default_factory=list)
    """The source's writers that the script has received, sorted: where the source made each, its name, its paths."""

    def add_edits(self, states: States, own: Changes, uncounted: Container[str]) -> None:
        """`own` is what this run wrote before a resume, which is new work and no edit."""
        for path, (known, now) in states.items():
            at_start = own[path][0] if path in own else now
            if path not in uncounted and any(version != at_start for version in known):
                self.edited[path] = at_start
        self.changed.add(self.edited.keys())


class Writer(NamedTuple):
    origin: Ref
    place: str
    name: str
    paths: set[str]


class Drifts:
    def __init__(self) -> None:
        self.found: dict[tuple[str, str], Drift] = {}
        """By source and place: as each was when the place was opened."""
        self.writers: list[Writer] = []
        """The calls that wrote, in the order in which the script received them."""
        self._counted: dict[tuple[str, str], int] = {}

    def of(self, offer: Offer, place: str) -> Drift:
        key = offer.source.run.id, place
        # A `once` command may have run in a worktree that this run does not have.
        drift = self.found.get(key) or Drift("")
        for writer in self.writers[self._counted.get(key, 0) :]:
            if writer.place != place:
                continue
            if past := offer.source.origins.get(writer.origin):
                insort(drift.received, (past.made, writer.name, writer.paths), key=itemgetter(0))
            else:
                drift.new_work |= dict.fromkeys(writer.paths, writer.name)
                drift.changed.add(writer.paths)
        self._counted[key] = len(self.writers)
        return drift
