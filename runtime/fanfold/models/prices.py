"""What tokens cost, and how many fit in a model's context."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import anyio.to_thread
from msgspec.structs import replace

from fanfold.contract.settings import Price
from fanfold.contract.usage import Spend

# Models that genai-prices does not list. The cache rates and context are taken to be those of claude-sonnet-5-5.
_UNLISTED = {"claude-sonnet-5-6": Price(input=2, output=10, cache_read=0.1, cache_write=2.5, context_tokens=1_000_000)}
_SEARCH_USD = 0.01
_SMALLEST_CONTEXT = 200_000


class Prices:
    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._fixed = {**_UNLISTED, **overrides}
        self._listed: dict[str, Any] = {}

    async def learn(self, model: str) -> None:
        """Looks a model up, in a thread: loading the list takes a second."""
        if model not in self._fixed and model not in self._listed:
            self._listed[model] = await anyio.to_thread.run_sync(_look_up, model)

    def context_tokens(self, model: str) -> int:
        if price := self._fixed.get(model):
            return price.context_tokens or _SMALLEST_CONTEXT
        listed = self._listed[model]
        return int((listed and listed.model.context_window) or _SMALLEST_CONTEXT)

    def priced(self, model: str, used: Spend) -> Spend:
        if price := self._fixed.get(model):
            read = price.input / 10 if price.cache_read is None else price.cache_read
            write = price.input * 1.25 if price.cache_write is None else price.cache_write
            tokens = used.input * price.input + used.output * price.output
            cost = (tokens + used.cache_read * read + used.cache_write * write) / 1e6
        elif listed := self._listed[model]:
            import genai_prices

            counts = genai_prices.Usage(
                input_tokens=used.input + used.cache_read + used.cache_write,
                cache_read_tokens=used.cache_read,
                cache_write_tokens=used.cache_write,
                output_tokens=used.output,
            )
            cost = float(listed.model_price.calc_price(counts)["total_price"])
        else:
            return replace(used, unpriced=True)
        return replace(used, cost=cost + used.searches * _SEARCH_USD)


def _look_up(model: str) -> Any:
    import genai_prices

    provider = "aws" if "anthropic." in model else "google" if "@" in model else "anthropic"
    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider)
    except LookupError:
        return None
