"""The finished work that a chain has on offer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fanfold.contract.calls import Call, Ref
from fanfold.contract.usage import NOTHING, Spend
from fanfold.replay.record import Record, Recorded, Trace

NEVER_REUSED = ("artifact.markdown", "artifact.file")
CUT_SHORT = ("Timeout", "WorldReadCapExceeded")
"""The failures that end a command part of the way through."""
_UNTOUCHED = Trace()


@dataclass
class Source:
    """An earlier run, with the facts about it that the freshness rules ask for."""

    record: Record
    rank: int
    """Orders deliveries: the latest run's come first."""
    origins: set[Ref] = field(default_factory=set)
    first_ask: int = 0
    last_ask_write: dict[str, int] = field(default_factory=dict)
    """By place: the position at which an ask last wrote there."""
    last_attempt: dict[str, int] = field(default_factory=dict)
    """By verification: the latest attempt that ran a command."""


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
        self.sources: dict[str, Source] = {}
        self.agents: set[str] = set()
        self.made: set[tuple[str, int]] = set()
        self.failures: dict[tuple[str, int], str] = {}
        self._offers: dict[tuple[str, int, Ref | None], Offer] = {}
        self.once: dict[str, Offer] = {}
        """By name: the `once` command that exited 0, or else the latest that began."""
        for age, record in enumerate(records):
            if not record.header["dryRun"]:
                self._add(Source(record, -age))

    def match(self, call: Call) -> Offer | None:
        return self._offers.get((call.key, call.nth, call.after))

    def offer(self, source: Source, recorded: Recorded) -> Offer:
        origin = recorded.origin or Ref(source.record.id, recorded.call.n)
        return Offer(source, recorded, origin, *self.work(origin))

    def work(self, origin: Ref | None) -> tuple[Trace, Spend]:
        """What a call did and cost where it ran, with the interrupted asks that it took up."""
        if origin is None or origin.run not in self.records:
            return _UNTOUCHED, NOTHING
        ran = self.records[origin.run].calls[origin.n]
        if ran.call.continues is None:
            return ran.trace or _UNTOUCHED, ran.spend
        trace, spend = self.work(ran.call.continues)
        return trace.then(ran.trace or _UNTOUCHED), spend + ran.spend

    def _is_whole(self, origin: Ref | None) -> bool:
        """False if a journal that holds part of the work is lost, and with it what the work saw."""
        while origin and origin.run in self.records:
            origin = self.records[origin.run].calls[origin.n].call.continues
        return origin is None

    def _add(self, source: Source) -> None:
        self.sources[source.record.id] = source
        for recorded in source.record.calls.values():
            call, offer = recorded.call, self.offer(source, recorded)
            source.origins.add(offer.origin)
            self.made.add((call.key, call.nth))
            if call.continues:
                source.origins.add(call.continues)
            if call.kind == "ask":
                self._add_ask(source, offer)
            elif call.kind == "run":
                self._add_command(source, offer)
            if recorded.outcome and "error" in recorded.outcome:
                self.failures[call.key, call.nth] = recorded.outcome["error"]["code"]
            elif (
                (recorded.outcome or recorded.prompted)
                and call.kind not in NEVER_REUSED
                and self._is_whole(offer.origin)
            ):
                self._offers[call.key, call.nth, call.after] = offer

    def _add_ask(self, source: Source, offer: Offer) -> None:
        recorded, place = offer.recorded, offer.recorded.call.place
        self.agents.add(recorded.call.name)
        source.first_ask = source.first_ask or recorded.made
        if offer.trace.wrote:
            position = recorded.last_write or recorded.settled
            source.last_ask_write[place] = max(source.last_ask_write.get(place, 0), position)

    def _add_command(self, source: Source, offer: Offer) -> None:
        recorded, args = offer.recorded, offer.recorded.call.args
        if check := args.get("check"):
            source.last_attempt[check["name"]] = max(source.last_attempt.get(check["name"], 0), check["attempt"])
        if args.get("once") and (recorded.began or recorded.outcome):
            earlier = self.once.get(args["once"])
            if not (earlier and succeeded(earlier.recorded)) or succeeded(recorded):
                self.once[args["once"]] = offer


def succeeded(command: Recorded) -> bool:
    return bool((command.outcome or {}).get("value", {}).get("exitCode") == 0)


def in_doubt(command: Recorded) -> bool:
    """Whether a command began and was cut short, so that nobody knows what it did."""
    if command.outcome is None:
        return command.began
    return command.outcome.get("error", {}).get("code") in CUT_SHORT
