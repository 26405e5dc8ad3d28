"""Asking the person at the terminal, if there is one."""

from __future__ import annotations

import json
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from fanfold.contract.approval import ApprovalRequest, allow_commands
from fanfold.contract.errors import Refused
from fanfold.events import QuestionAsked
from fanfold.frontends.cli import next_steps, output
from fanfold.host.handle import Run
from fanfold.host.permission import asks_for_more
from fanfold.views.account import spoken


def is_present() -> bool:
    return os.isatty(0) and os.isatty(2) and in_foreground(0)


def can_draw() -> bool:
    capable = os.environ.get("TERM", "") not in ("", "dumb", "unknown")
    return capable and os.isatty(2) and in_foreground() and sys.stderr.encoding.lower() in ("utf-8", "utf8")


def in_foreground(descriptor: int = 2) -> bool:
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return True  # A terminal, although not the one that controls this process.


async def read_line(prompt: str) -> str | None:
    """None at the end of input."""
    print(prompt, end="", file=sys.stderr, flush=True)
    await anyio.wait_readable(0)
    try:
        line = os.read(0, 65536)
    except OSError:
        return None
    if not line.endswith(b"\n"):  # Ctrl-D leaves the cursor after the prompt.
        print(file=sys.stderr)
    return line.decode(sys.stdin.encoding, "replace").rstrip("\r\n") if line else None


async def confirm(question: str) -> bool:
    return (await read_line(f"{question} [y/N] ") or "").strip().lower() in ("y", "yes")


def approver(options: Namespace) -> Callable[[ApprovalRequest], Awaitable[bool]]:
    async def approve(request: ApprovalRequest) -> bool:
        # A higher budget can only have come from a flag that this same person typed.
        if options.yes or not asks_for_more(request) or allow_commands(*options.allow)(request):
            return True
        if not is_present():
            raise Refused(
                "NotApproved",
                f"This needs approval, and there is no terminal to ask at. Add {flags_for(request)}.\n{request}",
            )
        output.note(str(request))
        if not await confirm("Run it?"):
            raise Refused("NotApproved", "It was not approved, so nothing was run.")
        return True

    return approve


def flags_for(request: ApprovalRequest) -> str:
    flags = least_approval(request)
    return "--yes" if flags == ["--yes"] else f"--yes, or {shlex.join(flags)}"


def least_approval(request: ApprovalRequest) -> list[str]:
    if allow_commands(*request.commands)(request) and request.commands:
        return [word for command in request.commands for word in ("--allow", command)]
    return ["--yes"]


async def put(run: Run, question: QuestionAsked) -> None:
    """Asks until there is an answer that fits, or the question is no longer waiting."""
    shape = f"\nAnswer with {wanted(question.schema)}" if question.schema else ""
    output.note(f"\nQuestion: {spoken(question.agent, question.question)}{shape}")
    while (answer := await read_line("> ")) is not None:
        if answer.strip():
            try:
                return await run.answer(question.id, answer)
            except Refused as refused:
                output.note(refused.message)
                if refused.code == "NotFound":
                    return None
    return output.note(f"Stop the run with Ctrl-C, or from another terminal: {next_steps.answer(run.id, question.id)}")


def wanted(schema: dict[str, Any]) -> str:
    if "enum" in schema and schema.keys() <= {"enum", "type"}:
        return "one of: " + ", ".join(json.dumps(option, ensure_ascii=False) for option in schema["enum"])
    if schema in ({"type": "number"}, {"type": "boolean"}):
        return "a number." if schema["type"] == "number" else "true or false."
    return f"JSON that fits: {json.dumps(schema, ensure_ascii=False)}"
