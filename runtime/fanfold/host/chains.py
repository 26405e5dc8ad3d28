"""What the other runs of a chain, and of its workspace, mean for a run that is about to start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fanfold.contract.calls import Ref
from fanfold.contract.entries import Entry
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.host.reader import read_record
from fanfold.journal import StoredRun
from fanfold.replay.decide import selects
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


def check_patterns(flag: str, patterns: Sequence[str], records: Sequence[Record]) -> None:
    """A mistyped pattern would quietly cost money, or quietly keep what was meant to be redone."""
    for pattern in patterns:
        if not any(selects([pattern], recorded.call) for record in records for recorded in record.calls.values()):
            advice = "Give a call's id, or a glob over the names of agents, command lines or paths."
            raise Refused("InvalidArgument", f"{flag} {pattern!r} matches no call in this chain. {advice}")
