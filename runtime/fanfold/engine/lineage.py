"""Finds the asks, in this run and in others of its chain, that an agent's conversation is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fanfold.contract.calls import Call, Ref
from fanfold.contract.entries import Entry, Fact
from fanfold.contract.errors import FanfoldError
from fanfold.contract.kinds.traits import Role
from fanfold.journal import Journal
from fanfold.replay.history import History
from fanfold.replay.past import PastRun


class Lineage:
    def __init__(
        self, journal: Journal, past: PastRun, history: History, elsewhere: Callable[[Ref], Iterable[Entry]]
    ) -> None:
        self._journal = journal
        self._past = past
        self._history = history
        self._elsewhere = elsewhere
        self._links: dict[Ref, tuple[Ref | None, Ref | None]] = {}

    def expect(self, call: Call[Any]) -> None:
        """Notes a live ask's place in its conversation, which later asks pass through even if it never begins."""
        if call.kind.role is Role.ASKS:
            self._links[Ref(self._past.id, call.n)] = call.after, call.continues

    def facts(self, ask: Ref) -> list[Fact]:
        """What one call added to its conversation."""
        stored = self._journal.conversation(ask.n) if ask.run == self._past.id else self._elsewhere(ask)
        return [entry.fact for entry in stored]

    def asks(self, last: int, since: Ref | None) -> Iterator[list[Fact]]:
        """What each ask after `since` added, with the interrupted ones that it took up, as far as the call `last`."""
        asks: list[list[Ref]] = [[]]
        ref: Ref | None = Ref(self._past.id, last)
        while ref and ref != since:
            after, continues = self._link(ref)
            asks[-1].append(ref)
            if continues is None:
                asks.append([])
            ref = continues or after
        for pieces in filter(None, reversed(asks)):
            yield [fact for piece in reversed(pieces) for fact in self.facts(piece)]

    def _link(self, ref: Ref) -> tuple[Ref | None, Ref | None]:
        if ref in self._links:
            return self._links[ref]
        if (past := self._past.calls[ref.n] if ref.run == self._past.id else self._history.find(ref)) is None:
            advice = "Amend this run to do that work again."
            raise FanfoldError(
                "JournalDamaged", f"An agent's conversation was in run {ref.run}, which cannot be read. {advice}"
            )
        return past.call.after, past.call.continues
