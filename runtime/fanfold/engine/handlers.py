"""Which handler serves which call. A handler takes a call, and returns its value or raises CallFailed."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio

from fanfold.contract.calls import WORKSPACE, Call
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
from fanfold.engine.verifying import Verifying
from fanfold.engine.worktrees import Worktrees
from fanfold.models.samples import Samples
from fanfold.workspace import files
from fanfold.workspace.commands import Commands
from fanfold.workspace.place import Place
from fanfold.workspace.predicates import jq_problem

_READS = ("read", "exists")
_PRETENDED: dict[str, Any] = {
    **dict.fromkeys(("ask", "askUser", "write", "sleep", "worktree", "worktree.discard", "verify.restore")),
    "run": SILENT_SUCCESS,
    "worktree.diff": "",
    "worktree.merge": {"merged": True, "changed": [], "conflicts": []},
    "verify.account": {"costUsd": 0, "putBack": [], "changes": {}},
    "verify.sequel": {"overtaken": False, "changes": {}},
    "verify.clock": 0,
}
"""The calls that a dry run skips, with their values."""


class Handlers:
    def __init__(
        self,
        job: Job,
        places: Places,
        worktrees: Worktrees,
        artifacts: Artifacts,
        questions: Questions,
        check_halt: Callable[[], None],
    ) -> None:
        self._worktrees = worktrees
        self._job = job
        self._limits = job.settings.limits
        self._places = places
        self._artifacts = artifacts
        self._questions = questions
        self._budget = Budget(job)
        self._processes = Commands()
        self._commands = CommandCalls(job, self._processes, check_halt)
        self._searches = anyio.Semaphore(self._limits.commands_at_once, fast_acquire=True)
        # A sleep may be the timeout of a call that a resume starts again, so then time spent stopped does not count.
        self._restarts_work = any(not r.outcome and r.call.kind != "sleep" for r in job.record.calls.values())
        self.asks = Asks(job, self._budget, questions, self._processes, check_halt)
        self._read_at_once: list[str] = []
        self.verifying = Verifying(job, places, self._budget)

    def is_instant(self, call: Call) -> bool:
        """Whether the call is served without waiting, and changes nothing outside the journal."""
        dry = self._job.mode == "dry"
        if call.kind in _READS and (dry or call.place == WORKSPACE):
            return True
        return call.kind.startswith("artifact.") or "invalid" in call.args or (dry and call.kind in _PRETENDED)

    def at_once(self, call: Call) -> Any:
        if "invalid" in call.args:
            raise CallFailed("InvalidArgument", call.args["invalid"])
        if call.kind in _READS:
            return self._read(call, self._job.workspace, self._read_at_once)
        if call.kind.startswith("artifact."):
            return self._artifacts.publish(call, self._job.workspace)
        if call.kind == "write":
            files.resolve(self._job.workspace, call.args["path"])
        if call.kind in ("ask", "askUser", "run"):
            self._budget.pretend()
        return (
            Samples(call.n, call.args.get("schema")).value() if call.kind.startswith("ask") else _PRETENDED[call.kind]
        )

    def _read(self, call: Call, root: Path, seen: list[str]) -> Any:
        value = reads.at_once(call, root, self._limits, seen)
        if seen[-1] != call.args["path"]:
            self._job.journal.append("saw", {"paths": seen[-1:]}, call.n)  # The far end of a link.
        return value

    def note_reads(self) -> None:
        """Records the state of the files that `at_once` has just read, in one event for them all."""
        if self._read_at_once:
            self._places[WORKSPACE].versions(self._read_at_once)
            self._read_at_once.clear()

    async def serve(self, call: Call) -> Any:
        args = call.args
        match call.kind:
            case "askUser":
                return await self._questions.put(call, args["question"], args.get("schema"))
            case "sleep":
                return await anyio.sleep(max(0, args["ms"] / 1000 - self._slept(call)))
            case "worktree":
                return await self._worktrees.create(call)
            case "worktree.merge":
                return await self._worktrees.merge(call)
            case "worktree.discard":
                return await self._worktrees.discard(args["name"])
            case "verify.clock":
                return self.verifying.clock(call)
            case "verify.jq":
                async with self._searches:
                    return await jq_problem(args["filter"], args["text"])
        async with self._worktrees.using(call.place) as place:
            await self.verifying.rescue(call.place, place)
            return await self._serve_in(place, call)

    def _slept(self, call: Call) -> float:
        if earlier := self._job.record.calls.get(call.n):
            return self._job.running_since(earlier.time) if self._restarts_work else time.time() - earlier.time
        return 0

    async def _serve_in(self, place: Place, call: Call) -> Any:
        match call.kind:
            case "ask":
                async with self.verifying.guarding(call, place):
                    return await self.asks.answer(call, place, self._worktrees.linked(call.place))
            case "run":
                return self.verifying.checked(call, await self._commands.run(call, place))
            case "write":
                content = utf8(call.args["content"])
                return await place.write(call.n, call.args["path"], lambda: content, self._limits.file_bytes)
            case "read" | "exists":
                seen: list[str] = []
                try:
                    return self._read(call, place.root, seen)
                finally:
                    place.versions(seen)
            case "worktree.diff":
                return await self._worktrees.diff(call.place)
            case "verify.account":
                return await self.verifying.account(call, place)
            case "verify.sequel":
                return await self.verifying.sequel(call, place)
            case "verify.restore":
                return await self.verifying.restore(call, place, call.args["versions"])
        async with self._searches:
            await reads.note_bases([call], place.root, self._job.journal)
            return await reads.look(call, place.root, self._limits)

    async def aclose(self) -> None:
        await self._processes.aclose()
        self.asks.close()
