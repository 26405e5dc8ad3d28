"""Counts what an agent spends. It tells its tokens only as a prompt ends, so until then they are estimated."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from fanfold.agents.external.agent_faults import failure_in
from fanfold.agents.external.connecting import Connection
from fanfold.agents.external.fields import at, number_at, text_at
from fanfold.contract.entries import Json
from fanfold.contract.usage import NOTHING, Spend
from fanfold.models.gateway import Meter
from fanfold.models.prices import Prices

_COUNTS = "inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens"


class Tally:
    """Of one process of the agent. `dollars` is what its session had cost before."""

    def __init__(self, connection: Connection, prices: Prices, meter: Meter, dollars: float) -> None:
        self.dollars = dollars
        self.is_blind = False
        """Whether the agent has ended a turn with no word of its usage."""
        self._choice = connection.adapter.choice
        self._model = connection.model
        self._prices = prices
        self._meter = meter
        self._estimated = NOTHING
        self._context = 0
        self._is_next_request = self._is_first_prompt = True
        self._total: float | None = None

    def next_request(self) -> None:
        self._is_next_request = True

    async def hear(self, update: Json) -> None:
        """Each request reads the context from the cache, and pays in full for what that has grown by."""
        self._model = text_at(update, "_meta", "_claude/model") or self._model
        if at(update, "cost", "currency") == "USD":
            self._total = number_at(update, "cost", "amount")
        context = int(number_at(update, "used"))
        known = min(context, self._context or context)
        guess = Spend(input=context - known, cache_read=known * self._is_next_request)
        self._context, self._is_next_request = context or self._context, self._is_next_request and not context
        cost = (await self._priced(guess)).cost
        if (told := self._told(is_final=False)) is not None:
            cost = max(0, told - self._estimated.cost)
        if (guess := structs.replace(guess, cost=cost, provisional=True)).tokens or cost:
            self._estimated += guess
            self._meter.spent(self._choice.name, guess)

    async def settle(self, result: Any, length: int) -> Spend:
        """Takes the estimates back, and gives what the prompt used. `length` is its conversation's, in tokens."""
        so_far, told = self._estimated, self._told(is_final=True)
        fresh, output, read, written = (int(number_at(result, "usage", key)) for key in _COUNTS)
        if not (used := Spend(fresh, output, read, written)).tokens:
            used = structs.replace(so_far, cost=0)
        if not used.tokens and at(result, "stopReason") == "end_turn" and not failure_in(result):
            used, self.is_blind = Spend(input=length), told is None
        if told is not None:
            used = structs.replace(used, cost=told)
        elif used.tokens:
            used = await self._priced(used)
        back = Spend(-so_far.input, -so_far.output, -so_far.cache_read, -so_far.cache_write, cost=-so_far.cost)
        self._meter.spent(self._choice.name, used + back)
        if self._total is not None:
            self.dollars, self._is_first_prompt = self._total, False
        self._estimated, self._total, self._is_next_request = NOTHING, None, True
        return used

    def _told(self, *, is_final: bool) -> float | None:
        """The prompt's cost as the agent gives it, unless the user has given a price."""
        if self._total is None or self._prices.is_own(self._choice):
            return None
        # ACP's total is the session's, but some agents start again from nothing with each process.
        is_below = self._total < self.dollars or (is_final and self._total == self.dollars)
        has_restarted = self._is_first_prompt and is_below
        return self._total if has_restarted else max(0, self._total - self.dollars)

    async def _priced(self, used: Spend) -> Spend:
        choice = self._choice if self._prices.is_own(self._choice) else self._choice._replace(model=self._model)
        await self._prices.learn(choice)
        return self._prices[choice.name].priced(used)
