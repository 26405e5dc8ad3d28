"""The things that a finished call did, each with what it was shown."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fanfold.agents import prompts, toolbox, tools
from fanfold.contract.calls import Call, Ref
from fanfold.contract.entries import Fact, Reached, Rechecked, Replied, Said, Shift, Span, ToolResult
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds.of_work import RunArgs
from fanfold.contract.limits import Limits
from fanfold.contract.values import encode, shorten
from fanfold.models.protocol import Block
from fanfold.workspace.commands import Finished
from fanfold.workspace.rehearsing.rehearsals import TMPDIR
from fanfold.workspace.rehearsing.scenes import Invocation

_OF_FILES = ("read", "glob", "grep", "write", "edit", "bash")
_REPORTED_IN_PART = ("search", "other")
"""An external agent's uses of tools that fanfold has not got."""
_TEMPORARY_FOLDER = re.compile(r"(?<![\w.-])(?:/[\w.@+-]+)+/fanfold-[a-z0-9_]{8}/\d+\b")
_COMMAND_SECONDS = 300


@dataclass(eq=False)
class Step:
    ran: Ref
    span: Span
    shown: str | list[Block]
    tool: str = ""
    """Empty for a script's own command."""
    id: str = ""
    given: dict[str, Any] | None = None
    invocation: Invocation | None = None
    failed: bool = False
    keeps: int = 0
    """How many events of its conversation come before its result."""
    shifts: Sequence[Shift] = ()
    """The changes over which a later run took its ask up."""
    told_at: int = 0
    """If its agent has since been told of another result: how many events come before that."""
    is_external: bool = False
    """Whether it is an external agent's. Then `shown` may lack parts, and its session cannot be cut short."""
    reached: Reached | None = None
    """If its tool is a function, or an MCP server's."""

    @property
    def text(self) -> str:
        """A command's line, or what a tool was aimed at."""
        if self.invocation:
            return self.invocation.argv[-1] if self.tool else " ".join(self.invocation.argv)
        given = self.given or {}
        if self.reached:
            return encode(given)
        return str(given.get("title") or given.get("path") or given.get("pattern"))

    @property
    def is_vague(self) -> bool:
        return self.tool in _REPORTED_IN_PART

    @property
    def is_search(self) -> bool:
        return self.tool in ("glob", "grep")

    @property
    def label(self) -> str:
        text = shorten(" ".join(self.text.split()), 80)
        return f"`{text}`" if self.invocation or self.is_vague else f"`{self.tool} {text}`"


def of_ask(
    facts: Sequence[tuple[Ref, Fact]], reached: Mapping[str, Reached], read_only: bool, limits: Limits
) -> list[Step] | None:
    """None if it ran where no record was kept of when it looked."""
    steps: list[Step] = []
    uses: dict[str, Block] = {}
    is_external = False
    for position, (ran, fact) in enumerate(facts):
        if isinstance(fact, Said):
            is_external |= fact.session is not None
        elif isinstance(fact, Replied):
            uses |= {block["id"]: block for block in fact.content if block["type"] == "tool_use"}
        elif isinstance(fact, Rechecked):
            for step in steps:
                if step.id in fact.shown:
                    step.shown, step.told_at = fact.shown[step.id], position
                step.shifts = [*step.shifts, *filter(None, [fact.shift])]
        elif isinstance(fact, ToolResult) and (use := uses.get(fact.id)):
            if is_external and use["name"] == "bash" and str(fact.content).endswith(prompts.STILL_RUNNING):
                use = {"name": "other", "input": {"title": use["input"]["command"]}}  # It may never end.
            if fact.id in reached:
                shown = (
                    fact.content.removesuffix(prompts.SEARCHES_SPENT) if isinstance(fact.content, str) else fact.content
                )
                step = Step(
                    ran, fact.span or (0, 0), shown, use["name"], fact.id, use["input"], None, fact.error, position
                )
                step.reached = reached[fact.id]
                steps += [step] if fact.span or step.reached.acts else []
            elif is_external and use["name"] in _REPORTED_IN_PART and fact.span:
                steps.append(Step(ran, fact.span, fact.content, use["name"], fact.id, use["input"], keeps=position))
            elif use["name"] not in _OF_FILES:
                continue
            elif fact.span:
                with suppress(CallFailed):
                    steps.append(_of_tool(ran, fact, fact.span, use, position, read_only, limits))
            elif not fact.error:
                return None
    for step in steps:
        step.is_external = is_external
    return steps if steps or not is_external else None


def _of_tool(ran: Ref, result: ToolResult, span: Span, use: Block, keeps: int, read_only: bool, limits: Limits) -> Step:
    given, shown, invocation = tools.arguments(use), result.content, None
    if isinstance(shown, str):
        shown = shown.removesuffix(prompts.SEARCHES_SPENT)
    if "command" in given:
        shown, argv = _TEMPORARY_FOLDER.sub(TMPDIR, str(shown)), _TEMPORARY_FOLDER.sub(TMPDIR, given["command"])
        seconds = given.get("timeout_seconds", toolbox.SHELL_SECONDS)
        invocation = Invocation(toolbox.shell(argv), seconds, limits.tool_output_bytes, True, read_only)
    return Step(ran, span, shown, use["name"], result.id, given, invocation, result.error, keeps)


def of_command(ran: Ref, call: Call[RunArgs], span: Span, value: dict[str, Any], limits: Limits) -> Step:
    args, output = call.args, call.args.get("output", "full")
    invocation = Invocation(
        argv=(args["cmd"], *args["args"]),
        seconds=args.get("timeoutMs", 1000 * _COMMAND_SECONDS) / 1000,
        tail=int(output["tail"]) if isinstance(output, dict) else limits.stream_bytes * (output == "full"),
        cwd=args.get("cwd", ""),
        env=tuple(args.get("env", {}).items()),
        stdin=args.get("stdin"),
    )
    finished = Finished(value["exitCode"], value["stdout"], value["stderr"], 0)
    return Step(ran, span, command_result(finished), invocation=invocation)


def command_result(finished: Finished) -> str:
    return f"{finished.stdout}\n[stderr]\n{finished.stderr}\n[exit code {finished.exit_code}]"
