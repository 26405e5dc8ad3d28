"""What tokens cost, and how many fit in a model's context and in one reply."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio.to_thread
from msgspec import structs

from fanfold.contract.lineup import release
from fanfold.contract.providers import Choice
from fanfold.contract.settings import Price, Settings
from fanfold.contract.usage import Spend

# The default model, so that most runs need not load the list of genai-prices, which takes a second.
_AT_HAND = {"claude-sonnet-5-6": Price(input=2, output=10, cache_read=0.1, cache_write=2.5, context_tokens=1_000_000)}
_SEARCH_USD = 0.01
_CONTEXT_TOKENS, _OUTPUT_TOKENS = 200_000, 32_000
_REGIONAL = re.compile(r"(?<!global\.)\banthropic\.claude")
_REGIONAL_PREMIUM = 1.1


@dataclass(frozen=True)
class Terms:
    """Of one model."""

    cost: Callable[[Spend], float] | None = None
    guessed: bool = False
    """Whether `cost` is that of the dearest known model, for want of its own."""
    context_tokens: int = _CONTEXT_TOKENS
    output_tokens: int | None = _OUTPUT_TOKENS

    def priced(self, used: Spend) -> Spend:
        if self.cost is None:
            return structs.replace(used, unpriced=True)
        return structs.replace(used, cost=self.cost(used) + used.searches * _SEARCH_USD, guessed=self.guessed)


class Prices:
    """By the name of a `Choice`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[str, Terms] = {}

    async def learn(self, choice: Choice, context_tokens: int | None = None) -> None:
        """`context_tokens` is what its server says."""
        if choice.name not in self._known:
            own = self._settings.price_of(choice)
            self._known[choice.name] = await anyio.to_thread.run_sync(_terms, choice, own, context_tokens)

    def is_own(self, choice: Choice) -> bool:
        """Whether the user has given it a price."""
        return self._settings.price_of(choice) is not None

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def __getitem__(self, name: str) -> Terms:
        return self._known[name]


def is_priced(choice: Choice, settings: Settings) -> bool:
    """Whether `max_cost_usd` is sure to cover it."""
    return bool(settings.price_of(choice) or release(choice.model) or _elsewhere(Terms(), choice).cost)


def _terms(choice: Choice, own: Price | None, context_tokens: int | None) -> Terms:
    claude = release(model := choice.model)
    terms = Terms(output_tokens=claude.output_tokens) if claude else _elsewhere(Terms(), choice)
    if claude and model not in _AT_HAND:
        terms = _as_listed(terms, model, claude.name)
    terms = _at(terms, _AT_HAND.get(model))
    if choice.provider.api != "anthropic":  # Only that API wants a limit, and others refuse one that is too high.
        terms = replace(terms, context_tokens=context_tokens or terms.context_tokens, output_tokens=None)
    return _at(terms, own)


def _at(terms: Terms, price: Price | None) -> Terms:
    if price is None:
        return terms
    context, output = price.context_tokens or terms.context_tokens, price.output_tokens or terms.output_tokens
    return Terms(partial(_at_price, price), False, int(context), output and int(output))


def _elsewhere(terms: Terms, choice: Choice) -> Terms:
    """With the listed price of a model that is not Claude, at the provider's address or else at OpenAI."""
    if not (choice.via and choice.model):
        return terms
    import genai_prices

    address, nothing = choice.provider.base_url, genai_prices.Usage()
    with suppress(LookupError):
        if address:
            found = genai_prices.calc_price(nothing, choice.model, provider_api_url=address)
        else:
            found = genai_prices.calc_price(nothing, choice.model, provider_id="openai")
        context = found.model.context_window or terms.context_tokens
        return replace(terms, cost=partial(_at_list_price, found.model_price, 1), context_tokens=context)
    return terms


def _as_listed(terms: Terms, model: str, name: str) -> Terms:
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    cloud = "aws" if "anthropic." in model else "google" if "@" in model else "anthropic"
    premium = _REGIONAL_PREMIUM if _REGIONAL.search(model) else 1
    twin = name.replace("mythos", "fable")  # Each Mythos has the price and limits of the Fable of its version.
    for ref, provider, factor in ((model, cloud, 1), (name, "anthropic", premium), (twin, "anthropic", premium)):
        with suppress(LookupError):
            found = genai_prices.calc_price(genai_prices.Usage(), ref, provider_id=provider)
            context = found.model.context_window or terms.context_tokens
            return replace(terms, cost=partial(_at_list_price, found.model_price, factor), context_tokens=context)
    listed = next(provider.models for provider in get_snapshot().providers if provider.id == "anthropic")
    costs = (partial(_at_list_price, one.prices, premium) for one in listed if not isinstance(one.prices, list))
    return replace(terms, cost=max(costs, key=lambda cost: cost(Spend(input=1000, output=1000))), guessed=True)


def _at_price(price: Price, used: Spend) -> float:
    read = price.input / 10 if price.cache_read is None else price.cache_read
    write = price.input * 1.25 if price.cache_write is None else price.cache_write
    tokens = used.input * price.input + used.output * price.output
    return (tokens + used.cache_read * read + used.cache_write * write) / 1e6


def _at_list_price(price: Any, factor: float, used: Spend) -> float:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=used.input + used.cache_read + used.cache_write,
        cache_read_tokens=used.cache_read,
        cache_write_tokens=used.cache_write,
        output_tokens=used.output,
    )
    return factor * float(price.calc_price(counts)["total_price"])
