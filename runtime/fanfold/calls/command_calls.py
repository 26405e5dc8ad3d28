"""`world.run`."""

from __future__ import annotations

from typing import Any

import anyio

from fanfold.calls.port import Awaited, Serving
from fanfold.contract.calls import Call
from fanfold.contract.entries import Saw
from fanfold.contract.kinds.of_work import RUN, RunArgs
from fanfold.workspace import files
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.commands import Commands

_TIMEOUT_MS = 300_000


def handler(commands: Commands, at_once: int) -> Awaited[RunArgs]:
    slots = anyio.Semaphore(at_once, fast_acquire=True)

    async def serve(call: Call[RunArgs], run: Serving) -> dict[str, Any]:
        args, place, ties = call.args, run.place, call.ties
        cwd, relative = files.resolve(place.root, args.get("cwd") or ".")
        words, output = [args["cmd"], *args["args"]], args.get("output", "full")
        process = Process(call.n, Part.CHECK if ties.checks or ties.custom else Part.SCRIPT, "\n".join(words), relative)
        try:
            async with (
                place.enclosing(process, words, args.get("env", {})) as enclosure,
                place.running(process),
            ):
                run.begin()
                began_at = place.logged()
                with run.tracing.command(call, words) as span:
                    finished = await commands.run(
                        enclosure.argv,
                        cwd=cwd,
                        env=enclosure.env,
                        stdin=args.get("stdin"),
                        timeout=args.get("timeoutMs", _TIMEOUT_MS) / 1000,
                        output=int(output["tail"]) if isinstance(output, dict) else output,
                        cap=run.limits.stream_bytes,
                        mounts=enclosure.mounts,
                        unreadable=enclosure.unreadable,
                    )
                    span.exited(finished.exit_code)
                place.left_running(process, finished.background)
        finally:
            place.observe_named(process.text, relative)
        run.note(Saw(span=(began_at, place.logged())))
        return {"exitCode": finished.exit_code, "stdout": finished.stdout, "stderr": finished.stderr}

    return Awaited(RUN, serve, turn=lambda: slots)
