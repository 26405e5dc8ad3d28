"""Every request to a model passes through here: one adaptive limit for each model, and the one retry loop."""

from __future__ import annotations

import math
import random
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import anyio

from fanfold.contract.errors import Halt
from fanfold.contract.settings import Settings
from fanfold.contract.usage import Spend
from fanfold.models.prices import Prices
from fanfold.models.protocol import Model, PassingFault, Request, Turn

_TRIES_IF_NEVER_REACHED = 4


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


class Gateway:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.prices = Prices(settings.prices)
        self._patience = settings.limits.provider_retry_seconds
        self._limiters: defaultdict[str, Limiter] = defaultdict(Limiter)

    async def prepare(self, model: str) -> None:
        """Does the slow, one-time work that requests to this model need. Raises Halt."""
        await self.model.prepare()
        await self.prices.learn(model)

    async def reply(self, request: Request, meter: Meter) -> Turn:
        """Raises Overflow or Halt."""
        limiter, first_try, failures = self._limiters[request.model], anyio.current_time(), 0

        def used(spend: Spend) -> None:
            meter.spent(request.model, self.prices.priced(request.model, spend))

        while True:
            with meter.paused():
                await limiter.acquire()
            sent_at = anyio.current_time()
            try:
                meter.check()
                turn = await self.model.reply(request, used)
                limiter.answered()
                return turn
            except PassingFault as fault:
                failures += 1
                backoff = min(30, 0.5 * 2 ** min(failures - 1, 6)) * random.uniform(0.75, 1.25)
                wait = backoff if fault.wait is None else max(fault.wait, 0.05)
                # A crowded model that answers others is only slow.
                since = max(first_try, limiter.answered_at) if fault.crowded else first_try
                hopeless = fault.unreachable and limiter.answered_at < 0 and failures >= _TRIES_IF_NEVER_REACHED
                if hopeless or anyio.current_time() + wait - since > self._patience:
                    message = f"{request.model} is not answering, after {failures} tries ({fault})."
                    raise Halt("provider", f"{message} Check the network and the provider's status.") from fault
                if fault.crowded:
                    limiter.crowded(sent_at, wait)
                meter.delayed(str(fault), wait)
            finally:
                limiter.release()
            with meter.paused():
                await anyio.sleep(wait)
