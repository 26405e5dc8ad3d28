"""What the other runs of a chain, and of its workspace, mean for a run that is about to start."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fanfold.contract.calls import Ref
from fanfold.contract.entries import Entry
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.host.reader import read_record
from fanfold.journal import StoredRun
from fanfold.replay.decide import Overrides, selects
from fanfold.replay.history import History
from fanfold.replay.record import Record


@dataclass
class Chain:
    runs: dict[str, StoredRun]
    history: History
    notices: list[str]

    def conversation(self, ref: Ref) -> Iterator[Entry]:
        with self.runs[ref.run].open() as journal:
            yield from journal.conversation(ref.n)

    def written_since(self, source: str, but: str) -> set[str]:
        """The paths of the workspace that runs other than `source` and `but` have written since `source` began."""
        began, paths = self.runs[source].started, set()
        for run in self.runs[source].neighbours():
            if run.id not in (source, but) and run.last_active() >= began - 1:
                with suppress(FanfoldError), run.open() as journal:
                    for entry in journal.read(only=["wrote"]):
                        if entry.time >= began and "place" not in entry.data:
                            paths.update(entry.data["changes"])
        return paths


def load(member: StoredRun | None, but: str | None = None) -> Chain:
    """The chain that `member` is in, with the run `but` left out of its history."""
    runs = {run.id: run for run in member.chain()} if member else {}
    records, notices = [], []
    for run in runs.values():
        try:
            if run.id != but:
                records.append(read_record(run))
        except FanfoldError as error:
            if error.code != "JournalDamaged" or run == member:
                raise
            notices.append(
                f"The journal of run {run.id} is damaged, so its work, `once` commands included, may be done again."
            )
    return Chain(runs, History(records), notices)


def load_for(member: StoredRun, overrides: Overrides) -> Chain:
    """Refuses a pattern that matches nothing: it would quietly cost money, or keep what was meant to be redone."""
    chain = load(member)
    calls = [recorded.call for record in chain.history.records.values() for recorded in record.calls.values()]
    for flag, patterns in vars(overrides).items():
        for pattern in patterns:
            if not any(selects([pattern], call) for call in calls):
                advice = "Give a call's id, or a glob over the names of agents, command lines or paths."
                message = f"{flag.replace('_', '-')} {pattern!r} matches no call in this chain. {advice}"
                raise Refused("InvalidArgument", message)
    return chain


def check_resumable(stored: StoredRun, record: Record, rulings: Overrides) -> None:
    ending = record.ended or {"status": "stopped", "stopReason": "interrupted"}
    if ending["status"] != "stopped":
        raise Refused(
            "NotResumable", f"Run {stored.id} has {ending['status']}. Amend it to go on from its finished work."
        )
    if ending["stopReason"] == "superseded":
        raise Refused("NotResumable", f"Run {stored.id} was superseded. {ending['message']} Resume or amend that one.")
    for other in stored.chain():
        if other != stored and other.is_owned():
            raise Refused("RunBusy", f"Run {other.id} of the same chain is running. Wait for it, or stop it first.")
    waiting = [
        recorded.call for recorded in record.calls.values() if recorded.outcome is None and "once" in recorded.call.args
    ]
    for pattern in (*rulings.redo, *rulings.assume_done):
        if not any(selects([pattern], call) for call in waiting):
            advice = "A resume keeps all finished work; amend with redo to run a finished call again."
            raise Refused(
                "InvalidArgument", f"{pattern!r} matches no unfinished `once` command of run {stored.id}. {advice}"
            )
