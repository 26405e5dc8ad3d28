"""An agent's tools, each defined once."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fanfold.agents.answers import judge_async
from fanfold.agents.toolbox import Toolbox
from fanfold.contract.entries import ToolResult
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds.traits import NO_EFFECT, Effect, Reach
from fanfold.contract.program import Tools
from fanfold.models.protocol import Block


@dataclass(frozen=True, kw_only=True)
class Tool:
    """No field has a default, so that one left out is a type error and never an unsafe guess."""

    name: str
    description: Callable[[Tools], str]
    schema: dict[str, Any]
    offered: Callable[[Tools, bool], bool]
    """Given the agent's tools, and whether it can have a shell."""
    repeatable: bool
    """Whether a use that a crash left with no result may be run again. If not, the agent is told that it is unknown."""
    effect: Effect[dict[str, Any]]
    run: Callable[[Toolbox, Block], Awaitable[ToolResult]]
    """Takes the model's `tool_use` block. Raises CallFailed, which the agent is told of."""


_TEXT, _COUNT = {"type": "string"}, {"type": "integer", "minimum": 1}


def _schema(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def arguments(use: Block) -> dict[str, Any]:
    """Those that the tool takes, each of the right type."""
    schema, given = TOOLS[use["name"]].schema, use["input"] if isinstance(use["input"], dict) else {}
    known = {key: given[key] for key in schema["properties"] if given.get(key) is not None}
    for key, field in schema["properties"].items():
        value, is_text = known.get(key), field["type"] == "string"
        if (key in known or key in schema["required"]) and not (
            isinstance(value, str) if is_text else type(value) is int and value > 0
        ):
            raise CallFailed(
                "InvalidArgument", f"`{key}` must be {'a string' if is_text else 'a whole number from 1'}."
            )
    return known


async def _use(method: Callable[..., Awaitable[str | list[Block]]], box: Toolbox, use: Block) -> ToolResult:
    return ToolResult(use["id"], await method(box, **arguments(use)))


async def _escalate(box: Toolbox, use: Block) -> ToolResult:
    return ToolResult(use["id"], await box.escalate(use["id"], arguments(use)["question"]) or "(an empty answer)")


async def _submit(box: Toolbox, use: Block) -> ToolResult:
    given = use["input"]
    if not isinstance(given, dict) or "result" not in given:
        value, problems = given, ["`result` is missing; the whole value goes under that key"]
    elif box.schema is None:
        value = given["result"] if isinstance(given["result"], str) else json.dumps(given["result"], ensure_ascii=False)
        problems = [] if value.strip() else ["`result` is empty"]
    else:
        value, problems = await judge_async(box.schema, given["result"])
    if not problems:
        return ToolResult(use["id"], "Accepted.", accepted=value)
    told = ["The result does not fit the schema:", *problems, "Correct it and submit the whole of it again."]
    return ToolResult(use["id"], "\n".join(told), error=True, rejected=value, problems="; ".join(problems))


def _describe_shell(access: Tools) -> str:
    reach = "the workspace and $TMPDIR" if access == "full" else "$TMPDIR"
    return (
        f"Runs a command in a new shell at the top of the workspace, with no input. Write only to {reach}. "
        "You get the end of its output and its exit code. Prefer the file tools for reading and editing. "
        "`timeout_seconds` is 600 unless given."
    )


_WRITES_PATH: Effect[dict[str, Any]] = Effect(Reach.NAMED_PATHS, lambda given: str(given.get("path")))

_ALL = (
    Tool(
        name="read",
        description=lambda _: (
            "Shows a text file with line numbers, or a PNG, JPEG, GIF or WebP image. "
            "For part of a long file give `offset` (the first line) and `limit` (how many)."
        ),
        schema=_schema({"path": _TEXT}, {"offset": _COUNT, "limit": _COUNT}),
        offered=lambda access, _: access != "none",
        repeatable=True,
        effect=NO_EFFECT,
        run=partial(_use, Toolbox.read),
    ),
    Tool(
        name="glob",
        description=lambda _: "Lists the files that match, such as `src/**/*.ts`, leaving out what git ignores.",
        schema=_schema({"pattern": _TEXT}),
        offered=lambda access, _: access != "none",
        repeatable=True,
        effect=NO_EFFECT,
        run=partial(_use, Toolbox.glob),
    ),
    Tool(
        name="grep",
        description=lambda _: "Finds lines by a ripgrep pattern, in the files that `glob` covers or in all.",
        schema=_schema({"pattern": _TEXT}, {"glob": _TEXT}),
        offered=lambda access, _: access != "none",
        repeatable=True,
        effect=NO_EFFECT,
        run=partial(_use, Toolbox.grep),
    ),
    Tool(
        name="write",
        description=lambda _: "Creates or replaces a file, and any missing folders.",
        schema=_schema({"path": _TEXT, "content": _TEXT}),
        offered=lambda access, _: access == "full",
        repeatable=False,
        effect=_WRITES_PATH,
        run=partial(_use, Toolbox.write),
    ),
    Tool(
        name="edit",
        description=lambda _: (
            "Replaces `old`, which must occur exactly once in the file, with `new`. Leave out the line numbers."
        ),
        schema=_schema({"path": _TEXT, "old": _TEXT, "new": _TEXT}),
        offered=lambda access, _: access == "full",
        repeatable=False,
        effect=_WRITES_PATH,
        run=partial(_use, Toolbox.edit),
    ),
    Tool(
        name="bash",
        description=_describe_shell,
        schema=_schema({"command": _TEXT}, {"timeout_seconds": _COUNT}),
        offered=lambda access, shell: access != "none" and shell,
        repeatable=False,
        effect=Effect(Reach.PROCESS, lambda given: str(given.get("command"))),
        run=partial(_use, Toolbox.bash),
    ),
    Tool(
        name="submit_result",
        description=lambda _: "Ends a task that came with a JSON Schema. `result` is the JSON value itself.",
        schema=_schema({"result": {}}),
        offered=lambda *_: True,
        repeatable=True,
        effect=NO_EFFECT,
        run=_submit,
    ),
    Tool(
        name="escalate",
        description=lambda _: "Asks whoever started the run, and waits for the answer. That may take hours.",
        schema=_schema({"question": _TEXT}),
        offered=lambda *_: True,
        repeatable=True,
        effect=NO_EFFECT,
        run=_escalate,
    ),
)
TOOLS = {tool.name: tool for tool in _ALL}


def offer(access: Tools, shell: bool, searches: int, borrowed: Sequence[Tool] = ()) -> list[Block]:
    """The tools of a request. The API itself runs web searches."""
    own = [
        {"name": tool.name, "description": tool.description(access), "input_schema": tool.schema}
        for tool in (*_ALL, *borrowed)
        if tool.offered(access, shell)
    ]
    return [*own, {"type": "web_search_20250305", "name": "web_search", "max_uses": searches}] if searches else own
