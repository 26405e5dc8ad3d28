"""Which changes to the workspace are a run's own.

A journal blames a command or shell for all that changed while it ran. Another run may have done some of that, and
its journal tells.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from fanfold.contract import naming
from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import Changes, Version, is_file
from fanfold.contract.entries import Saw, Wrote
from fanfold.contract.errors import FanfoldError
from fanfold.engine import recovery
from fanfold.host.reader import Reader, read_past
from fanfold.journal import StoredRun
from fanfold.replay.past import PastCall, PastRun
from fanfold.workspace.place import Place


class _Claim(IntEnum):
    WITNESSED = 0
    NAMED = 1
    """Its command line has the path, or a folder above it."""
    WROTE = 2
    """fanfold wrote the file for it."""


class _Write(NamedTuple):
    path: str
    before: Version
    after: Version
    claim: _Claim
    since: float
    until: float
    rewind: bool
    calls: list[int]


class OwnWrite(NamedTuple):
    time: float
    path: str
    before: Version
    after: Version
    calls: list[int]


@dataclass
class Blame:
    changes: Changes = field(default_factory=dict)
    tangled: set[str] = field(default_factory=set)
    """Paths that someone else changed between or during the run's writes."""
    disputed: set[str] = field(default_factory=set)
    """Paths that changed while this run and another each had a command going. They are not among `changes`."""
    snapshot: str | None = None
    """The tree of the workspace as the run found it."""
    permissions: dict[str, int] = field(default_factory=dict)
    """Of the files that it removed: as each first was."""
    writes: list[OwnWrite] = field(default_factory=list)
    """What `changes` is made of, less a rewind's taking out."""


def of(stored: StoredRun) -> Blame:
    past = read_past(stored)
    blame = Blame(snapshot=found.tree if (found := past.files[WORKSPACE].snapshot) else None)
    with stored.open() as journal:
        for fact in reversed([entry.fact for entry in journal.read(only=[Saw, Wrote])]):
            if isinstance(fact, Saw) and fact.permissions is not None:
                blame.permissions |= dict.fromkeys(fact.paths, fact.permissions)
            elif isinstance(fact, Wrote) and fact.place == WORKSPACE:
                blame.permissions |= fact.permissions
    writes = list(_writes(past))
    rivals = _rivals(stored, past) if any(write.claim < _Claim.WROTE for write in writes) else {}
    for write in writes:
        if _is_own(write, rivals.get(write.path, []), blame):
            first, last = blame.changes.get(write.path, (write.before, write.before))
            if last != write.before:
                blame.tangled.add(write.path)
            blame.changes[write.path] = first, write.after
            if not write.rewind:
                blame.writes.append(OwnWrite(write.until, write.path, write.before, write.after, write.calls))
    blame.changes = {path: change for path, change in sorted(blame.changes.items()) if change[0] != change[1]}
    blame.tangled |= blame.disputed & blame.changes.keys()
    blame.disputed -= blame.changes.keys()
    return blame


def _is_own(write: _Write, rivals: list[_Write], blame: Blame) -> bool:
    rivals = [r for r in rivals if r.claim >= write.claim and r.since <= write.until and write.since <= r.until]
    from_same, to_same = [r for r in rivals if r.before == write.before], [r for r in rivals if r.after == write.after]
    if write.claim is _Claim.WROTE or not (from_same or to_same):
        return True
    if not (from_same and to_same):
        blame.tangled.add(write.path)
        return True
    if all(rival.claim == write.claim for rival in to_same):
        blame.disputed.add(write.path)
    return False


def _rivals(stored: StoredRun, past: PastRun) -> dict[str, list[_Write]]:
    found = defaultdict(list)
    for other in stored.contemporaries(everywhere=True):
        with suppress(FanfoldError):
            with Reader(other) as reader:
                theirs, ours = Path(reader.header().workspace), Path(past.header.workspace)
            if theirs.is_relative_to(ours) or ours.is_relative_to(theirs):
                for write in _writes(read_past(other)):
                    found[os.path.relpath(theirs / write.path, ours)].append(write)
    return found


def _writes(past: PastRun) -> Iterator[_Write]:
    events = [(time, fact) for time, fact in past.files[WORKSPACE].log if isinstance(fact, Wrote)]
    events += [(past.latest, wrote) for wrote in recovery.last_removals(past, Place(Path(past.header.workspace)))]
    named: dict[int, set[str]] = {}
    for time, wrote in events:
        calls = [past.calls[n] for n in wrote.calls if n in past.calls and not past.calls[n].call.ties.read_only]
        if not (calls or wrote.tool):
            continue
        for made in calls:
            if made.call.n not in named:
                named[made.call.n] = _named_by(made, past.header.workspace)
        since = min((made.time for made in calls), default=time)
        for path, change in wrote.changes.items():
            steps = {path, *map(str, Path(path).parents[:-1])}
            is_named = any(steps & named[made.call.n] for made in calls)
            if is_file(path):
                yield _Write(
                    path,
                    *change,
                    _Claim.WROTE if wrote.tool else _Claim(is_named),
                    since,
                    time,
                    wrote.rewind,
                    wrote.calls,
                )


def _named_by(made: PastCall, root: str) -> set[str]:
    call = made.call
    texts = [call.kind.effect.names(call.args), *(made.trace.texts if made.trace else ())]
    return {path for text in texts for path in naming.command_paths(text, root, call.sight.cwd)}
