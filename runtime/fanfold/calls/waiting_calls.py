"""The calls that only wait: for a person, or for the clock."""

from __future__ import annotations

import anyio

from fanfold.calls.port import Awaited, Handler
from fanfold.contract.kinds.of_work import ASK_USER, SLEEP

HANDLERS: tuple[Handler, ...] = (
    Awaited(ASK_USER, lambda call, run: run.question(call.args["question"], call.args.get("schema"))),
    Awaited(SLEEP, lambda call, run: anyio.sleep(max(0, call.args["ms"] / 1000 - run.waited()))),
)
