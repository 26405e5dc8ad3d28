"""How the files differ from the way that each earlier run left them, kept up as the script receives new work."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from fanfold.contract.calls import Ref
from fanfold.contract.changes import ANY_FILE, Changes, Version, spoken
from fanfold.contract.patches import Presence
from fanfold.replay.history import Offer
from fanfold.replay.seen_paths import Paths

States: TypeAlias = dict[str, tuple[list[Version], Version]]
"""For each path that may differ from what a run knew: the versions that it knew, oldest first, and the version now."""


class Writer(NamedTuple):
    origin: Ref
    place: str
    name: str
    changes: Changes
    insists: bool = False
    """Whether its paths count as changed even though their bytes are the same."""


@dataclass
class Drift:
    """How one place differs from the way that a source left it. After a rewind: from the way that one call found it."""

    root: str
    lost_ignored: bool = False
    """Of a worktree: whether it lacks files that git ignores, and that the source had."""
    rewound: bool = False
    former: Sequence[str] = ()
    """The paths that the place had before its chain travelled."""
    changes: Changes = field(default_factory=dict)
    changed: Paths = field(default_factory=Paths)
    """The paths of `changes`."""
    outright: set[str] = field(default_factory=set)
    """Those of which a call may have seen some other version than the one before, so that no patch can be made."""
    edited: set[str] = field(default_factory=set)
    """Those that differed when this run started."""
    by_runs: set[str] = field(default_factory=set)
    """Those of them that a later run wrote, as against someone outside any run."""
    by_git: set[str] = field(default_factory=set)
    """Those of them that came with a checkout, a pull or a clone."""
    new_work: dict[str, str] = field(default_factory=dict)
    """Those that new work has written, with the name of the call that did."""
    restored: dict[str, Writer] = field(default_factory=dict)
    """Paths to which new work has given the very bytes that the source left."""
    ignored: dict[str, str] = field(default_factory=dict)
    """The files and folders that git ignores and that had been modified when this run started, each with a path."""
    vanished: set[str] = field(default_factory=set)
    """Those of them that were gone."""
    stirred: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Those that new work has modified, each with a path and the name of the call."""
    refs: set[str] = field(default_factory=set)
    """The other branches and the tags that have moved."""
    received: list[tuple[int, Writer]] = field(default_factory=list)
    """The source's writers that the script has received, sorted by where the source made each."""
    presence: Callable[[Version, Version, Version], Presence] = lambda *_: Presence.REPLACED

    def add_edits(self, states: States, at_start: Mapping[str, Version], uncounted: Container[str]) -> None:
        """`at_start` has the paths that this run has written since, which is new work and no edit."""
        for path, (known, now) in states.items():
            version = at_start.get(path, now)
            if path not in uncounted and any(other != version for other in known):
                self.changes[path] = known[0], version
                self.outright.update([path] * (len(set(known)) > 1))
        self.edited = set(self.changes)
        self.changed.add(self.edited)

    def add_work(self, writer: Writer) -> None:
        dropped = False
        for path, (before, after) in writer.changes.items():
            left, latest = self.changes.get(path, (before, before))
            if after == left and not (writer.insists or path in self.outright or path == ANY_FILE):
                dropped |= self.changes.pop(path, None) is not None
                self.new_work.pop(path, None)
                self.restored[path] = writer
            elif after != latest or writer.insists or path == ANY_FILE:
                self.changes[path], self.new_work[path] = (left, after), writer.name
                self.outright.update([path] * writer.insists)
                self.restored.pop(path, None)
        if dropped:
            self.changed = Paths()
            self.changed.add(self.changes.keys())
        else:
            self.changed.add(writer.changes.keys() & self.changes.keys())

    def as_seen_by(self, offer: Offer) -> Drift:
        """An edit can move a call from before some work to after it. No path differs, yet the call never saw that."""
        past, last_write = offer.past, offer.source.last_write
        later = self.received[bisect_right(self.received, past.settled, key=itemgetter(0)) :] if past.settled else []
        early = [path for path in self.restored if last_write.get((past.call.place, path), 0) > past.made]
        if not (later or early):
            return self
        mine = replace(self, changes=dict(self.changes), changed=Paths(), outright=set(self.outright), restored={})
        mine.new_work = dict(self.new_work)
        for _, writer in later:
            for path, (before, after) in writer.changes.items():
                if before != after or path == ANY_FILE:
                    first = mine.changes[path][0] if path in mine.changes and path not in self.changes else before
                    mine.changes[path] = first, self.changes[path][1] if path in self.changes else after
                    mine.new_work.setdefault(path, writer.name)
        mine.changed.add(mine.changes.keys())
        for path in early:
            writer = self.restored[path]
            mine.add_work(writer._replace(changes={path: writer.changes[path]}, insists=True))
        return mine

    def said(self, path: str, link: str = "") -> str:
        """That a path has changed, in words. With `link`, as a relative clause."""
        name = f"{spoken(path)}, {link}" if link else f"{spoken(path)} "
        if path in self.new_work:
            return f"{name}was written by {'the script' if self.new_work[path] == path else self.new_work[path]}"
        return f"{name}{'may have' if path == ANY_FILE else 'has'} changed"

    @property
    def ignored_changes(self) -> dict[str, str]:
        """By ignored file or folder: that it has changed, in words."""
        said = {entry: f"{path}, which git ignores, was written by {by}" for entry, (path, by) in self.stirred.items()}
        for entry, path in sorted(self.ignored.items(), key=lambda item: item[0] not in self.vanished):
            said.setdefault(
                entry, f"{path}, which git ignores, {'is gone' if entry in self.vanished else 'has changed'}"
            )
        return said

    @property
    def ignored_change(self) -> str:
        return next(iter(self.ignored_changes.values()), "")


class Drifts:
    def __init__(self) -> None:
        self.found: dict[tuple[str, str], Drift] = {}
        """By source and place: as each was when the place was opened."""
        self.rewound: dict[Ref, Drift] = {}
        """After a rewind, by where a call ran: as it is when that call is made again."""
        self.stirred: defaultdict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
        """By place."""
        self.writers: list[Writer] = []
        """The calls that wrote, in the order in which the script received them."""
        self._counted: dict[tuple[str, str], int] = {}

    def of(self, offer: Offer, place: str) -> Drift:
        if place == offer.past.call.place and (drift := self.rewound.get(offer.origin)):
            return drift
        drift = self.of_source(offer, place)
        return drift.as_seen_by(offer) if place == offer.past.call.place else drift

    def of_source(self, offer: Offer, place: str) -> Drift:
        # A `once` command may have run in a worktree that this run does not have.
        if (drift := self.found.get(key := (offer.source.run.id, place))) is None:
            return Drift("")
        for writer in self.writers[self._counted.get(key, 0) :]:
            if writer.place != place:
                continue
            if past := offer.source.origins.get(writer.origin):
                insort(drift.received, (past.made, writer), key=itemgetter(0))
            else:
                drift.add_work(writer)
        self._counted[key] = len(self.writers)
        return drift
