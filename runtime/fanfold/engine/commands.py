"""`world.run`, and the care that a `once` command needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import anyio

from fanfold.contract.calls import Call
from fanfold.contract.errors import CallFailed, Halt
from fanfold.engine.job import Job
from fanfold.replay.decide import selects
from fanfold.replay.history import CUT_SHORT, in_doubt, succeeded
from fanfold.replay.record import Recorded
from fanfold.workspace import files
from fanfold.workspace.commands import Commands
from fanfold.workspace.place import Place

SILENT_SUCCESS = {"exitCode": 0, "stdout": "", "stderr": ""}
_TIMEOUT_MS = 300_000


class CommandCalls:
    def __init__(self, job: Job, commands: Commands, check_halt: Callable[[], None]) -> None:
        self._job = job
        self._commands = commands
        self._check_halt = check_halt
        self._slots = anyio.Semaphore(job.settings.limits.commands_at_once, fast_acquire=True)
        self._once_locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._done: dict[str, Any] = {}
        self._doubtful: set[str] = set()
        for recorded in (*(offer.recorded for offer in job.history.once.values()), *job.record.calls.values()):
            self._recall(recorded)
        # The user's word covers what was in doubt when it was given, not a later timeout.
        self._excusable = set(self._doubtful)

    def _recall(self, recorded: Recorded) -> None:
        if recorded.call.kind == "run" and (name := recorded.call.args.get("once")):
            if recorded.outcome and succeeded(recorded):
                self._done[name] = recorded.outcome["value"]
            elif in_doubt(recorded):
                self._doubtful.add(name)
            elif recorded.outcome:
                self._doubtful.discard(name)

    async def run(self, call: Call, place: Place) -> Any:
        if not (name := call.args.get("once")):
            return await self._execute(call, place)
        async with self._once_locks[name]:
            if name not in self._done and name in self._doubtful and self._is_assumed_done(call, name):
                self._done[name] = SILENT_SUCCESS
            if name in self._done:
                return self._done[name]
            try:
                result = await self._execute(call, place)
            except CallFailed as error:
                if error.code in CUT_SHORT:
                    self._doubtful.add(name)
                raise
            if result["exitCode"] == 0:
                self._done[name] = result
            return result

    def _is_assumed_done(self, call: Call, name: str) -> bool:
        rulings = self._job.rulings
        if name in self._excusable and (selects(rulings.assume_done, call) or selects(rulings.redo, call)):
            self._excusable.discard(name)
            self._doubtful.discard(name)
            return selects(rulings.assume_done, call)
        message = (
            f'The once command "{name}" ({call.name}) was cut short, so nobody knows whether it took effect. Find out, '
            f"then resume with --redo {call.id} to run it again, or with --assume-done {call.id} if it did."
        )
        raise Halt("needs-answer", message)

    async def _execute(self, call: Call, place: Place) -> dict[str, Any]:
        args = call.args
        cwd, relative = files.resolve(place.root, args.get("cwd") or ".")
        output = args.get("output", "full")
        try:
            async with self._slots, place.running(call.n):
                self._check_halt()
                self._job.journal.append("began", {}, call.n)
                self._job.journal.commit(sync="once" in args)
                finished = await self._commands.run(
                    [args["cmd"], *args["args"]],
                    cwd=cwd,
                    env=args.get("env", {}),
                    stdin=args.get("stdin"),
                    timeout=args.get("timeoutMs", _TIMEOUT_MS) / 1000,
                    output=int(output["tail"]) if isinstance(output, dict) else output,
                    cap=self._job.settings.limits.stream_bytes,
                )
        finally:
            place.observe_named("\n".join([args["cmd"], *args["args"]]), relative)
        return {"exitCode": finished.exit_code, "stdout": finished.stdout, "stderr": finished.stderr}
