"""Serves the tools over MCP on stdio, and asks the client's user for approval."""

from __future__ import annotations

import os
import secrets
import signal
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from fanfold.contract.approval import ApprovalRequest
from fanfold.contract.errors import Refused
from fanfold.contract.values import printable
from fanfold.frontends.library import Runtime
from fanfold.frontends.tools import TOOLS

_INSTRUCTIONS = (
    "fanfold runs TypeScript scripts that orchestrate coding agents in this workspace. Use it for work that fans out, "
    "needs independent review, or must loop until a check passes. Start with GetWorkflowGuide."
)
# From this version on a server cannot ask in mid-call: it returns its question, and the client calls again.
_ASKS_BY_RETRY = "2026-07-28"
_REMEMBERED = 64
_SCRIPT_SHOWN = 4000
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it", "default": True}},
}


@dataclass
class _Consent:
    """The approver for one tool call."""

    context: ServerRequestContext[Any]
    params: types.CallToolRequestParams
    allowed: Callable[[ApprovalRequest], bool]
    asked: dict[str, ApprovalRequest]
    question: types.InputRequiredResult | None = None

    async def __call__(self, request: ApprovalRequest) -> bool:
        if self.allowed(request):
            return True
        capabilities = self.context.session.client_capabilities
        forms = capabilities and capabilities.elicitation
        if not forms or (forms.form is None and forms.url is not None):
            raise _nobody(request, "this client cannot ask its user")
        if self.context.protocol_version < _ASKS_BY_RETRY:
            try:
                return _agreed(
                    await self.context.session.elicit_form(_message(request), _FORM, self.context.request_id)
                )
            except MCPError as error:
                raise _nobody(request, f"the client could not ask its user ({error})") from error
        # An answer counts once, and only for the very script and needs that were shown.
        if self.asked.pop(self.params.request_state or "", None) == request and (
            answer := (self.params.input_responses or {}).get("approval")
        ):
            return _agreed(answer)
        while len(self.asked) >= _REMEMBERED:
            del self.asked[next(iter(self.asked))]
        self.asked[token := secrets.token_hex(16)] = request
        form = types.ElicitRequest(
            params=types.ElicitRequestFormParams(message=_message(request), requested_schema=_FORM)
        )
        self.question = types.InputRequiredResult(input_requests={"approval": form}, request_state=token)
        return False


def _message(request: ApprovalRequest) -> str:
    rest = len(request.script) - _SCRIPT_SHOWN
    return f"{request}\n\n{printable(request.script[:_SCRIPT_SHOWN])}" + f"\n…and {rest:,} more characters." * (
        rest > 0
    )


def _agreed(answer: object) -> bool:
    return (
        isinstance(answer, types.ElicitResult)
        and answer.action == "accept"
        and (answer.content or {}).get("approve", True) is True
    )


def _nobody(request: ApprovalRequest, why: str) -> Refused:
    advice = (
        "Your user can restart the server as `fanfold mcp --yes`, or with `--allow CMD` for each command if commands "
        "are all that it needs. A dry run needs no approval."
    )
    return Refused("NotApproved", f"This needs approval, and {why}. {advice}\n{request}")


def build(runtime: Runtime, allowed: Callable[[ApprovalRequest], bool]) -> Server[Any]:
    asked: dict[str, ApprovalRequest] = {}
    listed = [
        types.Tool(
            name=tool.name,
            description=tool.description,
            input_schema=tool.schema(),
            annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
        )
        for tool in TOOLS
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        consent = _Consent(context, params, allowed, asked)
        reply = await runtime.call_tool(params.name, params.arguments, approve=consent)
        if consent.question:
            return consent.question
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=reply["response"])]
        if image := reply.pop("imageBase64", None):
            content.append(types.ImageContent(type="image", data=image, mime_type=reply["contentType"]))
        return types.CallToolResult(content=content, structured_content=reply, is_error=not reply["ok"])

    try:
        release = version("fanfold")
    except PackageNotFoundError:
        release = ""
    return Server(
        "fanfold", version=release, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


async def serve(runtime: Runtime, allowed: Callable[[ApprovalRequest], bool]) -> None:
    """Runs belong to the server, not to the call that started them, and stop resumably when it ends."""
    signalled = anyio.Event()

    async def end_on_signal(signals: AsyncIterator[int], serving: anyio.CancelScope) -> None:
        await anext(signals)
        signalled.set()
        serving.cancel()

    server = build(runtime, allowed)
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with stdio_server() as (incoming, outgoing):
            # The calls end before the Runtime does, so that none starts a run late or leaves a snippet's command.
            async with runtime, anyio.create_task_group() as tasks:
                tasks.start_soon(end_on_signal, signals, tasks.cancel_scope)
                await server.run(incoming, outgoing, server.create_initialization_options())
                tasks.cancel_scope.cancel()
            if signalled.is_set():
                os._exit(0)  # The SDK reads stdin in a thread that nothing can interrupt.
