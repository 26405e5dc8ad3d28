"""The loop of one run: commit outcomes, deliver them, hear what the script says next."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any, NoReturn

import anyio
from anyio.abc import TaskGroup
from msgspec import to_builtins
from msgspec.structs import replace

from fanfold.compiler import locate
from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.diagnostics import NOWHERE, Position
from fanfold.contract.entries import Answer, Ended, Notice, Outcome, Saw, Stop
from fanfold.contract.errors import FanfoldError, Halt, ScriptFault, unanswered
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.contract.limits import size
from fanfold.contract.program import WHOLE
from fanfold.contract.values import json_size, shorten
from fanfold.engine import endings, mismatches
from fanfold.engine.dispatch import Settled
from fanfold.engine.job import Job
from fanfold.engine.loose_ends import LooseEnds, failed_late
from fanfold.engine.parts import Parts
from fanfold.sandbox import Message, Sandbox
from fanfold.workspace.tracked_place import TrackedPlace

_BATCH = 500
_POLL_SECONDS = 0.1


class Driver:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._journal = job.journal
        self._parts = parts = Parts(job, self._wake, self.end)
        self._places = parts.places
        self._intake = parts.intake
        self._reuse = parts.reuse
        self._dispatch = parts.dispatch
        self._loose_ends = LooseEnds()
        self._scope = anyio.CancelScope()
        self._woken: anyio.Event | None = None
        self._cause: Exception | None = None
        self._cursor = job.past.cursor
        self._uses_files = self._sees_ignored = False
        self._bases: dict[str, list[int]] = {}
        """By git revision: the calls that name it."""

    def end(self, cause: Exception) -> None:
        """Ends the run now, cancelling what is in flight. The first cause stands."""
        self._cause = self._cause or cause
        self._scope.cancel()

    async def run(self) -> Ended:
        """Drives the run to its end, and returns how it ended, even if that could not be stored."""
        with self._parts.tracing.run(resumed=self._job.resumed) as span:
            async with self._parts.cluster.in_use() if self._parts.cluster else nullcontext():
                span.ended(ending := await self._run())
        return ending

    async def _run(self) -> Ended:
        try:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._watch)
                    self._reuse.tasks = self._parts.outfit.tasks = tasks
                    try:
                        self._sandbox = Sandbox(self._job.settings.limits, self._job.nursery)
                        try:
                            await self._drive(tasks)
                        except (endings.Finished, ScriptFault, Halt) as cause:
                            await self._after_rehearsal(cause)
                            raise
                        finally:
                            self._sandbox.close()
                    except Exception as cause:
                        self.end(cause)
        finally:
            with anyio.CancelScope(shield=True):
                await self._parts.table.aclose()
                await self._parts.rechecks.aclose()
                cause_of_end = self._cause or Halt("interrupted", "The process that ran it was stopped.")
                resumable = not isinstance(cause_of_end, endings.Finished | ScriptFault)
                with suppress(FanfoldError):
                    await self._parts.lending.take_back(completed=isinstance(cause_of_end, endings.Finished))
                if isinstance(cause_of_end, endings.Finished):
                    await self._reuse.finish()
                await self._parts.worktrees.close(keep_work=self._job.mode == "live", resumable=resumable)
                if (
                    self._job.ownership
                    and self._sees_ignored
                    and isinstance(workspace := self._places[WORKSPACE], TrackedPlace)
                ):
                    await self._parts.ignored.record(workspace)
                await self._places.aclose()
                if self._job.ownership:
                    await self._note_bases()
                ending = self._conclude(cause_of_end)
        return ending

    async def _after_rehearsal(self, cause: Exception) -> None:
        if (pretender := self._job.pretender) and self._job.explore:
            fault = cause if isinstance(cause, ScriptFault) else None
            excuses = [pretender.excuse()] if fault else []
            for message in filter(
                None, excuses + await self._job.explore(pretender, fault.position if fault else NOWHERE)
            ):
                self._journal.append(Notice(message))

    async def _note_bases(self) -> None:
        """The run may have moved them itself, which an amend must not take for a change."""
        for base, calls in self._bases.items():
            if commits := await self._places[WORKSPACE].revision(base):
                for n in calls:
                    self._journal.append(Saw(base=commits), n)

    def _conclude(self, cause: Exception) -> Ended:
        ending = endings.describe(cause)
        if self._job.mode == "plan" and ending.status == "errored":
            ending.status = "planned"  # The amend would fail, but the plan has not.
        try:
            if self._job.mode != "plan":
                with suppress(ScriptFault):
                    self._dispatch.publish_rest()
            self._store(list(self._dispatch.ready))  # Paid for, although the script will not see them now.
            if ending.status == "completed":
                self._reuse.mark_outdated()
                for call, outcome in self._dispatch.ready:
                    if outcome.error and outcome.error.code != "Cancelled":
                        self._journal.append(failed_late(call, outcome.error))
                if notice := self._loose_ends.notice():
                    self._journal.append(notice)
            if ending.status == "stopped":
                self._parts.forecaster.update()
            self._journal.store(ending)
        except FanfoldError as error:
            return endings.describe(error)
        return ending

    async def _drive(self, tasks: TaskGroup) -> None:
        job = self._job
        if job.history.sources or job.past.files[WORKSPACE].snapshot:
            workspace = await self._places.open_workspace()
            await self._parts.surveys.open(WORKSPACE, workspace, lambda _: workspace)
            await self._parts.rewinder.take_out()
            await self._parts.worktrees.take_up()
        if job.program.has_agents:
            self._parts.briefing.open(job.workspace if job.settings.instructions else None)
        try:
            await self._replay()
        except endings.Finished:
            self._require_made(len(job.past.calls), "It returned first.")
            raise
        except ScriptFault as fault:
            self._require_made(
                len(job.past.calls), f"It failed first, with {fault.code}: {shorten(fault.message, 500)}"
            )
            raise
        self._require_made(len(job.past.calls))
        while True:
            await self._deliver(self._store(await self._next_outcomes(tasks)))

    async def _replay(self) -> None:
        """Starts the script, and brings it to where the journal leaves off."""
        job, header = self._job, self._job.past.header
        identity = {"id": header.run_id, "chainId": header.chain_id}
        if header.amended_from:
            identity["resumedFrom"] = header.amended_from
        context = {"args": header.args, "run": identity, "epoch": header.epoch, "seed": header.seed}
        context |= {"dryRun": header.dry_run, "plainSummaries": header.plain_summaries}
        context |= {"functions": job.program.functions, "tokenTarget": header.token_target}
        if WHOLE in header.args:
            context["args"] = header.args[WHOLE]
        elif job.program.dialect != "fanfold" and not header.args:
            del context["args"]
        await self._sandbox.start(job.prelude, job.program.code, context)
        await self._listen([None])
        await self._deliver([(past.call, past.outcome) for past in job.past.settled if past.outcome])

    def _require_made(self, n: int, instead: str = "It was waiting for something else.") -> None:
        if self._intake.made < n:
            raise mismatches.unmade(self._job.past.calls[self._intake.made + 1].call, instead)

    async def _next_outcomes(self, tasks: TaskGroup) -> list[Settled]:
        """Reused outcomes come first, and no live call starts while there are any: the script may not need it."""
        dispatch = self._dispatch
        while self._reuse.pending:
            if self._reuse.awaits_recheck:
                if dispatch.ready:  # What follows from it may need a recheck too, and they can go side by side.
                    return [dispatch.ready.popleft()]
                await self._wait()
            elif turn := self._reuse.release_instant():
                await self._parts.lending.lend()
                if served := dispatch.serve_through(turn[0]):
                    return [(call, replace(outcome, at=turn[1])) for call, outcome in served]
            elif dispatch.has_slow_calls and self._reuse.release_beside_live_call():
                continue
            elif outcomes := await self._reuse.next_outcomes(_BATCH):
                return outcomes
        if self._job.mode == "plan":
            # A plan's artifacts go nowhere, and left unanswered they would hide all that follows.
            if (artifact := dispatch.next_artifact) and (served := dispatch.serve_through(artifact)):
                return served
            if served := await dispatch.look_up():
                return served
            raise endings.Finished(Ended("planned"))
        if self._uses_files and WORKSPACE not in self._places:
            await self._places.open_workspace()
        await self._parts.lending.lend()
        if self._parts.cluster and dispatch.has_slow_calls:
            await self._parts.cluster.connect()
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
                await self._wait()

    async def _wait(self) -> None:
        self._journal.commit()
        self._woken = anyio.Event()
        await self._woken.wait()

    async def _check_stuck(self) -> None:
        questions = self._parts.questions
        self._parts.halting.check()
        if not questions.waiting:
            await self._sandbox.nudge()
            await self._listen([None])
        self.read_requests()
        if not self._job.attended and not self._dispatch.busy:
            raise Halt("needs-answer", unanswered(len(questions.waiting)))

    def _store(self, outcomes: list[Settled]) -> list[Settled]:
        for call, outcome in outcomes:
            if call.kind.role is Role.ASKS and not outcome.reused:
                earlier = self._job.history.work(call.continues)[1]
                outcome.output_tokens = earlier.output + self._parts.budget.spent_by(call.n).output
            self._journal.append(outcome, call.n)
        self._parts.briefing.note_reuse(outcomes)
        self._journal.commit()
        return outcomes

    async def _deliver(self, outcomes: Sequence[Settled]) -> None:
        unsent, sent = (_for_script(call.n, outcome) for call, outcome in outcomes), 0
        while sent < len(outcomes):
            count = await self._sandbox.deliver(unsent)
            await self._listen([call for call, _ in outcomes[sent : sent + count]])
            sent += count

    async def _listen(self, delivered: Sequence[Call[Any] | None]) -> None:
        """Takes what the script says until it has come to rest after each of these."""
        rests = 0
        self._receive(delivered[0])
        while True:
            for message in await self._sandbox.receive():
                if message:
                    await self._hear(message)
                elif (rests := rests + 1) == len(delivered):
                    return
                else:
                    self._receive(delivered[rests])
            self._journal.commit()

    def _receive(self, call: Call[Any] | None) -> None:
        if call:
            self._require_made(call.n)
            self._loose_ends.received(call)
            self._parts.tracing.received(call)
            self._reuse.received(call)

    async def _hear(self, message: Message) -> None:
        try:
            match message.type:
                case "call":
                    await self._take(self._intake.call(message))
                case "cancel":
                    await self._reuse.settle(message.body.get("agent"))
                    self._loose_ends.cancelled(message.body.get("agent"))
                    for call in self._dispatch.cancel(message.body.get("agent")):
                        self._reuse.received(call)
                case "return":
                    self._return(message.body.get("result"))
                case "throw":
                    self._throw(message.body)
                case "notice":
                    self._intake.notice(message, self._thrown_at(message.body))
                case "stuck":
                    raise ScriptFault("Deadlock", _deadlock(message.body.get("channels")))
                case _:
                    self._intake.note(message)
        except ScriptFault as fault:
            if fault.position.line is None:
                fault.position = self._job.program.position(message.site)
            raise

    async def _take(self, call: Call[Any]) -> None:
        self._uses_files |= call.kind.uses_files
        self._parts.verifying.hear(call)
        self._parts.worktrees.hear(call)
        self._loose_ends.made(call)
        if self._job.pretender:
            self._job.pretender.made(call)
        self._parts.tracing.made(call)
        if past := self._job.past.calls.get(call.n):
            if past.call.key != call.key:
                raise mismatches.differs(past.call, call)
            await self._reuse.take_again(past)
        else:
            await self._reuse.take_new(call)
        self._sees_ignored |= call.kind.reuse is not Rule.GLANCE
        if base := call.sight.base:
            self._bases.setdefault(base, []).append(call.n)

    def _return(self, result: Any) -> NoReturn:
        limit = "snippet_result_bytes" if self._job.mode == "snippet" else "result_bytes"
        if (length := json_size(result)) > (cap := getattr(self._job.settings.limits, limit)):
            advice = "Return less, and put the rest in a file."
            raise ScriptFault(
                "WorldReadCapExceeded", f"The return value is {size(length)}, over {size(cap)} ({limit}). {advice}"
            )
        self._parts.artifacts.check_all_declared()
        raise endings.Finished(Ended("planned") if self._job.mode == "plan" else Ended("completed", result))

    def _throw(self, thrown: dict[str, Any]) -> NoReturn:
        text = shorten(str(thrown.get("message")), 20_000)
        if text.partition("\n")[0] == "InternalError: out of memory" and "stack" in thrown:
            raise self._sandbox.out_of_memory()
        raise ScriptFault(shorten(str(thrown.get("code")), 100), text, self._thrown_at(thrown) or NOWHERE)

    def _thrown_at(self, thrown: dict[str, Any]) -> Position | None:
        frames = (locate(self._job.program, *frame) for frame in self._sandbox.position(str(thrown.get("stack"))))
        return next(filter(None, frames), None)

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
            for entry in list(self._journal.read(self._cursor, only=(Answer, Stop))):
                self._cursor = entry.seq
                match entry.fact:
                    case Answer() as answer:
                        self._parts.questions.answered(answer)
                    case Stop() as stop:
                        self.end(Halt(stop.reason, stop.message))


def _for_script(n: int, outcome: Outcome) -> dict[str, Any]:
    """An outcome as the prelude takes it. Stored preludes read these fields, so none can ever change."""
    told = {"n": n, "at": outcome.at}
    if outcome.error:
        told["error"] = to_builtins(outcome.error)
    else:
        told["value"] = outcome.value
    if outcome.reused:
        told["reused"] = True
    if outcome.output_tokens:
        told["outputTokens"] = outcome.output_tokens
    return told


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
