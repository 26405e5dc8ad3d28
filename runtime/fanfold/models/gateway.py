"""Every request to a model passes through here: one adaptive limit for each model, and the one retry loop."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio

from fanfold.contract.errors import Halt
from fanfold.contract.providers import CLAUDE, Choice
from fanfold.contract.settings import Settings
from fanfold.contract.usage import Spend
from fanfold.models import keepalive, prefixes
from fanfold.models.claude import Claude
from fanfold.models.keepalive import Cached
from fanfold.models.limiter import Limiter
from fanfold.models.openai_models import OpenAIModels
from fanfold.models.prefixes import Prefixes
from fanfold.models.prices import Prices
from fanfold.models.protocol import Listener, Model, PassingFault, Request, Turn
from fanfold.models.scripted import Scripted, ScriptedAgents
from fanfold.tracing import Span, Tracing

T = TypeVar("T")

_EXTERNAL_AT_ONCE = 4  # Each takes about 300 MB.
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


class Try:
    """One sending of a request."""

    def __init__(self, on_begun: Callable[[float], None]) -> None:
        self.sent_at = self.heard_at = anyio.current_time()
        self._on_begun: Callable[[float], None] | None = on_begun

    def heard(self) -> None:
        self.heard_at = anyio.current_time()
        if self._on_begun:
            self._on_begun(self.sent_at)
            self._on_begun = None


class Gateway:
    def __init__(self, settings: Settings, client: Any) -> None:
        """`client` is the anthropic SDK's, for Claude; or ScriptedAgents, which stand in for every provider."""
        self.prices = Prices(settings)
        self._settings = settings
        self._client = client
        self._models: dict[str, Model] = {}
        self._limiters: defaultdict[str, Limiter] = defaultdict(Limiter)
        self._seats: dict[str, anyio.Semaphore] = {}
        self._prefixes = Prefixes()

    def choose(self, name: str) -> Choice:
        choice = self._settings.choose(name)
        is_stood_in_for = choice.is_external and isinstance(self._client, ScriptedAgents)
        return choice._replace(provider=CLAUDE) if is_stood_in_for else choice

    def model(self, choice: Choice) -> Model:
        """Not for an external agent."""
        via, provider, stall_seconds = choice.via, choice.provider, self._settings.limits.stall_seconds
        if via not in self._models:
            if isinstance(self._client, ScriptedAgents):
                self._models[via] = Scripted(self._client)
            elif provider.api == "anthropic":
                self._models[via] = Claude(via, provider, None if via else self._client, stall_seconds)
            else:
                self._models[via] = OpenAIModels(via, provider, stall_seconds)
        return self._models[via]

    async def aclose(self) -> None:
        for model in self._models.values():
            await model.aclose()

    async def prepare(self, choice: Choice) -> None:
        """Does the slow, one-time work that requests to this model need. Raises Halt."""
        await (model := self.model(choice)).prepare()
        if choice.name not in self.prices:
            await self.prices.learn(choice, await model.context_of(choice.model))

    @asynccontextmanager
    async def seat(self, choice: Choice, meter: Meter) -> AsyncIterator[None]:
        """One of the places that a provider's `concurrency` gives."""
        most = choice.provider.concurrency or (_EXTERNAL_AT_ONCE if choice.is_external else None)
        async with AsyncExitStack() as held:
            if most:
                with meter.paused():
                    await held.enter_async_context(self._seats.setdefault(choice.via, anyio.Semaphore(most)))
            yield

    async def reply(self, choice: Choice, request: Request, meter: Meter) -> tuple[Turn, Cached | None]:
        """With its cache, if that is worth keeping. Raises Rejected or Halt."""
        async with self.seat(choice, meter):
            return await self.persist(choice, meter, partial(self._send, choice, request, meter), prefixes.of(request))

    async def persist(
        self, choice: Choice, meter: Meter, send: Callable[[Try], Awaitable[T]], shared: Sequence[int] = ()
    ) -> T:
        """Sends until no PassingFault comes, within the model's limit. `shared` is the request's prefixes."""
        limiter, patience = self._limiters[choice.name], self._settings.limits.provider_retry_seconds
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
                attempt = Try(begun)
                try:
                    result = await send(attempt)
                except PassingFault as fault:
                    now, healthy = anyio.current_time(), attempt.heard_at - attempt.sent_at
                    troubled_since = min(troubled_since + healthy, now)
                    failures, long_losses = failures + 1, long_losses + (healthy > _LONG_SECONDS)
                    backoff = min(30, 0.5 * 2 ** min(failures - 1, 6)) * random.uniform(0.75, 1.25)
                    wait = backoff if fault.wait is None else max(fault.wait, 0.05)
                    # A crowded model that answers others is only slow.
                    since = max(troubled_since, limiter.answered_at) if fault.crowded else troubled_since
                    hopeless = fault.unreachable and limiter.answered_at < 0 and failures >= _TRIES_IF_NEVER_REACHED
                    if hopeless or long_losses >= _LONG_LOSSES or now + wait - since > patience:
                        message = f"{choice.label} is not answering, after {failures} tries ({fault})."
                        raise Halt("provider", f"{message} Check the network and the provider's status.") from fault
                    if fault.crowded:
                        limiter.crowded(attempt.sent_at, wait)
                    meter.delayed(str(fault), wait)
                else:
                    limiter.answered()
                    return result
            with meter.paused():
                await anyio.sleep(wait)

    async def _send(self, choice: Choice, request: Request, meter: Meter, attempt: Try) -> tuple[Turn, Cached | None]:
        terms, worth = self.prices[choice.name], 0

        def used(spend: Spend) -> None:
            nonlocal worth
            meter.spent(choice.name, priced := terms.priced(spend))
            span.used(priced)
            worth = keepalive.renewals(terms, spend) if choice.provider.api == "anthropic" else 0

        with self._traced(choice, request, meter) as span:
            turn = await self.model(choice).reply(request, Listener(attempt.heard, used))
            span.replied(turn.content, turn.stop_reason)
        return turn, Cached(partial(self._renew, choice, request, meter), attempt.sent_at, worth) if worth else None

    def _traced(self, choice: Choice, request: Request, meter: Meter) -> AbstractContextManager[Span]:
        return meter.tracing.request(self.model(choice).provider, request.model, request.system, request.messages)

    async def _renew(self, choice: Choice, request: Request, meter: Meter) -> bool:
        try:
            meter.check()
        except Halt:
            return False
        with self._traced(choice, request, meter) as span:
            span.set({"fanfold.cache_renewal": True})
            if spend := await self.model(choice).refresh(request):
                meter.spent(choice.name, priced := self.prices[choice.name].priced(spend))
                span.used(priced)
        return bool(spend and spend.cache_read > spend.cache_write)
