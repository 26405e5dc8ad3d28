"""`world.run`."""

from __future__ import annotations

from typing import Any

import anyio

from fanfold.calls.port import Awaited, Handler, Serving
from fanfold.contract.calls import Call
from fanfold.contract.kinds.of_work import RUN, RunArgs
from fanfold.workspace import files
from fanfold.workspace.commands import Commands

_TIMEOUT_MS = 300_000


def handler(commands: Commands, at_once: int) -> Handler:
    slots = anyio.Semaphore(at_once, fast_acquire=True)

    async def serve(call: Call[RunArgs], run: Serving) -> dict[str, Any]:
        args, place = call.args, run.place
        cwd, relative = files.resolve(place.root, args.get("cwd") or ".")
        words, output = [args["cmd"], *args["args"]], args.get("output", "full")
        try:
            async with slots, place.running(call.n, "\n".join(words), relative):
                run.begin()
                finished = await commands.run(
                    words,
                    cwd=cwd,
                    env=args.get("env", {}),
                    stdin=args.get("stdin"),
                    timeout=args.get("timeoutMs", _TIMEOUT_MS) / 1000,
                    output=int(output["tail"]) if isinstance(output, dict) else output,
                    cap=run.limits.stream_bytes,
                )
        finally:
            place.observe_named("\n".join(words), relative)
        return {"exitCode": finished.exit_code, "stdout": finished.stdout, "stderr": finished.stderr}

    return Awaited(RUN, serve)
