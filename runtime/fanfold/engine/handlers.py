"""Which handler serves which call. A handler takes a call, and returns its value or raises CallFailed."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import anyio

from fanfold.contract.calls import Call
from fanfold.contract.errors import CallFailed
from fanfold.contract.values import utf8
from fanfold.engine import reads
from fanfold.engine.artifacts import Artifacts
from fanfold.engine.asks import Asks
from fanfold.engine.budget import Budget
from fanfold.engine.commands import SILENT_SUCCESS, CommandCalls
from fanfold.engine.job import Job
from fanfold.engine.places import Places
from fanfold.engine.questions import Questions
from fanfold.models.samples import Samples
from fanfold.workspace import files
from fanfold.workspace.commands import Commands

_INSTANT = ("read", "exists", "artifact.markdown", "artifact.file")
_PRETENDED = ("ask", "askUser", "run", "write", "sleep")


class Handlers:
    def __init__(
        self, job: Job, places: Places, artifacts: Artifacts, questions: Questions, check_halt: Callable[[], None]
    ) -> None:
        self._job = job
        self._limits = job.settings.limits
        self._places = places
        self._artifacts = artifacts
        self._questions = questions
        self._budget = Budget(job)
        self._processes = Commands()
        self._commands = CommandCalls(job, self._processes, check_halt)
        self._searches = anyio.Semaphore(self._limits.commands_at_once, fast_acquire=True)
        # A sleep may be the timeout of a call that a resume starts again, so then it starts again too.
        self._restarts_work = any(not r.outcome and r.call.kind != "sleep" for r in job.record.calls.values())
        self.asks = Asks(job, self._budget, questions, self._processes, check_halt)

    def is_instant(self, call: Call) -> bool:
        """Whether the call is served without waiting, and changes nothing outside the journal."""
        return call.kind in _INSTANT or "invalid" in call.args or (self._job.mode == "dry" and call.kind in _PRETENDED)

    def at_once(self, call: Call) -> Any:
        if "invalid" in call.args:
            raise CallFailed("InvalidArgument", call.args["invalid"])
        if call.kind in ("read", "exists"):
            value = reads.at_once(call, place := self._places[call.place], self._limits)
            if value is not False and (real := files.resolve(place.root, call.args["path"])[1]) != call.args["path"]:
                self._job.journal.append("saw", {"paths": [real]}, call.n)  # The far end of a link.
            return value
        if call.kind.startswith("artifact."):
            return self._artifacts.publish(call, self._job.workspace)
        return self._pretend(call)

    def _pretend(self, call: Call) -> Any:
        if call.kind == "write":
            files.resolve(self._places[call.place].root, call.args["path"])
        if call.kind in ("write", "sleep"):
            return None
        self._budget.pretend()
        return SILENT_SUCCESS if call.kind == "run" else Samples(call.n, call.args.get("schema")).value()

    async def serve(self, call: Call) -> Any:
        args = call.args
        match call.kind:
            case "ask":
                return await self.asks.answer(call, self._places[call.place])
            case "run":
                return await self._commands.run(call, self._places[call.place])
            case "askUser":
                return await self._questions.put(call, args["question"], args.get("schema"))
            case "write":
                content, cap = utf8(args["content"]), self._limits.file_bytes
                return await self._places[call.place].write(call.n, args["path"], lambda: content, cap)
            case "sleep":
                earlier = None if self._restarts_work else self._job.record.calls.get(call.n)
                return await anyio.sleep(max(0, args["ms"] / 1000 - (time.time() - earlier.time if earlier else 0)))
        async with self._searches:
            return await reads.look(call, self._places[call.place].root, self._limits)

    async def aclose(self) -> None:
        await self._processes.aclose()
        self.asks.close()
