"""Serves the tools over MCP on stdio."""

from __future__ import annotations

import os
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from fanfold.contract.approval import ApprovalRequest
from fanfold.contract.errors import FanfoldError
from fanfold.frontends.mcp import results
from fanfold.frontends.mcp.consent import Consent, client_name
from fanfold.frontends.mcp.late_runtime import LateRuntime
from fanfold.frontends.tools import replies
from fanfold.frontends.tools.definition import Tool

if TYPE_CHECKING:
    from fanfold.frontends.library import Runtime

_INSTRUCTIONS = (
    "fanfold runs TypeScript scripts that orchestrate coding agents in this workspace. Use it for work that fans out, "
    "needs independent review, or must loop until a check passes. Start with GetWorkflowGuide. If you call its tools "
    "from code, print a reply's content[0].text; an image is content[1]."
)


def _build(
    late: LateRuntime, tools: Sequence[Tool], allowed: Callable[[ApprovalRequest], bool], structured: bool | None
) -> Server[Any]:
    asked: dict[str, ApprovalRequest] = {}
    listed = [
        types.Tool(
            name=tool.name,
            description=tool.description,
            input_schema=tool.schema(),
            annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
        )
        for tool in tools
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        late.warm()
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        consent = Consent(context, params, allowed, asked)
        try:
            reply = await (await late.get()).call_tool(params.name, params.arguments, approve=consent)
        except (FanfoldError, OSError) as error:  # The workspace or its settings have changed since the server began.
            reply = replies.refused(error)
        with_fields = results.suits_fields(client_name(context)) if structured is None else structured
        return consent.question or results.as_result(reply, with_fields=with_fields)

    try:
        release = version("fanfold")
    except PackageNotFoundError:
        release = ""
    return Server(
        "fanfold", version=release, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


async def serve(
    make: Callable[[], Runtime],
    tools: Sequence[Tool],
    allowed: Callable[[ApprovalRequest], bool],
    structured: bool | None,
) -> None:
    """Runs belong to the server, not to the call that started them, and stop resumably when it ends.

    `structured` is whether results carry `structuredContent`. None leaves that to who the client is.
    """
    signalled = anyio.Event()

    async def end_on_signal(signals: AsyncIterator[int], serving: anyio.CancelScope) -> None:
        await anext(signals)
        signalled.set()
        serving.cancel()

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with stdio_server() as (incoming, outgoing):
            # The calls end before the Runtime does, so that none starts a run late or leaves a snippet's command.
            async with LateRuntime.of(make) as late, anyio.create_task_group() as tasks:
                tasks.start_soon(end_on_signal, signals, tasks.cancel_scope)
                server = _build(late, tools, allowed, structured)
                await server.run(incoming, outgoing, server.create_initialization_options())
                tasks.cancel_scope.cancel()
            if signalled.is_set():
                os._exit(0)  # The SDK reads stdin in a thread that nothing can interrupt.
