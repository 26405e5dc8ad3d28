"""Counts what an agent spends. It tells its tokens only as a prompt ends, so until then they are estimated."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from fanfold.agents.external.connecting import Connection
from fanfold.agents.external.fields import at, number_at, text_at
from fanfold.contract.entries import Json
from fanfold.contract.usage import NOTHING, Spend
from fanfold.models.gateway import Meter
from fanfold.models.prices import Prices

_COUNTS = "inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens"


class Tally:
    """Of one process of the agent. `is_new` says whether its session is."""

    def __init__(self, connection: Connection, prices: Prices, meter: Meter, *, is_new: bool) -> None:
        self._choice = connection.adapter.choice
        self._model = connection.model
        self._prices = prices
        self._meter = meter
        self._estimated = NOTHING
        self._context = 0
        self._is_next_request = True
        self._counted: float | None = 0 if is_new or connection.adapter.reports_dollars else None
        """The agent's total in dollars as the prompt began, if that is known."""
        self._total: float | None = None

    def next_request(self) -> None:
        self._is_next_request = True

    async def hear(self, update: Json) -> None:
        """Each request reads the context from the cache, and pays in full for what that has grown by."""
        self._model = text_at(update, "_meta", "_claude/model") or self._model
        if at(update, "cost", "currency") == "USD":
            dollars = number_at(update, "cost", "amount")
            self._total, self._counted = (None, dollars) if self._counted is None else (dollars, self._counted)
        context = int(number_at(update, "used"))
        known = min(context, self._context or context)
        guess = Spend(input=context - known, cache_read=known * self._is_next_request)
        self._context, self._is_next_request = context or self._context, self._is_next_request and not context
        cost = (await self._priced(guess)).cost
        if (told := self._told()) is not None:
            cost = max(0, told - self._estimated.cost)
        if (guess := structs.replace(guess, cost=cost, provisional=True)).tokens or cost:
            self._estimated += guess
            self._meter.spent(self._choice.name, guess)

    async def settle(self, result: Any) -> Spend:
        """Takes the estimates back, and gives what the prompt used."""
        so_far = self._estimated
        is_free = self._prices.is_own(self._choice) and not (await self._priced(Spend(input=1, output=1))).cost
        fresh, output, read, written = (int(number_at(result, "usage", key)) for key in _COUNTS)
        used = Spend(fresh, output, read, written)
        used = await self._priced(used if used.tokens else structs.replace(so_far, cost=0))
        if (told := self._told()) is not None:
            used = structs.replace(used, cost=told, unpriced=False, guessed=False)
        elif not used.tokens:  # It does not say.
            used = Spend(unpriced=at(result, "stopReason") == "end_turn" and not is_free)
        back = Spend(-so_far.input, -so_far.output, -so_far.cache_read, -so_far.cache_write, cost=-so_far.cost)
        self._meter.spent(self._choice.name, used + back)
        self._estimated, self._counted, self._total = NOTHING, self._total or self._counted, None
        self.next_request()
        return used

    def _told(self) -> float | None:
        """The prompt's cost as the agent gives it, unless the user has given a price."""
        if self._total is None or self._counted is None or self._prices.is_own(self._choice):
            return None
        return max(0, self._total - self._counted)

    async def _priced(self, used: Spend) -> Spend:
        choice = self._choice if self._prices.is_own(self._choice) else self._choice._replace(model=self._model)
        await self._prices.learn(choice)
        return self._prices[choice.name].priced(used)
