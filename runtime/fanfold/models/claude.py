"""Claude, through the anthropic SDK. This is the only module that imports it, and only when first needed."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from typing import Any

import anyio
import anyio.to_thread

from fanfold.contract.errors import Halt
from fanfold.contract.usage import Spend
from fanfold.contract.values import parse_json, shorten, well_formed
from fanfold.models.protocol import Block, Overflow, PassingFault, Request, Turn

MAX_OUTPUT_TOKENS = 32_000
NO_CREDENTIALS = (
    "No Claude credentials were found. Set ANTHROPIC_API_KEY (or use an Anthropic profile), "
    "or try the script without a model: add --dry-run."
)
_CACHE = {"cache_control": {"type": "ephemeral"}}
_PASSING_TYPES = ("api_error", "timeout_error", "overloaded_error", "rate_limit_error")
_SPEND_LIMITS = ("enforced_spend_limit_reached", "contract_spend_limit_reached")
_UNSENDABLE_CODES = ("image_dimensions_too_large", "request_json_values_limit_exceeded")
_UNSENDABLE_WORDS = re.compile(r"(prompt|input) is too long|context limit|\bimages?\b", re.IGNORECASE)  # No code yet.


class Claude:
    def __init__(self, client: Any = None) -> None:
        """`client` is any of the SDK's async clients. Without one, credentials come from where the SDK looks."""
        self._given = client
        self._client: Any = None
        self._connecting = anyio.Lock()

    async def prepare(self) -> None:
        if self._client is None:
            async with self._connecting:  # The import takes seconds, in which other runs must go on.
                self._client = self._client or await anyio.to_thread.run_sync(self._connect)

    def _connect(self) -> Any:
        import anthropic

        if self._given is not None:
            return self._given.with_options(max_retries=0)
        try:
            client = anthropic.AsyncAnthropic(max_retries=0)
        except anthropic.AnthropicError as error:
            raise Halt("provider", f"Claude's credentials cannot be used: {error}") from error
        headers = {name.lower() for name in client.default_headers}
        if not (client.api_key or client.auth_token or client.credentials or headers & {"authorization", "x-api-key"}):
            raise Halt("provider", NO_CREDENTIALS)
        client.messages  # noqa: B018 - a lazy import, which belongs in this thread
        return client

    async def aclose(self) -> None:
        if self._client is not None and self._given is None:
            await self._client.close()

    async def reply(self, request: Request, used: Callable[[Spend], None]) -> Turn:
        message = _Message()
        try:
            stream = await self._client.messages.create(**_parameters(request))
            try:
                async for event in stream:
                    message.add(event)
            finally:
                with anyio.CancelScope(shield=True):
                    await stream.close()
        except Exception as error:
            if "content filtering" in (getattr(error, "api_message", None) or ""):  # A resume would only meet it again.
                return Turn([], "refusal")
            raise _classify(error, request.model) from error
        finally:
            if message.tokens:
                used(message.spend())
        if message.stop_reason is None:
            raise PassingFault("The reply was cut off.")
        return Turn(message.content(), message.stop_reason)


def _parameters(request: Request) -> dict[str, Any]:
    messages = list(request.messages)
    # The API looks only 20 blocks back from a mark, so the previous request's end is marked too.
    for index in [index for index, message in enumerate(messages) if message["role"] == "user"][-2:]:
        *earlier, last = messages[index]["content"]
        messages[index] = {"role": "user", "content": [*earlier, {**last, **_CACHE}]}
    return {
        "model": request.model,
        "max_tokens": MAX_OUTPUT_TOKENS,
        "stream": True,
        "system": [{"type": "text", "text": request.system, **_CACHE}],
        "messages": messages,
        **({"tools": request.tools} if request.tools else {}),
    }


class _Message:
    """Gathers a stream into plain blocks. The SDK's helper parses a tool's whole input again at every fragment."""

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.tokens: dict[str, Any] = {}
        self._blocks: dict[int, Block] = {}
        self._fragments: dict[tuple[int, str], list[str]] = {}

    def add(self, event: Any) -> None:
        match event.type:
            case "message_start":
                self._count(event.message.usage)
            case "content_block_start":
                self._blocks[event.index] = event.content_block.to_dict(mode="json", exclude_none=True, warnings=False)
            case "content_block_delta":
                self._extend(event.index, event.delta)
            case "message_delta":
                self.stop_reason = event.delta.stop_reason
                self._count(event.usage)

    def _extend(self, index: int, delta: Any) -> None:
        field = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}.get(delta.type)
        block = self._blocks[index]
        if field:
            self._fragments.setdefault((index, field), []).append(getattr(delta, field))
        elif delta.type == "signature_delta":
            block["signature"] = delta.signature
        elif delta.type == "citations_delta":
            block.setdefault("citations", []).append(delta.citation.to_dict(mode="json", warnings=False))

    def _count(self, usage: Any) -> None:
        for name in ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"):
            if (count := getattr(usage, name, None)) is not None:
                self.tokens[name] = count
        if tools := getattr(usage, "server_tool_use", None):
            self.tokens["searches"] = tools.web_search_requests or 0

    def spend(self) -> Spend:
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "searches")
        return Spend(*(self.tokens.get(name, 0) for name in names))

    def content(self) -> list[Block]:
        for (index, field), fragments in self._fragments.items():
            block, text = self._blocks[index], "".join(fragments)
            if field != "partial_json":
                block[field] = well_formed(block.get(field, "") + text)
                continue
            try:
                # An escaped lone surrogate parses, but could never be sent back.
                given = json.loads(well_formed(json.dumps(parse_json(text), ensure_ascii=False)))
            except ValueError:
                given = None
            block["input"] = given if isinstance(given, dict) else {}  # The tool then says what it needed.
        return list(self._blocks.values())


def _classify(error: Exception, model: str) -> Exception:
    import anthropic
    import httpx2

    if isinstance(error, anthropic.APIStatusError):
        status, said = error.status_code, shorten(error.api_message or error.message, 500)
        if status == 413 or error.error_code in _UNSENDABLE_CODES or (status == 400 and _UNSENDABLE_WORDS.search(said)):
            return Overflow(said)
        final = error.error_code in _SPEND_LIMITS or error.response.headers.get("x-should-retry") == "false"
        # An error in mid-stream has status 200, so only its type tells.
        if not final and (status in (408, 409, 429) or status >= 500 or error.type in _PASSING_TYPES):
            crowded = status in (429, 529) or error.type in ("overloaded_error", "rate_limit_error")
            return PassingFault(f"{error.type or status}: {said}", crowded=crowded, wait=_retry_after(error.response))
        advice = {
            401: "Check ANTHROPIC_API_KEY.",
            403: "Check what the key is allowed to use.",
            404: f"Check the model's name, {model!r}.",
        }.get(status, "Check the account and the model.")
        return Halt("provider", f"Claude's API refused a request ({status}: {said}). {advice}")
    if isinstance(error, anthropic.APIConnectionError):
        return PassingFault(f"{error.request.url.host} cannot be reached: {error.__cause__ or error}", unreachable=True)
    if isinstance(error, httpx2.TransportError | OSError | anthropic.RetryableError | json.JSONDecodeError):
        return PassingFault(f"The reply was cut off: {error}")
    return Halt("provider", f"A request to Claude failed: {type(error).__name__}: {error}")


def _retry_after(response: Any) -> float | None:
    try:
        seconds = float(response.headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
