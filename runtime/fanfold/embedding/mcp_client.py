"""The connection to one of the user's MCP servers."""

from __future__ import annotations

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, types
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage

from fanfold.contract.errors import CallFailed, Halt
from fanfold.contract.limits import MIB, Limits
from fanfold.contract.settings import McpServer
from fanfold.contract.values import digest, shorten
from fanfold.embedding.gadgets import MCP, Content, Gadget, fitted
from fanfold.workspace.capture import Capture
from fanfold.workspace.commands import Commands
from fanfold.workspace.enclosure import Enclosure
from fanfold.workspace.environment import inherited

_START_SECONDS = 120
_PARTING_SECONDS = 2
_LONGEST_NAME = 64
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Connection:
    """One that breaks is made anew for the next use."""

    def __init__(self, name: str, server: McpServer, workspace: Path, limits: Limits, tasks: TaskGroup) -> None:
        self._name = name
        self._server = server
        self._workspace = workspace
        self._limits = limits
        self._tasks = tasks
        self._opening = anyio.Lock()
        self._client: Client | None = None
        self._dropped = anyio.Event()
        self._gadgets: list[Gadget] = []

    async def gadgets(self) -> list[Gadget]:
        """Raises Halt."""
        await self._open()
        return self._gadgets

    async def _open(self) -> Client:
        async with self._opening:
            if self._client is None and (why := await self._tasks.start(self._keep_open)):
                advice = f"Put [mcp_servers.{self._name}] right in your config.toml, then resume the run."
                raise Halt("provider", f"The MCP server {self._name} cannot be used: {why}. {advice}")
        assert self._client
        return self._client

    async def _keep_open(self, task_status: TaskStatus[str]) -> None:
        """Starts with why it failed, if it did."""
        dropped, client, why = anyio.Event(), None, f"it gave no answer in {_START_SECONDS} s"
        printed = Capture("stderr", "discard", MIB)
        try:
            with anyio.move_on_after(_START_SECONDS) as patience:
                async with AsyncExitStack() as held:
                    transport = await self._transport(held, printed)
                    opened = await held.enter_async_context(Client(transport, validate_tool_results=False))
                    self._gadgets = self._gadgets or await self._list(opened)
                    self._client, self._dropped, patience.deadline = (client := opened), dropped, float("inf")
                    task_status.started("")
                    await dropped.wait()
        except Exception as error:
            why = _cause(error)
        if client is None:
            words = " ".join(printed.last_words().split())[-400:]
            task_status.started(why + f", and it last printed: {words}" * bool(words))
        elif self._client is client:
            self._client = None

    async def _transport(self, held: AsyncExitStack, printed: Capture) -> Any:
        server = self._server
        if server.url:
            token = os.environ.get(server.bearer_token_env_var, "").strip()
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=30))
            return streamable_http_client(server.url, http_client=await held.enter_async_context(http))
        env = {name: os.environ[name] for name in server.env_vars if name in os.environ} | dict(server.env)
        alone = {**dict.fromkeys([*inherited(), "PWD"]), **get_default_environment(), **env}
        return _stdio(Enclosure(server.command, alone), self._workspace, printed)

    async def _list(self, client: Client) -> list[Gadget]:
        tools = (page := await client.list_tools()).tools
        while page.next_cursor:
            tools = [*tools, *(page := await client.list_tools(cursor=page.next_cursor)).tools]
        return [
            self._gadget(tool) for tool in sorted({tool.name: tool for tool in tools}.values(), key=lambda t: t.name)
        ]

    def _gadget(self, tool: types.Tool) -> Gadget:
        name = f"mcp__{self._name}__{tool.name}"
        if (plain := re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME]) != name:
            name = f"{plain[: _LONGEST_NAME - 7]}_{digest(name)[:6]}"
        acts = not (tool.annotations and tool.annotations.read_only_hint)
        schema, use = _as_object(tool.input_schema), partial(self._use, tool.name)
        return Gadget(name, MCP + self._name, tool.description or tool.name, schema, acts, use)

    async def _use(self, tool: str, given: dict[str, Any]) -> Content:
        client, seconds = await self._open(), self._limits.function_seconds
        unknown = "It may have done all, part or none of its work."
        try:
            with anyio.fail_after(seconds):
                result = await client.call_tool(tool, given)
        except TimeoutError:
            raise CallFailed("Timeout", f"It took over {seconds:g} s (function_seconds). {unknown}") from None
        except Exception as error:
            if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
                raise CallFailed("FunctionFailed", fitted(error.message or "It failed.", self._limits)) from None
            if self._client is client:
                self._client = None
                self._dropped.set()
            raise CallFailed("Cancelled", f"The call broke off: {_cause(error)}. {unknown}") from None
        text = "\n".join(filter(None, map(_text, result.content)))
        text = fitted(text or json.dumps(result.structured_content, ensure_ascii=False), self._limits)
        if result.is_error:
            raise CallFailed("FunctionFailed", text)
        images = [
            {"type": "image", "source": {"type": "base64", "media_type": one.mime_type, "data": one.data}}
            for one in result.content
            if isinstance(one, types.ImageContent) and one.mime_type in _IMAGES and len(one.data) < 5 * MIB
        ]
        return [{"type": "text", "text": text}, *images] if images else text


@asynccontextmanager
async def _stdio(enclosure: Enclosure, cwd: Path, printed: Capture) -> AsyncIterator[tuple[Any, Any]]:
    """Under a warden, which ends the server's whole tree even if this process is killed."""
    heard, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, said = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with heard, suppress(anyio.BrokenResourceError):
            async for line in pipes.lines():
                with suppress(ValueError):
                    await heard.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(line, by_name=False)))

    async def write() -> None:
        async for one in said:
            await pipes.send(one.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    with heard, incoming, outgoing, said:
        async with (
            aclosing(Commands()) as commands,
            commands.attached(enclosure, cwd=cwd, writable=None, may_signal=True) as pipes,
        ):
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(read)
                    tasks.start_soon(write)
                    tasks.start_soon(pipes.drain, printed)
                    yield incoming, outgoing
                    tasks.cancel_scope.cancel()
            finally:
                pipes.stdin.close()  # Its cue to exit of its own accord.
                with anyio.move_on_after(_PARTING_SECONDS, shield=True):
                    await pipes.drain(printed)


def _as_object(schema: dict[str, Any]) -> dict[str, Any]:
    """Model APIs take only a plain object at the top. The server still checks what this leaves out."""
    plain = {key: value for key, value in schema.items() if value is not None}
    properties, required = dict(plain.get("properties") or {}), list(plain.get("required") or ())
    for key in ("allOf", "anyOf", "oneOf"):
        for part in (one for one in plain.pop(key, ()) if isinstance(one, dict)):
            section, _, name = str(part.get("$ref", "")).removeprefix("#/").partition("/")
            branch = _as_object(plain.get(section, {}).get(name, part))
            required += branch.get("required", ()) if key == "allOf" else ()
            for field, shape in branch["properties"].items():
                if (known := properties.setdefault(field, shape)) != shape:
                    properties[field] = {"allOf" if key == "allOf" else "anyOf": [known, shape]}
    needed = {"required": list(dict.fromkeys(required))} if required else {}
    return {**plain, "type": "object", "properties": properties, **needed}


def _text(part: object) -> str:
    match part:
        case types.TextContent():
            return part.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.ResourceLink():
            return f"[a link to {part.uri}]"
    return f"[{getattr(part, 'mime_type', None) or 'binary'} data]"


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return shorten(str(error).partition("\n")[0] or type(error).__name__, 300).removesuffix(".")
