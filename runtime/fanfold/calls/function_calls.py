"""`host.NAME()`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import anyio

from fanfold.calls.port import Awaited, Serving
from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.errors import ScriptFault
from fanfold.contract.kinds.of_functions import ACT, READ, FunctionArgs
from fanfold.embedding.python_functions import Function, Functions
from fanfold.embedding.whereabouts import called_from
from fanfold.workspace.actors import Part, Process


def handlers(functions: Functions, at_once: int) -> list[Awaited[FunctionArgs]]:
    slots = anyio.Semaphore(at_once, fast_acquire=True)

    def find(call: Call[FunctionArgs]) -> Function[..., Any]:
        found = functions.get(name := call.args["name"])
        if found is None or found.acts != (call.kind is ACT):
            message = f"The function {name!r} was not among what this run was approved for. Call it with no cast."
            raise ScriptFault("CommandNotApproved", message, call.position)
        return found

    def bind(call: Call[FunctionArgs], run: Serving) -> Callable[[], Any]:
        return find(call).bind(call.args["given"], run.limits)

    async def invoke(call: Call[FunctionArgs], run: Serving, bound: Callable[[], Any]) -> Any:
        with called_from(run.place.root) as here:
            value = await find(call).run(bound, run.limits)
        if call.place != WORKSPACE and not here.asked:
            message = (
                f'{call.args["name"]} was called to check the worktree "{call.place}", but never asked where that is. '
                "Have it find the files with fanfold.folder(). If it needs none, call it outside the check."
            )
            raise ScriptFault("NotVerified", message, call.position)
        return value

    async def read(call: Call[FunctionArgs], run: Serving) -> Any:
        async with slots if call.place == WORKSPACE else nullcontext():  # One in a worktree has had its turn.
            return await invoke(call, run, bind(call, run))

    async def act(call: Call[FunctionArgs], run: Serving) -> Any:
        bound, text = bind(call, run), ACT.effect.names(call.args)
        try:
            async with run.place.running(Process(call.n, Part.CHECK if call.ties.custom else Part.SCRIPT, text)):
                run.begin()
                return await invoke(call, run, bound)
        finally:
            run.place.observe_named(text)

    return [
        Awaited(READ, read, turn=lambda _: slots),
        Awaited(ACT, act, vet=bind, turn=lambda _: slots, gives=lambda call: find(call).signature.output_schema),
    ]
