"""The loop of one run: commit outcomes, deliver them, hear what the script says next."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import anyio
from anyio.abc import TaskGroup

from fanfold.compiler import locate
from fanfold.contract.calls import WORKSPACE, Call, Outcome
from fanfold.contract.errors import FanfoldError, Halt, ScriptFault
from fanfold.contract.limits import MIB, size
from fanfold.contract.values import encode, json_size, plural, shorten
from fanfold.engine import endings, reads
from fanfold.engine.artifacts import Artifacts
from fanfold.engine.dispatch import Dispatch
from fanfold.engine.intake import Intake
from fanfold.engine.job import Job
from fanfold.engine.places import Places
from fanfold.engine.reuse import Reuse
from fanfold.engine.worktrees import Worktrees
from fanfold.sandbox import Message, Sandbox

_BATCH = 500
_BATCH_BYTES = MIB  # A batch waits in the sandbox's memory.
_POLL_SECONDS = 0.1


class Driver:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._journal = job.journal
        self._places = Places(job)
        self._artifacts = Artifacts(job)
        self._intake = Intake(job, self._artifacts)
        self._worktrees = Worktrees(job, self._places, lambda *place: self._reuse.survey(*place))
        self._reuse: Reuse = Reuse(job, self._places, self._worktrees)
        self._dispatch = Dispatch(job, self._places, self._worktrees, self._artifacts, self._wake, self.end)
        self._scope = anyio.CancelScope()
        self._woken: anyio.Event | None = None
        self._cause: Exception | None = None
        self._cursor = job.record.cursor
        self._uses_files = False
        self._with_base: list[Call] = []

    def end(self, cause: Exception) -> None:
        """Ends the run now, cancelling what is in flight. The first cause stands."""
        self._cause = self._cause or cause
        self._scope.cancel()

    async def run(self) -> dict[str, Any]:
        """Drives the run to its end, and returns how it ended, even if that could not be stored."""
        try:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._watch)
                    try:
                        self._sandbox = Sandbox(self._job.settings.limits, self._job.nursery)
                        try:
                            await self._drive(tasks)
                        finally:
                            self._sandbox.close()
                    except Exception as cause:
                        self.end(cause)
        finally:
            with anyio.CancelScope(shield=True):
                await self._dispatch.handlers.aclose()
                cause_of_end = self._cause or Halt("interrupted", "The process that ran it was stopped.")
                await self._worktrees.close(resumable=not isinstance(cause_of_end, endings.Ended | ScriptFault))
                await self._places.aclose()
                if self._job.ownership:  # The run may have moved them itself.
                    await reads.note_bases(self._with_base, self._job.workspace, self._journal)
                ending = self._conclude(cause_of_end)
        return ending

    def _conclude(self, cause: Exception) -> dict[str, Any]:
        ending = endings.describe(cause)
        if self._job.mode == "plan" and ending["status"] == "errored":
            ending["status"] = "planned"  # The amend would fail, but the plan has not.
        try:
            if self._job.mode != "plan":
                with suppress(ScriptFault):
                    self._dispatch.publish_rest()
            self._store(list(self._dispatch.ready))  # Paid for, although the script will not see them now.
            if ending["status"] == "completed":
                self._reuse.mark_leftovers()
            self._journal.record("ended", ending)
        except FanfoldError as error:
            return endings.describe(error)
        return ending

    async def _drive(self, tasks: TaskGroup) -> None:
        job, header = self._job, self._job.record.header
        if job.history.sources or job.record.files[WORKSPACE].snapshot:
            await self._places.open(WORKSPACE, job.workspace)
            await self._reuse.survey(WORKSPACE)
            await self._worktrees.take_up()
        identity = {"id": job.id, "chainId": header["chainId"]}
        if header["amendedFrom"]:
            identity["resumedFrom"] = header["amendedFrom"]
        context = {"args": header["args"], "run": identity, "epoch": header["epoch"], "seed": header["seed"]}
        await self._sandbox.start(job.program.code, context | {"dryRun": header["dryRun"]})
        await self._listen([None])
        await self._deliver(
            [
                (past.call, encode({**past.outcome, "at": past.at, "reused": bool(past.origin)}))
                for past in job.record.settled
                if past.outcome
            ]
        )
        while True:
            await self._deliver(self._store(await self._next_outcomes(tasks)))

    async def _next_outcomes(self, tasks: TaskGroup) -> list[tuple[Call, Outcome]]:
        """Reused outcomes come first, and no live call starts while there are any: the script may not need it."""
        dispatch = self._dispatch
        while self._reuse.pending:
            if turn := self._reuse.release_instant():
                if served := dispatch.serve_through(turn[0]):
                    return [(call, {**outcome, "at": turn[1]}) for call, outcome in served]
            elif dispatch.has_slow_calls and (sleep := self._reuse.release_sleep()):
                dispatch.add(sleep)
            else:
                return await self._reuse.next_outcomes(_BATCH)
        if self._job.mode == "plan":
            # A plan's artifacts go nowhere, and left unanswered they would hide all that follows.
            if (artifact := dispatch.next_artifact) and (served := dispatch.serve_through(artifact)):
                return served
            raise endings.Ended("planned")
        if self._uses_files and WORKSPACE not in self._places:
            await self._places.open(WORKSPACE, self._job.workspace)
        while True:
            dispatch.start(tasks, _BATCH)
            if dispatch.ready:
                # After each live outcome, a call may come whose reused outcome must go ahead of the rest.
                count = 1 if self._job.history.sources else min(len(dispatch.ready), _BATCH)
                return [dispatch.ready.popleft() for _ in range(count)]
            self._journal.commit()
            if not dispatch.busy:
                await self._check_stuck()
            if not dispatch.ready and not dispatch.has_unserved:
                self._woken = anyio.Event()
                await self._woken.wait()

    async def _check_stuck(self) -> None:
        dispatch = self._dispatch
        if dispatch.halt:
            raise dispatch.halt
        if not dispatch.questions.waiting:
            await self._sandbox.deliver(["null"])
            await self._listen([None])
        self.read_requests()
        if not self._job.attended and not dispatch.busy:
            count = plural(len(dispatch.questions.waiting), "question")
            raise Halt("needs-answer", f"The run has {count} for you. Answer, then resume it.")

    def _store(self, outcomes: list[tuple[Call, Outcome]]) -> list[tuple[Call, str]]:
        now = int(time.time() * 1000)
        stored = [(call, self._journal.append("outcome", {"at": now, **outcome}, call.n)) for call, outcome in outcomes]
        self._journal.commit()
        return stored

    async def _deliver(self, outcomes: Sequence[tuple[Call, str]]) -> None:
        calls: list[Call | None] = []
        lines, length = [], 0
        for index, (call, text) in enumerate(outcomes, 1):
            calls.append(call)
            lines.append(f'{{"n":{call.n},{text[1:]}')
            length += len(text)
            if index == len(outcomes) or length > _BATCH_BYTES:
                await self._sandbox.deliver(lines)
                await self._listen(calls)
                calls, lines, length = [], [], 0

    async def _listen(self, delivered: Sequence[Call | None]) -> None:
        """Takes what the script says until it has come to rest after each of these."""
        rests = 0
        if delivered[0]:
            self._reuse.received(delivered[0])
        while True:
            for message in await self._sandbox.receive():
                if message:
                    self._hear(message)
                elif (rests := rests + 1) == len(delivered):
                    return
                elif call := delivered[rests]:
                    self._reuse.received(call)
            self._journal.commit()

    def _hear(self, message: Message) -> None:
        try:
            match message.type:
                case "call":
                    self._take(self._intake.call(message))
                case "cancel":
                    for call in self._dispatch.cancel(message.body.get("agent")):
                        self._reuse.received(call)
                case "return":
                    self._return(message.body.get("result"))
                case "throw":
                    self._throw(message.body)
                case "stuck":
                    raise ScriptFault("Deadlock", _deadlock(message.body.get("channels")))
                case _:
                    self._intake.note(message)
        except ScriptFault as fault:
            if fault.line is None:
                fault.line, fault.column = self._intake.position(message.site)
            raise

    def _take(self, call: Call) -> None:
        self._uses_files |= call.kind not in ("sleep", "artifact.markdown")
        self._dispatch.handlers.verifying.hear(call)
        if recorded := self._job.record.calls.get(call.n):
            if recorded.call.key != call.key:
                raise ScriptFault("ReplayMismatch", _mismatch(recorded.call, call))
            if not self._reuse.restore(recorded):
                self._dispatch.add(recorded.call)
        else:
            decision = self._reuse.decide(call)
            self._journal.append("call", call.to_json() | decision, call.n)
            if "reuse" not in decision:
                self._dispatch.add(call)
        if "base" in call.args:
            self._with_base.append(call)

    def _return(self, result: Any) -> NoReturn:
        limit = "snippet_result_bytes" if self._job.mode == "snippet" else "result_bytes"
        if (length := json_size(result)) > (cap := getattr(self._job.settings.limits, limit)):
            advice = "Return less, and put the rest in a file."
            raise ScriptFault(
                "WorldReadCapExceeded", f"The return value is {size(length)}, over {size(cap)} ({limit}). {advice}"
            )
        self._artifacts.check_all_declared()
        raise endings.Ended("planned") if self._job.mode == "plan" else endings.Ended("completed", result)

    def _throw(self, thrown: dict[str, Any]) -> NoReturn:
        text = shorten(str(thrown.get("message")), 20_000)
        if "InternalError: out of memory" in text:
            raise self._sandbox.out_of_memory()
        frames = (locate(self._job.program, *frame) for frame in self._sandbox.position(str(thrown.get("stack"))))
        raise ScriptFault(shorten(str(thrown.get("code")), 100), text, *next(filter(None, frames), ()))

    def _wake(self) -> None:
        if self._woken:
            self._woken.set()

    async def _watch(self) -> None:
        while self._job.ownership:
            try:
                self._job.ownership.beat()
                self.read_requests()
            except (FanfoldError, OSError) as error:
                self.end(error)
            await anyio.sleep(_POLL_SECONDS)

    def read_requests(self) -> None:
        """Acts on the answers and the requests to stop that others have added to the journal."""
        if self._journal.written_by_others():
            for entry in list(self._journal.read(self._cursor, only=("answer", "stop"))):
                self._cursor = entry.seq
                if entry.type == "answer":
                    self._dispatch.questions.answered(entry.data)
                else:
                    self.end(Halt(entry.data["reason"], entry.data["message"]))


def _deadlock(channels: Any) -> str:
    if not (isinstance(channels, list) and channels):
        return (
            "The script waits on a promise that nothing will settle, with no call in flight. Check each `new Promise`."
        )
    names = shorten(", ".join(sorted({f'"{name}"' for name in channels})), 500)
    return (
        f"Every branch is waiting, and nothing will send to or close these channels: {names}. Close each when its "
        "senders are done."
    )


def _mismatch(recorded: Call, made: Call) -> str:
    old, new = (f"{call.kind} {shorten(encode(call.args), 500)}" for call in (recorded, made))
    return (
        f"On replay, call {made.n} differs from the journal. Amend the run to keep its finished work.\n- {old}\n+ {new}"
    )
