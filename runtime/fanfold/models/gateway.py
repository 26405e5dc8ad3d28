"""Every request to a model passes through here: one adaptive limit for each model, and the one retry loop."""

from __future__ import annotations

import math
import random
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial

import anyio

from fanfold.contract.errors import Halt
from fanfold.contract.settings import Settings
from fanfold.contract.usage import NOTHING, Spend
from fanfold.models import keepalive, prefixes
from fanfold.models.keepalive import Cached
from fanfold.models.prefixes import Prefixes
from fanfold.models.prices import Prices
from fanfold.models.protocol import Listener, Model, PassingFault, Request, Turn
from fanfold.tracing import Span, Tracing

_TRIES_IF_NEVER_REACHED = 4
_LONG_SECONDS, _LONG_LOSSES = 30, 4
"""A reply that is lost after so long has been paid for, so only a few may be."""


@dataclass(frozen=True)
class Meter:
    """How a run follows its requests."""

    check: Callable[[], None]
    """Called just before each request. Raises Halt if it must not be made."""
    spent: Callable[[str, Spend], None]
    delayed: Callable[[str, float], None]
    """Told the cause and the seconds of each wait before a retry."""
    paused: Callable[[], AbstractContextManager[None]]
    """Entered for time that is the provider's fault, which no timeout should count."""
    tracing: Tracing


class Limiter:
    """How many requests a model takes at once: halved when it is crowded, and raised by one a round as it answers."""

    def __init__(self) -> None:
        self.limit = math.inf
        self.answered_at = -math.inf
        self._active = 0
        self._closed_until = -math.inf
        self._lowered_at = -math.inf
        self._queue: deque[anyio.Event] = deque()

    async def acquire(self) -> None:
        while True:
            if (left := self._closed_until - anyio.current_time()) > 0:
                await anyio.sleep(left)
            elif self._active + 1 > self.limit:
                self._queue.append(turn := anyio.Event())
                try:
                    await turn.wait()
                finally:
                    if not turn.is_set():
                        self._queue.remove(turn)
            else:
                self._active += 1
                return

    def release(self) -> None:
        self._active -= 1
        while self._queue:  # All look again, in order, so a waiter that was cancelled strands nobody.
            self._queue.popleft().set()

    def answered(self) -> None:
        self.answered_at = anyio.current_time()
        self.limit += 1 / self.limit

    def crowded(self, sent_at: float, wait: float) -> None:
        now = anyio.current_time()
        self._closed_until = max(self._closed_until, now + wait)
        if sent_at > self._lowered_at:  # Requests that were sent together count as one refusal.
            self._lowered_at = now
            self.limit = max(1, min(self.limit, self._active) / 2)


class _Try:
    """One sending of a request."""

    def __init__(self, on_begun: Callable[[float], None], on_spent: Callable[[Spend], None]) -> None:
        self.sent_at = self.heard_at = anyio.current_time()
        self.spend = NOTHING
        self._on_begun: Callable[[float], None] | None = on_begun
        self._on_spent = on_spent

    def heard(self) -> None:
        self.heard_at = anyio.current_time()
        if self._on_begun:
            self._on_begun(self.sent_at)
            self._on_begun = None

    def used(self, spend: Spend) -> None:
        self.spend = spend
        self._on_spent(spend)


class Gateway:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.prices = Prices(settings.prices)
        self._patience = settings.limits.provider_retry_seconds
        self._limiters: defaultdict[str, Limiter] = defaultdict(Limiter)
        self._prefixes = Prefixes()

    async def prepare(self, model: str) -> None:
        """Does the slow, one-time work that requests to this model need. Raises Halt."""
        await self.model.prepare()
        await self.prices.learn(model)

    async def reply(self, request: Request, meter: Meter) -> tuple[Turn, Cached | None]:
        """With its cache, if that is worth keeping. Raises Rejected or Halt."""
        limiter, shared, terms = self._limiters[request.model], prefixes.of(request), self.prices[request.model]
        troubled_since, failures, long_losses = math.inf, 0, 0

        def begun(sent_at: float) -> None:
            self._prefixes.used(shared, sent_at)
            siblings.close()

        while True:
            with ExitStack() as held:
                siblings = held.enter_context(ExitStack())
                with meter.paused():
                    if shared:
                        await self._prefixes.wait(shared)
                        siblings.enter_context(self._prefixes.sending(shared))
                    await limiter.acquire()
                held.callback(limiter.release)
                meter.check()
                attempt = _Try(begun, partial(meter.spent, request.model))
                try:
                    turn = await self._send(request, meter, attempt)
                except PassingFault as fault:
                    now, healthy = anyio.current_time(), attempt.heard_at - attempt.sent_at
                    troubled_since = min(troubled_since + healthy, now)
                    failures, long_losses = failures + 1, long_losses + (healthy > _LONG_SECONDS)
                    backoff = min(30, 0.5 * 2 ** min(failures - 1, 6)) * random.uniform(0.75, 1.25)
                    wait = backoff if fault.wait is None else max(fault.wait, 0.05)
                    # A crowded model that answers others is only slow.
                    since = max(troubled_since, limiter.answered_at) if fault.crowded else troubled_since
                    hopeless = fault.unreachable and limiter.answered_at < 0 and failures >= _TRIES_IF_NEVER_REACHED
                    if hopeless or long_losses >= _LONG_LOSSES or now + wait - since > self._patience:
                        message = f"{request.model} is not answering, after {failures} tries ({fault})."
                        raise Halt("provider", f"{message} Check the network and the provider's status.") from fault
                    if fault.crowded:
                        limiter.crowded(attempt.sent_at, wait)
                    meter.delayed(str(fault), wait)
                else:
                    limiter.answered()
                    worth = keepalive.renewals(terms, attempt.spend)
                    return turn, Cached(partial(self._renew, request, meter), attempt.sent_at, worth) if worth else None
            with meter.paused():
                await anyio.sleep(wait)

    async def _send(self, request: Request, meter: Meter, attempt: _Try) -> Turn:
        def used(spend: Spend) -> None:
            attempt.used(priced := self.prices[request.model].priced(spend))
            span.used(priced)

        with self._traced(request, meter) as span:
            turn = await self.model.reply(request, Listener(attempt.heard, used))
            span.replied(turn.content, turn.stop_reason)
        return turn

    def _traced(self, request: Request, meter: Meter) -> AbstractContextManager[Span]:
        return meter.tracing.request(self.model.provider, request.model, request.system, request.messages)

    async def _renew(self, request: Request, meter: Meter) -> bool:
        try:
            meter.check()
        except Halt:
            return False
        with self._traced(request, meter) as span:
            span.set({"fanfold.cache_renewal": True})
            if spend := await self.model.refresh(request):
                meter.spent(request.model, priced := self.prices[request.model].priced(spend))
                span.used(priced)
        return bool(spend and spend.cache_read > spend.cache_write)
