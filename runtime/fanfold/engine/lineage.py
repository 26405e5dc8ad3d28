"""Finds the asks, in this run and in others of its chain, that an agent's conversation is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from fanfold.contract.calls import Call, Ref
from fanfold.contract.entries import Arrived, Entry, Fact, Rechecked
from fanfold.contract.errors import FanfoldError
from fanfold.contract.kinds.traits import Role
from fanfold.journal import Journal
from fanfold.replay.history import History
from fanfold.replay.past import PastRun


class _Link(NamedTuple):
    after: Ref | None
    continues: Ref | None
    takeover: Rechecked | None


class Lineage:
    def __init__(
        self, journal: Journal, past: PastRun, history: History, elsewhere: Callable[[Ref], Iterable[Entry]]
    ) -> None:
        self._journal = journal
        self._past = past
        self._history = history
        self._elsewhere = elsewhere
        self._links: dict[Ref, _Link] = {}

    def expect(self, call: Call[Any], takeover: Rechecked | None = None) -> None:
        """Notes a live ask's place in its conversation, which later asks pass through even if it never begins."""
        if call.kind.role is Role.ASKS:
            earlier = self._past.calls.get(call.n)
            takeover = takeover or (earlier.takeover if earlier else None)
            self._links[Ref(self._past.id, call.n)] = _Link(call.after, call.continues, takeover)

    def whole(self, ask: Ref) -> list[tuple[Ref, Fact]]:
        """What an ask added to its conversation, after what stands of those that it took up. Each is with its call.

        A `Rechecked` opens the part of each call that took another up.
        """
        pieces = [(ask, self._link(ask))]
        while continues := pieces[-1][1].continues:
            pieces.append((continues, self._link(continues)))
        facts: list[tuple[Ref, Fact]] = []
        for ref, (_, continues, takeover) in reversed(pieces):
            if continues:
                facts = [*facts[: takeover.keeps if takeover else None], (ref, takeover or Rechecked())]
            stored = self._journal.conversation(ref.n) if ref.run == self._past.id else self._elsewhere(ref)
            facts += ((ref, entry.fact) for entry in stored)
        return facts

    def asks(self, last: int, since: Ref | None) -> Iterator[list[Fact]]:
        """What each ask after `since` added, as far as the call `last`."""
        asks: list[Ref] = []
        ref: Ref | None = Ref(self._past.id, last)
        while ref and ref != since:
            asks.append(ref)
            while (link := self._link(ref)).continues:
                ref = link.continues
            ref = link.after
        was_begun = (earlier := self._past.calls.get(last)) and earlier.began and earlier.takeover
        for ask in reversed(asks):
            # A tool call that was to be made anew may have been cut short since.
            facts = [fact for _, fact in self.whole(ask)] + [Rechecked()] * bool(was_begun and ask is asks[0])
            yield [*facts, Arrived(homes)] if (homes := self._past.header.homes) else facts

    def _link(self, ref: Ref) -> _Link:
        if ref in self._links:
            return self._links[ref]
        if (past := self._past.calls[ref.n] if ref.run == self._past.id else self._history.find(ref)) is None:
            advice = "Amend this run to do that work again."
            raise FanfoldError(
                "JournalDamaged", f"An agent's conversation was in run {ref.run}, which cannot be read. {advice}"
            )
        return _Link(past.call.after, past.call.continues, past.takeover)
