"""The tools that a main agent calls. The library and the MCP server both serve these definitions.

The server lists them before it has imported the engine, so no module here imports that but for its types.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.values import listing, shorten, well_formed
from fanfold.embedding.declarations import declare
from fanfold.embedding.gadgets import MCP
from fanfold.embedding.python_functions import Functions
from fanfold.frontends.tools import checking, following, replies, saved_tools, starting
from fanfold.frontends.tools.definition import Context, Reply, Tool

__all__ = ["TOOLS", "Context", "call", "described"]

TOOLS: tuple[Tool, ...] = (
    starting.CREATE,
    starting.AMEND,
    starting.EVAL,
    following.GET,
    starting.RESUME,
    following.STOP,
    following.LIST,
    following.RESOLVE,
    starting.FILL,
    following.ARTIFACT,
    saved_tools.SAVE,
    saved_tools.CATALOGUE,
    saved_tools.GUIDE,
    checking.CHECK,
)
_STARTERS = (starting.CREATE, starting.AMEND, starting.RESUME, starting.FILL)
_DECLARED = 8000


def described(functions: Functions, servers: Sequence[str]) -> list[Tool]:
    """The tools, with what this installation adds. That is named first, since some clients cut a long description."""
    calls = f"Scripts can call {listing([f'host.{name}' for name in functions], 30)}." * bool(functions)
    usable = listing([*functions, *(MCP + name for name in servers)], 30)
    lead = " ".join(filter(None, [calls, f"A persona's `uses` can give an agent: {usable}." * bool(usable)]))
    if len(types := declare(functions).strip()) > _DECLARED:
        types = "GetWorkflowGuide has their types, under the topic api."
    texts = {
        starting.CREATE: replies.joined(lead, starting.CREATE.description, types),
        starting.EVAL: replies.joined(starting.EVAL.description, calls),
    }
    return [replace(tool, description=texts.get(tool, tool.description)) for tool in TOOLS]


async def call(context: Context, name: str, given: Any) -> Reply:
    try:
        tool = next((tool for tool in TOOLS if tool.name == name), None)
        if tool is None:
            raise Refused(
                "NotFound",
                f"There is no tool {shorten(str(name), 80)!r}. Use one of: {', '.join(t.name for t in TOOLS)}.",
            )
        reply = await tool.handle(context, _parsed(tool, given))
        if tool not in _STARTERS and "runId" in reply:
            context.unheard.heard(reply["runId"])
    except (FanfoldError, OSError) as error:
        reply = replies.refused(error)
    # A lone surrogate from a script would make the caller's next request, or the MCP frame, impossible to encode.
    return dict(json.loads(well_formed(json.dumps(reply, ensure_ascii=False))))


def _parsed(tool: Tool, given: Any) -> Any:
    try:
        return tool.input.model_validate({} if given is None else given)
    except ValidationError as error:
        problems = [
            f"{shorten('.'.join(map(str, e['loc'])), 80) or 'input'}: "
            + ("there is no such field" if e["type"] == "extra_forbidden" else e["msg"])
            for e in error.errors()[:10]
        ]
        fields = ", ".join(tool.schema()["properties"]) or "nothing"
        raise Refused(
            "InvalidArgument", f"The input does not fit. {'; '.join(problems)}. {tool.name} takes: {fields}."
        ) from None
