"""`world.run`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

import anyio

from fanfold.calls.port import Awaited, Serving
from fanfold.contract.calls import Call
from fanfold.contract.entries import Saw
from fanfold.contract.errors import Halt, NodeLost
from fanfold.contract.kinds.of_work import RUN, RunArgs
from fanfold.contract.values import shorten
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.commands import Commands
from fanfold.workspace.launching import Invoked

TurnElsewhere: TypeAlias = Callable[[str], AbstractAsyncContextManager[object] | None]
"""Waits for a command's turn in the place of this name, if another machine runs its commands."""

_TIMEOUT_MS = 300_000
_TRIES = 3


def handler(commands: Commands, at_once: int, turn_elsewhere: TurnElsewhere) -> Awaited[RunArgs]:
    slots = anyio.Semaphore(at_once, fast_acquire=True)

    async def serve(call: Call[RunArgs], run: Serving) -> dict[str, Any]:
        for _ in range(_TRIES):
            try:
                return await _run(call, run, commands)
            except NodeLost:
                if call.ties.once:
                    raise
        advice = "If it takes too much memory, give its worktree `memory`. Then resume the run."
        raise Halt("interrupted", f"{_TRIES} nodes were lost while they ran `{shorten(call.name, 200)}`. {advice}")

    return Awaited(RUN, serve, turn=lambda call: turn_elsewhere(call.place) or slots)


async def _run(call: Call[RunArgs], run: Serving, commands: Commands) -> dict[str, Any]:
    args, place, ties = call.args, run.place, call.ties
    words, output, cwd = [args["cmd"], *args["args"]], args.get("output", "full"), place.resolve(args.get("cwd") or ".")
    process = Process(call.n, Part.CHECK if ties.checks or ties.custom else Part.SCRIPT, "\n".join(words), cwd)
    invoked = Invoked(
        process=process,
        argv=words,
        env=args.get("env", {}),
        stdin=args.get("stdin"),
        timeout=args.get("timeoutMs", _TIMEOUT_MS) / 1000,
        output=int(output["tail"]) if isinstance(output, dict) else output,
        cap=run.limits.stream_bytes,
    )
    try:
        async with place.ready(invoked, commands) as launch, place.running(process):
            run.begin()
            began_at = place.logged()
            with run.tracing.command(call, words) as span:
                span.exited((finished := await launch()).exit_code)
            place.left_running(process, finished.background)
    finally:
        place.observe_named(process.text, cwd)
    run.note(Saw(span=(began_at, place.logged())))
    return {"exitCode": finished.exit_code, "stdout": finished.stdout, "stderr": finished.stderr}
