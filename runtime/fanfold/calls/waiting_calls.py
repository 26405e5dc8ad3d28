"""The calls that only wait: for a person, or for the clock."""

from __future__ import annotations

from typing import Any

import anyio

from fanfold.calls.port import Awaited, Handler, Serving
from fanfold.contract.calls import Call
from fanfold.contract.kinds.of_work import ASK_USER, HOLE, SLEEP, HoleArgs


async def _wait_at_hole(call: Call[HoleArgs], run: Serving) -> Any:
    name, prompt = call.args["name"], call.args.get("prompt", "")
    text = f'The hole "{name}"{f" at {call.position}" * bool(call.position.line)} is open. {prompt}'.strip()
    return await run.question(text, call.args.get("schema"), hole=name)


HANDLERS: tuple[Handler, ...] = (
    Awaited(ASK_USER, lambda call, run: run.question(call.args["question"], call.args.get("schema"))),
    Awaited(HOLE, _wait_at_hole),
    Awaited(SLEEP, lambda call, run: anyio.sleep(max(0, call.args["ms"] / 1000 - run.waited()))),
)
