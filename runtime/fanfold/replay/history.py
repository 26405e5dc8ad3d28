"""The finished work that a chain has on offer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fanfold.contract.calls import WORKSPACE, Call, Outcome, Ref
from fanfold.contract.changes import is_file
from fanfold.contract.entries import Entry
from fanfold.contract.usage import NOTHING, Spend
from fanfold.replay.record import Record, Recorded, Trace

NEVER_REUSED = ("artifact.markdown", "artifact.file")
CUT_SHORT = ("Timeout", "WorldReadCapExceeded")
"""The failures that end a command part of the way through."""
_STILL_CHECKED = ("TurnLimit", "ContextLimit", "Refusal")
_INSTANT = ("read", "exists")
_UNTOUCHED = Trace()


@dataclass
class Source:
    """An earlier run, with the facts about it that the freshness rules ask for."""

    record: Record
    rank: int
    """Orders deliveries: the latest run's come first."""
    origins: dict[Ref, Recorded] = field(default_factory=dict)
    """Its calls, by where each ran."""
    writers: list[Offer] = field(default_factory=list)
    first_ask: dict[str, int] = field(default_factory=dict)
    """By place: the position of its first ask there. Every ask counts for the workspace."""
    first_check: dict[str, int] = field(default_factory=dict)
    """By place: the position of the first command that a verification ran there."""
    last_ask_write: dict[str, int] = field(default_factory=dict)
    """By place: the position at which an ask last wrote there."""
    last_attempt: dict[str, int] = field(default_factory=dict)
    """By verification: the latest attempt that was begun."""


@dataclass(slots=True)
class Offer:
    """A call as its source holds it. One with no outcome is an interrupted ask, which can be taken up."""

    source: Source
    recorded: Recorded
    origin: Ref
    trace: Trace
    spend: Spend

    @property
    def value(self) -> Any:
        return (self.recorded.outcome or {}).get("value")


class History:
    def __init__(self, records: Sequence[Record]) -> None:
        """`records` are the chain's other runs, oldest first."""
        self.records = {record.id: record for record in records}
        for record in records:
            for question, answer in record.unused_answers():  # Each is on offer, and as open to doubt as any outcome.
                if record.calls[question.call or 0].call.kind == "askUser":
                    outcome = {"value": answer.data["value"], "at": int(answer.time * 1000)}
                    record.apply(Entry(record.cursor + 1, answer.time, "outcome", question.call, outcome))
        self._index()

    def _index(self) -> None:
        self.sources: dict[str, Source] = {}
        self.agents: set[str] = set()
        self.made: set[tuple[str, int]] = set()
        self.failures: dict[tuple[str, int], str] = {}
        self._offers: dict[tuple[str, int, Ref | None], Offer] = {}
        self.once: dict[str, Offer] = {}
        """By name: the `once` command that exited 0, or else the latest that began."""
        self.turns: dict[tuple[str, int], Offer] = {}
        """Calls that are made afresh but take no time, and so can keep their turn among the reused."""
        for age, record in enumerate(self.records.values()):
            if not record.header["dryRun"]:
                self._add(Source(record, -age))

    def add_writes(self, run: str, writes: Sequence[dict[str, Any]]) -> None:
        """Takes in the `wrote` events that a run died before storing."""
        record = self.records[run]
        for data in writes:
            record.apply(Entry(record.cursor + 1, record.latest, "wrote", None, data))
        if writes:
            self._index()

    def written_since(self, run: str, place: str) -> set[str]:
        """The paths of a worktree that the chain's other runs have written since `run` began."""
        began = min((recorded.time for recorded in self.records[run].calls.values()), default=0)
        later = (record for record in self.records.values() if record.id != run and record.latest >= began)
        return {path for record in later for path in record.files[place].own}

    def match(self, call: Call) -> Offer | None:
        return self._offers.get((call.key, call.nth, call.after))

    def offer(self, source: Source, recorded: Recorded) -> Offer:
        origin = recorded.origin or Ref(source.record.id, recorded.call.n)
        return Offer(source, recorded, origin, *self.work(origin))

    def work(self, origin: Ref | None) -> tuple[Trace, Spend]:
        """What a call did and cost where it ran, with the interrupted asks that it took up."""
        if (ran := self.find(origin)) is None:
            return _UNTOUCHED, NOTHING
        if ran.call.continues is None:
            return ran.trace or _UNTOUCHED, ran.spend
        trace, spend = self.work(ran.call.continues)
        return trace.then(ran.trace or _UNTOUCHED), spend + ran.spend

    def find(self, ref: Ref | None) -> Recorded | None:
        """None if its journal is damaged, or was cut short or restored from a backup."""
        return self.records[ref.run].calls.get(ref.n) if ref and ref.run in self.records else None

    def _is_whole(self, origin: Ref | None) -> bool:
        """False if a journal that holds part of the work is lost, and with it what the work saw."""
        while ran := self.find(origin):
            origin = ran.call.continues
        return origin is None

    def _has_ended(self, origin: Ref) -> bool:
        return bool((ran := self.find(origin)) and ran.outcome)

    def _add(self, source: Source) -> None:
        self.sources[source.record.id] = source
        for recorded in source.record.calls.values():
            call, offer = recorded.call, self.offer(source, recorded)
            source.origins[offer.origin] = recorded
            if offer.trace.wrote:
                source.writers.append(offer)
            self.made.add((call.key, call.nth))
            if call.continues:
                source.origins[call.continues] = recorded
            if call.kind == "ask":
                self._add_ask(source, offer)
            elif call.kind == "run":
                self._add_command(source, offer)
            elif call.kind == "worktree.merge":  # It brings in what asks wrote.
                self._add_write(source, offer)
            if (check := call.args.get("check")) and (call.kind == "run" or recorded.prompted or recorded.outcome):
                source.last_attempt[check["name"]] = max(source.last_attempt.get(check["name"], 0), check["attempt"])
            if recorded.outcome and _is_instant_and_never_reused(call, recorded.outcome):
                self.turns[call.key, call.nth] = offer
            elif recorded.outcome:
                self.turns.pop((call.key, call.nth), None)
            if recorded.outcome and "error" in recorded.outcome and not _is_checked_work(offer, recorded.outcome):
                self.failures[call.key, call.nth] = recorded.outcome["error"]["code"]
            elif (
                (recorded.outcome or recorded.prompted)
                and call.kind not in NEVER_REUSED
                and self._is_whole(offer.origin)
                and (recorded.origin is None or self._has_ended(recorded.origin))
            ):
                self._offers[call.key, call.nth, call.after] = offer

    def _add_ask(self, source: Source, offer: Offer) -> None:
        recorded, place = offer.recorded, offer.recorded.call.place
        self.agents.add(recorded.call.name)
        for counted in (WORKSPACE, place):
            source.first_ask.setdefault(counted, recorded.made)
        self._add_write(source, offer)

    def _add_write(self, source: Source, offer: Offer) -> None:
        recorded, place = offer.recorded, offer.recorded.call.place
        if any(map(is_file, offer.trace.wrote)):
            position = recorded.last_write or recorded.made
            source.last_ask_write[place] = max(source.last_ask_write.get(place, 0), position)

    def _add_command(self, source: Source, offer: Offer) -> None:
        recorded, args = offer.recorded, offer.recorded.call.args
        if "check" in args:
            source.first_check.setdefault(recorded.call.place, recorded.made)
        if args.get("once") and (recorded.began or recorded.outcome):
            earlier = self.once.get(args["once"])
            if not (earlier and succeeded(earlier.recorded)) or succeeded(recorded):
                self.once[args["once"]] = offer


def _is_instant_and_never_reused(call: Call, outcome: Outcome) -> bool:
    return call.kind in NEVER_REUSED or ("error" in outcome and (call.kind in _INSTANT or "invalid" in call.args))


def _is_checked_work(offer: Offer, failure: Outcome) -> bool:
    """A loop checks what its worker wrote before failing in these ways, so that attempt is finished work."""
    is_worker = offer.recorded.call.kind == "ask" and "check" in offer.recorded.call.args
    return is_worker and failure["error"]["code"] in _STILL_CHECKED and any(map(is_file, offer.trace.wrote))


def succeeded(command: Recorded) -> bool:
    return bool((command.outcome or {}).get("value", {}).get("exitCode") == 0)


def in_doubt(command: Recorded) -> bool:
    """Whether a command began and was cut short, so that nobody knows what it did."""
    if command.outcome is None:
        return command.began
    return command.outcome.get("error", {}).get("code") in CUT_SHORT
