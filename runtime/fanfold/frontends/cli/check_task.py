"""`fanfold verify`: the `check` tool, from the command line."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import anyio

from fanfold.frontends.cli import output, terminal
from fanfold.frontends.library import Runtime

_FIELDS = (
    "task",
    "kind",
    "artifact",
    "cmd",
    "pass_on",
    "timeout_ms",
    "rubric",
    "model_override",
    "max_iter",
    "max_cost_usd",
    "max_ms",
    "reason",
    "restore_best",
)


def verify(options: Namespace) -> int:
    given = {name: getattr(options, name, None) for name in ("action", *_FIELDS)}

    async def call() -> dict[str, Any]:
        async with Runtime(options.workspace, approve=terminal.approver(options), wait_for_answers=False) as runtime:
            return await runtime.call_tool("check", given)

    reply = anyio.run(call)
    if options.json:
        output.emit(reply)
    elif reply["ok"]:
        output.say(reply["response"])
    if not reply["ok"]:
        output.note(f"fanfold: {reply['response']}")
        return output.EXIT_STATUS["refused"]
    gating = options.action in ("run", "status") and reply["state"] == "active"
    return 1 if gating and not reply["verified"] else 0
