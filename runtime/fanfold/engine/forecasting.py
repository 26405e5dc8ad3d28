"""Says what the rest of a large fan-out is likely to cost, from the asks of it that have ended."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from fanfold.contract.calls import Call
from fanfold.contract.entries import Forecast, Notice
from fanfold.contract.kinds.traits import Role
from fanfold.contract.usage import FORECAST, NOTHING, Spend, money
from fanfold.contract.values import plural
from fanfold.engine.budget import Budget
from fanfold.journal import Journal

TURNED_AWAY = ("Refusal", "RequestRejected")
"""Asks that fail so say nothing of what the others will cost."""
_LARGE = 20
_FIRST = 3
_UPDATES = 50


class Forecaster:
    """A fan-out lasts until no live ask is open. Asks that one line of the script makes are taken to be alike."""

    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._budget = budget
        self._open: dict[int, int | None] = {}
        """By call: its line."""
        self._begin()

    def _begin(self) -> None:
        self._total, self._due = 0, _FIRST
        self._ended: Counter[int | None] = Counter()
        self._spent: defaultdict[int | None, Spend] = defaultdict(Spend)
        self._told: set[bool] = set()

    def queued(self, call: Call[Any]) -> None:
        if call.kind.role is Role.ASKS:
            self._open[call.n] = call.position.line
            self._total += 1

    def ended(self, call: Call[Any], *, typical: bool) -> None:
        if call.n not in self._open:
            return
        line = self._open.pop(call.n)
        if typical and (spend := self._budget.spent_by(call.n)).tokens:
            self._ended[line] += 1
            self._spent[line] += spend
        if not self._open:
            if self._told:
                self._journal.append(Forecast())
            self._begin()
        elif self._ended.total() >= self._due or (self._told and len(self._open) < _LARGE):
            self.update()

    def update(self) -> None:
        if not self._ended or not (self._told or len(self._open) + _FIRST >= _LARGE):
            return
        self._due = self._ended.total() + max(1, self._total // _UPDATES)
        self._journal.append(forecast := self._forecast())
        if not self._told or (not forecast.covered and False not in self._told):
            self._told.add(forecast.covered)
            self._journal.append(Notice(FORECAST + forecast.message))

    def _forecast(self) -> Forecast:
        whole, sample = sum(self._spent.values(), NOTHING), self._ended.total()
        cost = tokens = 0.0
        for n, line in self._open.items():
            like, count = (self._spent[line], self._ended[line]) if line in self._ended else (whole, sample)
            so_far = self._budget.spent_by(n)
            cost += max(0, like.cost / count - so_far.cost)
            tokens += max(0, like.tokens / count - so_far.tokens)
        shortfalls = self._budget.shortfalls(self._open.keys(), cost, round(tokens))
        price = f"{round(tokens):,} tokens, at an unknown price" if whole.unpriced else money(cost)
        verdict = (
            f"The budget will not cover that: {'; '.join(shortfalls)}." if shortfalls else "The budget covers that."
        )
        message = (
            f"{len(self._open):,} of {plural(self._total, 'ask')} to go. By the {sample:,} that have ended, they will "
            f"take about {price}. {verdict}"
        )
        return Forecast(len(self._open), None if whole.unpriced else round(cost, 8), not shortfalls, message)
