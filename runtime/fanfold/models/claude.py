"""Claude, through the anthropic SDK, which is imported only when first needed."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import anyio.to_thread

from fanfold.contract.errors import Halt
from fanfold.contract.lineup import release
from fanfold.contract.providers import Choice, Provider
from fanfold.contract.usage import Spend
from fanfold.contract.values import shorten, well_formed
from fanfold.models import streams
from fanfold.models.claude_faults import classify
from fanfold.models.claude_stream import Message
from fanfold.models.keys import bad_address, key_of, own_headers
from fanfold.models.protocol import Listener, PassingFault, Request, Turn

NO_CREDENTIALS = (
    "No Claude credentials were found. Set ANTHROPIC_API_KEY (or use an Anthropic profile), "
    "or try the script without a model: add --dry-run."
)
_CACHE = {"cache_control": {"type": "ephemeral"}}


class Claude:
    provider = "anthropic"

    def __init__(self, via: str, provider: Provider, client: Any, stall_seconds: float) -> None:
        """`client` is any of the SDK's async clients. Without one, Claude's credentials come from where that looks."""
        self._via, self._settings = via, provider
        self._given = client
        self._stall_seconds = stall_seconds
        self._client: Any = None
        self._connecting = anyio.Lock()

    async def prepare(self) -> None:
        if self._client is None:
            async with self._connecting:  # The import takes seconds, in which other runs must go on.
                self._client = self._client or await anyio.to_thread.run_sync(self._connect)

    def _connect(self) -> Any:
        import anthropic
        import httpx2

        # The SDK's own span for a request would count its tokens a second time, unless it goes somewhere else.
        if self._given is not None:
            tracing = getattr(self._given, "open_telemetry", {})
            return self._given.with_options(max_retries=0, open_telemetry="tracer_provider" in tracing and tracing)
        if self._via:  # Given a key, the SDK looks for no other.
            key, address = key_of(self._via, self._settings) or "none", self._settings.base_url
            headers = own_headers("ANTHROPIC_CUSTOM_HEADERS", anthropic.omit, "X-Api-Key", key)
            address = address and address.rstrip("/").removesuffix("/v1")  # The SDK adds that.
            try:
                return anthropic.AsyncAnthropic(
                    api_key=key, base_url=address, default_headers=headers, max_retries=0, open_telemetry=False
                )
            except httpx2.InvalidURL as error:
                raise bad_address(self._via, error) from None
        try:
            client = anthropic.AsyncAnthropic(max_retries=0, open_telemetry=False)
        except anthropic.AnthropicError as error:
            raise Halt("provider", f"Claude's credentials cannot be used: {error}") from error
        sent = {name.lower() for name in client.default_headers}
        if not (client.api_key or client.auth_token or client.credentials or sent & {"authorization", "x-api-key"}):
            raise Halt("provider", NO_CREDENTIALS)
        client.messages  # noqa: B018 - a lazy import, which belongs in this thread
        return client

    async def context_of(self, model: str) -> None:
        """The list of prices has it."""

    async def aclose(self) -> None:
        if self._client is not None and self._given is None:
            await self._client.close()

    async def reply(self, request: Request, listener: Listener) -> Turn:
        create = partial(self._create, request, max_tokens=request.output_tokens, stream=True)
        try:
            return await streams.follow(create, Message(), listener, self._stall_seconds)
        except PassingFault:
            raise
        except Exception as error:
            if "content filtering" in (said := str(getattr(error, "api_message", ""))):
                return Turn([], "refusal", well_formed(shorten(said, 500)))
            raise classify(error, Choice(self._via, self._settings, request.model)) from error

    async def refresh(self, request: Request) -> Spend | None:
        message = Message()
        with suppress(Exception):  # The next turn will meet the fault too, and knows what to do about it.
            message.count((await self._create(request, max_tokens=0)).usage)
        return message.spend()

    async def _create(self, request: Request, **more: Any) -> Any:
        create = partial(self._client.messages.create, **_parameters(request), **more)
        try:
            return await create()
        except Exception as error:
            if getattr(error, "status_code", None) != 401 or not getattr(self._client, "credentials", None):
                raise
        return await create()  # The SDK has dropped the token that was refused, and now fetches another.


def _parameters(request: Request) -> dict[str, Any]:
    """The API takes four cache marks: two for the system prompt, and two for the messages."""
    messages = list(request.messages)
    # The API looks only 20 blocks back from a mark, so the previous request's end is marked too.
    marks = [(index, -1) for index, message in enumerate(messages) if message["role"] == "user"][-2:]
    for index, place in [(0, 0), *marks] if request.shares_opening and len(marks) == 1 else marks:
        blocks = list(messages[index]["content"])
        blocks[place] = {**blocks[place], **_CACHE}
        messages[index] = {"role": "user", "content": blocks}
    claude = release(request.model)
    effort = claude.nearest(request.effort) if claude and request.effort else request.effort
    return {
        "model": request.model,
        "system": [{"type": "text", "text": part, **_CACHE} for part in request.system],
        "messages": messages,
        **({"tools": request.tools} if request.tools else {}),
        **({"output_config": {"effort": effort}} if effort else {}),
    }
