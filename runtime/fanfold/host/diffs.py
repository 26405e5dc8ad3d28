"""The changes that a run has to show: its own, those of the work that it reused, and each worktree's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from fanfold.contract.calls import Ref
from fanfold.contract.changes import Changes
from fanfold.contract.entries import WorktreeState
from fanfold.contract.errors import Refused
from fanfold.contract.limits import Limits
from fanfold.contract.values import listing, shorten
from fanfold.host import blame, config
from fanfold.host.reader import read_past
from fanfold.journal import StoredRun
from fanfold.replay.past import PastRun
from fanfold.workspace.snapshots import Scanner, Store


@dataclass
class Diff:
    stored: StoredRun
    changes: Changes = field(default_factory=dict)
    authors: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """By path: the run's calls that changed it, or whose reused work did."""
    merged: bool = False
    """Whether it is of a worktree that has nothing left to merge."""

    async def patch(self) -> str:
        return await Store(self.stored.snapshots).patch(self.changes)


def own(stored: StoredRun) -> Diff:
    """What the run's own calls changed in the workspace."""
    blamed = blame.of(stored)
    diff = Diff(stored, blamed.changes)
    for write in blamed.writes:
        diff.authors[write.path].update(write.calls)
    return diff


def reused(stored: StoredRun) -> Diff:
    """What the calls that it reused or took up changed in the workspace, when they ran."""
    heirs, diff = (pasts := _Pasts(stored)).heirs(), Diff(stored)
    writes = [(write, run) for run in {ref.run for ref in heirs} for write in blame.of(pasts.runs[run]).writes]
    for write, run in sorted(writes, key=lambda each: each[0].time):
        if calls := [heirs[ref] for n in write.calls if (ref := Ref(run, n)) in heirs]:
            diff.changes[write.path] = diff.changes.get(write.path, (write.before,))[0], write.after
            diff.authors[write.path].update(calls)
    diff.changes = {path: change for path, change in sorted(diff.changes.items()) if change[0] != change[1]}
    return diff


async def of_worktree(stored: StoredRun, name: str) -> Diff:
    """Its unmerged work as it is now, edits by hand included. If it has none, what it has merged."""
    past, store = (pasts := _Pasts(stored)).of(stored.id), Store(stored.snapshots)
    if (state := past.worktrees.get(name)) is None:
        have = f"It has: {listing(list(past.worktrees))}." if past.worktrees else "It has none."
        raise Refused("NotFound", f"Run {stored.id} has no worktree {shorten(name, 100)!r}. {have}")
    if state.path and not Path(state.path).is_dir():
        advice = f"`fanfold amend {stored.id}` makes it again from the journal."
        raise Refused("NotFound", f"The folder of the worktree {shorten(name, 100)!r}, {state.path}, is gone. {advice}")
    with stored.shelf.held():
        tree = await tree_of(store, state, config.load(Path(past.header.workspace)).limits)
        merged = tree == state.merged != state.base
        diff = Diff(stored, await store.diff(state.base if merged else state.merged, tree), merged=merged)
    for ref, n in (pasts.heirs() | {Ref(stored.id, n): n for n in past.calls}).items():
        if (made := pasts.of(ref.run).calls.get(ref.n)) and made.call.place == name and made.trace:
            for path in made.trace.wrote:
                diff.authors[path].add(n)
    return diff


async def tree_of(store: Store, state: WorktreeState, limits: Limits) -> str:
    """A worktree's files now."""
    if not (state.path and Path(state.path).is_dir()):
        return state.held or state.merged
    scanner = Scanner(store, Path(state.path), limits, lasting=False)
    try:
        unseen = await store.diff(state.base, await scanner.start())
        # A new scan does not see a file that git ignores, which is no removal.
        await scanner.follow([*state.followed, *(path for path, (_, after) in unseen.items() if after is None)])
        return await scanner.tree()
    finally:
        await scanner.aclose()


class _Pasts:
    """The runs of a chain, each read when it is first wanted."""

    def __init__(self, stored: StoredRun) -> None:
        self._id = stored.id
        self.runs = {run.id: run for run in stored.chain()}
        self.of: Callable[[str], PastRun] = cache(lambda run: read_past(self.runs[run]))

    def heirs(self) -> dict[Ref, int]:
        """For each call of an earlier run whose work this one has: its own call that has it."""
        heirs = {}
        for n, made in self.of(self._id).calls.items():
            ref = made.origin or made.call.continues
            while ref and ref.run in self.runs and ref not in heirs:
                heirs[ref] = n
                ref = earlier.call.continues if (earlier := self.of(ref.run).calls.get(ref.n)) else None
        return heirs
