"""Models behind an OpenAI-compatible API, through the openai SDK, which is an extra."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import anyio
import anyio.to_thread

from fanfold.contract.errors import Halt
from fanfold.contract.providers import Choice, Provider
from fanfold.models import chat_completions, responses, streams
from fanfold.models.keys import bad_address, key_of, own_headers
from fanfold.models.openai_faults import classify
from fanfold.models.openai_forms import UNFINISHED
from fanfold.models.protocol import Listener, Overflow, PassingFault, Rejected, Request, Turn

_LISTING_SECONDS = 5
_CONTEXT_KEYS = ("n_ctx", "max_model_len", "context_length", "context_window", "max_context_length")
_DISPENSABLE = {
    "stream_options": "stream_options|include_usage",
    "max_completion_tokens": "max_completion_tokens",
    "reasoning_effort": "effort|thinking",
    "reasoning": r"effort|'reasoning'",
    "include": r"'include'|encrypted content is not supported",
    "response_format": "response_format|schema|grammar",
    "text": r"text\.format|schema|grammar",
}
"""Parameters that a request can do without, each with the words in which a server refuses it."""


class OpenAIModels:
    def __init__(self, via: str, provider: Provider, stall_seconds: float) -> None:
        self.provider = via
        self._settings = provider
        self._is_chat = provider.api == "openai-chat"
        self._stall_seconds = stall_seconds
        self._client: Any = None
        self._connecting = anyio.Lock()
        self._refused: defaultdict[str, set[str]] = defaultdict(set)
        """By model: the parameters that it does not take, and efforts above its highest."""

    async def prepare(self) -> None:
        if self._client is None:
            async with self._connecting:
                self._client = self._client or await anyio.to_thread.run_sync(self._connect)

    def _connect(self) -> Any:
        if find_spec("openai") is None:
            advice = "In fanfold's checkout, run: pip install '.[openai]'"
            raise Halt("provider", f"The provider {self.provider} needs the extra fanfold[openai]. {advice}")
        import httpx2
        import openai

        # Left to itself, the SDK would send OpenAI's key and account to any address.
        key, is_openai = key_of(self.provider, self._settings) or "none", self.provider == "openai"
        headers = own_headers("OPENAI_CUSTOM_HEADERS", openai.omit, "Authorization", f"Bearer {key}")
        try:
            client = openai.AsyncOpenAI(
                api_key=key,
                base_url=self._settings.base_url,
                default_headers=None if is_openai else headers,
                max_retries=0,
                timeout=openai.Timeout(None, connect=10),
            )
        except httpx2.InvalidURL as error:
            raise bad_address(self.provider, error) from None
        if not is_openai:
            client.organization = client.project = None
        (client.chat.completions if self._is_chat else client.responses)  # noqa: B018 - a lazy import
        return client

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.close()

    async def refresh(self, request: Request) -> None:
        """These APIs have no request that only renews a cache."""

    async def listed(self) -> dict[str, int | None]:
        """The server's models, each with its context if it tells that. Empty if it has no list."""
        with anyio.move_on_after(_LISTING_SECONDS), suppress(Exception):  # A request will meet the fault, and tell it.
            entries = (entry.to_dict(warnings=False) for entry in (await self._client.models.list()).data)
            return {entry["id"]: _context(entry | (entry.get("meta") or {})) for entry in entries}
        return {}

    async def context_of(self, model: str) -> int | None:
        if self._settings.base_url is None:
            return None
        listed = await self.listed()
        return next(iter(listed.values())) if len(listed) == 1 else listed.get(model)  # llama-server takes any name.

    async def reply(self, request: Request, listener: Listener) -> Turn:
        refused = self._refused[request.model]
        while True:
            sent = replace(request, effort="high") if request.effort in refused else request
            try:
                return await self._send(sent, given := self._parameters(sent, refused), listener)
            except Overflow:
                raise
            except Rejected as rejection:
                named = (key for key in given if key in _DISPENSABLE)
                if not (key := next((k for k in named if re.search(_DISPENSABLE[k], str(rejection), re.I)), None)):
                    raise
                if key in ("response_format", "text"):  # It may be only this schema that it cannot take.
                    request = replace(request, answer_schema=None)
                elif key.startswith("reasoning") and sent.effort in ("xhigh", "max"):
                    refused.add(str(sent.effort))
                else:
                    refused.add(key)

    def _parameters(self, request: Request, refused: set[str]) -> dict[str, Any]:
        if request.answer_schema:  # Many servers hold a reply to a format only if it has no tools to call instead.
            request = replace(request, tools=[])
        given = (chat_completions if self._is_chat else responses).parameters(request)
        return {key: value for key, value in given.items() if value is not None and key not in refused}

    async def _send(self, request: Request, given: dict[str, Any], listener: Listener) -> Turn:
        api = self._client.chat.completions if self._is_chat else self._client.responses
        reply = chat_completions.Reply(request) if self._is_chat else responses.Reply(request)
        choice, kind = Choice(self.provider, self._settings, request.model), "event-stream"

        async def create() -> Any:
            nonlocal kind
            stream = await api.create(**given, stream=True)
            kind = stream.response.headers.get("content-type", kind)
            return stream

        try:
            return await streams.follow(create, reply, listener, self._stall_seconds)
        except PassingFault:
            if "event-stream" in kind or reply.spend():
                raise
            advice = "Check its `api`, and its `base_url`, which often ends in /v1."
            raise Halt("provider", f"{self.provider} replied with {kind}, and no stream. {advice}") from None
        except Exception as error:
            if "tool_use_failed" in str(getattr(error, "body", "")):  # The model wrote a call that cannot be read.
                return Turn([], UNFINISHED)
            raise classify(error, choice) from error

    async def unreachable(self) -> str | None:
        """Why nothing answers at its address, if nothing does."""
        import openai

        try:
            await self._client.with_options(timeout=_LISTING_SECONDS).models.with_raw_response.list()
        except openai.APIConnectionError as error:
            return str(error.__cause__ or error)
        except openai.APIStatusError:
            pass
        return None


def _context(entry: dict[str, Any]) -> int | None:
    return next((entry[key] for key in _CONTEXT_KEYS if type(entry.get(key)) is int and entry[key] > 0), None)
