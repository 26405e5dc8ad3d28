"""The MCP server, on loopback, through which one ask's agent calls `submit_result`, `escalate` and what it `uses`.

The MCP SDK takes a second to import, and the uvicorn that it serves HTTP with runs on asyncio alone.
"""

from __future__ import annotations

import json
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import h11
from anyio.abc import SocketStream, TaskGroup

from fanfold.agents.external.fields import object_at, text_at
from fanfold.agents.external.link import NO_SUCH_METHOD, Served, beside
from fanfold.agents.tools import TOOLS, Tool
from fanfold.contract.entries import Json
from fanfold.contract.limits import MIB
from fanfold.models.streams import tool_input

SERVER = "fanfold_task"
"""Not `fanfold`: users give that name to `fanfold mcp`, and Codex keeps theirs."""
_SERVED = {
    "submit_result": TOOLS["submit_result"].description("none"),
    "escalate": "Asks whoever started the run. End your turn after it: the answer is your next message.",
}
_LONGEST_BODY = 64 * MIB


@asynccontextmanager
async def serving(
    tasks: TaskGroup, put: Callable[[Served], None], borrowed: Iterable[Tool], *, over_http: bool
) -> AsyncIterator[Json]:
    """Gives its entry for `mcpServers`."""
    tools = {name: (description, TOOLS[name].schema) for name, description in _SERVED.items()}
    tools |= {tool.name: (tool.description("none"), tool.schema) for tool in borrowed}
    reply = partial(_reply, tools, put)
    token = f"Bearer {secrets.token_urlsafe(24)}"
    async with AsyncExitStack() as held:
        (listener := held.enter_context(socket.create_server(("127.0.0.1", 0)))).setblocking(False)
        await held.enter_async_context(beside(tasks, partial(_accept, listener, partial(_converse, token, reply))))
        port = listener.getsockname()[1]
        if over_http:
            headers = [{"name": "Authorization", "value": token}]
            yield {"type": "http", "name": SERVER, "url": f"http://127.0.0.1:{port}/mcp", "headers": headers}
        else:
            args = ["-I", "-S", str(Path(__file__).with_name("stdio_bridge.py")), str(port)]
            yield {"name": SERVER, "command": sys.executable, "args": args, "env": [{"name": "TOKEN", "value": token}]}


async def _accept(listener: socket.socket, converse: Callable[[SocketStream], Coroutine[Any, Any, None]]) -> None:
    """asyncio's own accept prints a traceback if it is cancelled just as a client connects."""
    async with anyio.create_task_group() as conversations:
        while True:
            await anyio.wait_readable(listener)
            with suppress(OSError, ValueError):  # The client has gone already.
                conversations.start_soon(converse, await SocketStream.from_socket(listener.accept()[0]))


async def _converse(
    token: str, answer: Callable[[Json], Coroutine[Any, Any, Json | None]], stream: SocketStream
) -> None:
    """One request, and its response."""
    http, body = h11.Connection(h11.SERVER), bytearray()

    async def event() -> object:
        while (found := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await stream.receive())
        return found

    async with stream:
        with suppress(h11.ProtocolError, anyio.EndOfStream, anyio.BrokenResourceError):
            if not isinstance(request := await event(), h11.Request):
                return
            is_known = secrets.compare_digest(dict(request.headers).get(b"authorization", b""), token.encode())
            while is_known and len(body) < _LONGEST_BODY and isinstance(part := await event(), h11.Data):
                body += part.data
            status, content = 401 if not is_known else 405, b""
            if is_known and request.method == b"POST":
                reply = await answer(tool_input(body.decode(errors="replace")))
                status, content = (200, json.dumps({"jsonrpc": "2.0", **reply}).encode()) if reply else (202, b"")
            headers = {"content-type": "application/json", "content-length": str(len(content)), "connection": "close"}
            head = http.send(h11.Response(status_code=status, headers=list(headers.items())))
            await stream.send(head + content)


async def _reply(tools: dict[str, tuple[str, Json]], put: Callable[[Served], None], message: Json) -> Json | None:
    if not message:
        return {"id": None, "error": {"code": -32700, "message": "That is no JSON, or is nested too deep."}}
    if "id" not in message or "method" not in message:
        return None
    result: Json = {}
    match message["method"]:
        case "initialize":
            version, about = text_at(message, "params", "protocolVersion"), {"name": SERVER, "version": "1"}
            result = {"protocolVersion": version or "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            loaded = {"anthropic/alwaysLoad": True}  # Or Claude would first have to search for them.
            result["tools"] = [
                {"name": name, "description": description, "inputSchema": schema, "_meta": loaded}
                for name, (description, schema) in tools.items()
            ]
        case "tools/call" if (name := text_at(message, "params", "name")) in tools:
            put(use := Served(name, object_at(message, "params", "arguments")))
            await use.done.wait()
            result = {"content": [{"type": "text", "text": use.result}], "isError": use.is_error}
        case "ping":
            pass
        case _:
            return {"id": message["id"], "error": {"code": NO_SUCH_METHOD, "message": "Method not found"}}
    return {"id": message["id"], "result": result}
