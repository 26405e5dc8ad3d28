"""What the other runs of a chain, and of its workspace, mean for a run that is about to start."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import anyio

from fanfold.contract.calls import WORKSPACE, Ref
from fanfold.contract.entries import Entry, Wrote
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.kinds import KINDS
from fanfold.contract.values import shorten
from fanfold.engine import once
from fanfold.host.reader import read_live_work, read_past
from fanfold.journal import StoredRun
from fanfold.replay.history import History
from fanfold.replay.overrides import Overrides, selects
from fanfold.replay.past import PastRun

_PATIENCE_SECONDS = 120
_SILENT_SECONDS = 60


@dataclass
class Chain:
    runs: dict[str, StoredRun]
    history: History
    notices: list[str]

    def conversation(self, ref: Ref) -> Iterator[Entry]:
        with self.runs[ref.run].open() as journal:
            yield from journal.conversation(ref.n)

    def going_beside(self, run_id: str) -> list[PastRun]:
        found = []
        for run in self.runs[run_id].neighbours() if run_id in self.runs else ():
            if run.id != run_id and time.time() - run.last_active() < _SILENT_SECONDS and run.is_owned():
                with suppress(FanfoldError):
                    found.append(read_past(run))
        return found

    def written_since(self, source: str, but: str) -> set[str]:
        """The paths of the workspace that runs other than `source` and `but` have written since `source` began."""
        began, paths = self.runs[source].started, set[str]()
        for run in self.runs[source].neighbours():
            if run.id not in (source, but) and run.last_active() >= began - 1:
                with suppress(FanfoldError), run.open() as journal:
                    for entry in journal.read(only=[Wrote]):
                        if entry.time >= began and isinstance(fact := entry.fact, Wrote) and fact.place == WORKSPACE:
                            paths.update(fact.changes)
        return paths


@asynccontextmanager
async def locked(member: StoredRun) -> AsyncIterator[None]:
    """Held from looking for a chain's live run until the next has been claimed, so that there are never two."""
    lock = None
    with anyio.move_on_after(_PATIENCE_SECONDS):
        while not (lock := member.lock_chain()):
            await anyio.sleep(0.01)
    if not lock:
        advice = "Its process may be suspended: continue or kill it."
        raise Refused("RunBusy", f"Another amend or resume of run {member.id} has been starting for long. {advice}")
    try:
        yield
    finally:
        lock.release()


def load(member: StoredRun | None, but: str | None = None) -> Chain:
    """The chain that `member` is in, with the run `but` left out of its history."""
    runs = {run.id: run for run in member.chain()} if member else {}
    others, notices = [], []
    latest = [run for run in runs.values() if run.id != but][-1:]
    for run in runs.values():
        try:
            if run.id != but:
                others.append(read_past(run) if run in (member, *latest) else read_live_work(run))
        except FanfoldError as error:
            if error.code != "JournalDamaged" or run == member:
                raise
            notices.append(
                f"The journal of run {run.id} is damaged, so its work, `once` commands included, may be done again."
            )
    return Chain(runs, History(others, lambda run: read_past(runs[run])), notices)


def load_for(member: StoredRun, overrides: Overrides) -> Chain:
    """Refuses a pattern that matches nothing: it would quietly cost money, or keep what was meant to be redone."""
    chain = load(member)
    calls = [past.call for run in chain.history.runs.values() for past in run.calls.values()]
    for flag, patterns in vars(overrides).items():
        for pattern in patterns:
            if not any(selects([pattern], call) for call in calls):
                advice = "Give a call's id, or a glob over the names of agents, command lines or paths."
                message = f"{flag.replace('_', '-')} {pattern!r} matches no call in this chain. {advice}"
                raise Refused("InvalidArgument", message)
    return chain


def check_resumable(stored: StoredRun, past: PastRun, rulings: Overrides) -> None:
    if (ending := past.ended) and ending.status != "stopped":
        raise Refused("NotResumable", f"Run {stored.id} has {ending.status}. Amend it to go on from its finished work.")
    if ending and ending.stop_reason == "superseded":
        raise Refused("NotResumable", f"Run {stored.id} was superseded. {ending.message} Resume or amend that one.")
    for other in stored.chain():
        if other != stored and other.is_owned():
            raise Refused("RunBusy", f"Run {other.id} of the same chain is running. Wait for it, or stop it first.")
    if unknown := {made.call.kind.name for made in past.calls.values()} - KINDS.keys():
        message = f"Run {stored.id} made a kind of call that this fanfold does not have: {shorten(min(unknown), 80)!r}."
        raise Refused("NewerFormat", f"{message} Upgrade fanfold to resume it.")
    once.check_rulings(past, rulings)
