"""Live asks: finds each its conversation and tools, and holds it to the concurrency, its timeout and the budget."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anyio

from fanfold.agents import prompts
from fanfold.agents.conversation import Conversation, Progress
from fanfold.agents.loop import Ask
from fanfold.agents.tools import Toolbox
from fanfold.contract.calls import Call, Ref
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.contract.values import well_formed
from fanfold.engine.budget import Budget
from fanfold.engine.job import Job
from fanfold.engine.questions import Questions
from fanfold.models.gateway import Meter
from fanfold.workspace import copies
from fanfold.workspace.commands import Commands
from fanfold.workspace.confinement import can_confine, package_caches
from fanfold.workspace.place import Place

_KEPT_CONVERSATIONS = 64


class Asks:
    def __init__(
        self, job: Job, budget: Budget, questions: Questions, commands: Commands, check_halt: Callable[[], None]
    ) -> None:
        self._job = job
        self._budget = budget
        self._questions = questions
        self._commands = commands
        self._check_halt = check_halt
        self._slots = anyio.CapacityLimiter(job.settings.concurrency)
        self._links: dict[Ref, tuple[Ref | None, Ref | None]] = {}
        self._recent: dict[Ref | None, Conversation] = {}
        """By the ask that each ended with. Older ones are read back from the journal if they are needed."""
        self._scratch: Path | None = None

    def expect(self, call: Call) -> None:
        """Notes an ask's place in its conversation, which later asks pass through even if it never begins."""
        self._links[Ref(self._job.id, call.n)] = call.after, call.continues

    async def answer(self, call: Call, place: Place, linked: Sequence[Path]) -> Any:
        """`linked` are the folders that a worktree shares with the workspace."""
        holding = True
        await self._slots.acquire()

        async def escalate(tool_use: str, question: str) -> str:
            nonlocal holding
            with _paused(timeout):  # A wait for a person holds up no other agent.
                holding = False
                self._slots.release()
                answer = await self._questions.put(call, question, tool_use=tool_use)
                await self._slots.acquire()
                holding = True
            return str(answer)

        try:
            self._check_halt()
            self._budget.admit(call.n)
            self._job.journal.append("began", {}, call.n)
            with anyio.move_on_after(call.args.get("timeoutMs", math.inf) / 1000) as timeout:
                return await self._converse(call, place, linked, timeout, escalate)
            message = (
                f'Agent "{call.name}" did not answer within {call.args["timeoutMs"]:g} ms. Raise `timeoutMs`, or ask '
                "for less."
            )
            raise CallFailed("Timeout", message)
        finally:
            if holding:
                self._slots.release()

    async def _converse(
        self, call: Call, place: Place, linked: Sequence[Path], timeout: anyio.CancelScope, escalate: Any
    ) -> Any:
        job, persona, journal = self._job, call.args["agent"], self._job.journal
        model, access = persona.get("model") or job.settings.model, persona["tools"]
        place.observe_named(f"{call.args['text']}\n{persona['system']}")
        conversation = self._conversation(call)
        with _paused(timeout):
            await job.gateway.prepare(model)
        # What a loop's worker left running could change the files under the check, or answer in their place.
        commands = Commands() if "check" in call.args else self._commands
        ask = Ask(
            agent=call.name,
            model=model,
            system=well_formed(prompts.system(persona["system"], access)),
            tools=prompts.tools(
                access, shell=access == "full" or self._confined, searches=int(persona.get("webSearch", 0))
            ),
            text=call.args["text"],
            schema=call.args.get("schema"),
            conversation=conversation,
            toolbox=Toolbox(
                call=call.n,
                place=place,
                commands=commands,
                limits=job.settings.limits,
                scratch=partial(self._scratch_of, persona["index"]),
                writable=partial(self._writable, [place.root, *linked], access),
                saw=lambda seen: journal.record("saw", seen, call.n),
            ),
            gateway=job.gateway,
            meter=Meter(
                check=self._budget.check,
                spent=partial(self._budget.spend, call.n),
                delayed=lambda why, seconds: journal.record(
                    "waiting", {"model": model, "why": why, "seconds": seconds}, call.n
                ),
                paused=partial(_paused, timeout),
            ),
            limits=job.settings.limits,
            record=lambda type, data: journal.record(type, data, call.n),
            escalate=escalate,
        )
        try:
            return await ask.answer()
        finally:
            self._recent[Ref(job.id, call.n)] = conversation
            if len(self._recent) > _KEPT_CONVERSATIONS:
                del self._recent[next(iter(self._recent))]
            if commands is not self._commands:
                await commands.aclose()

    def _conversation(self, call: Call) -> Conversation:
        """The conversation as this ask left it, or as it finds it."""
        job, own = self._job, Ref(self._job.id, call.n)
        resumed = call.n in job.record.calls and job.record.calls[call.n].began
        if call.after in self._recent and not call.continues and not resumed:
            conversation = self._recent.pop(call.after)
            conversation.ask = Progress()
            return conversation
        conversation = Conversation()
        steps = self._steps(own)
        for ref, begins in steps if call.n in job.record.calls else steps[:-1]:
            if begins:
                conversation.ask = Progress()
            for entry in job.conversation(ref):
                conversation.apply(entry.type, entry.data)
        if call.n not in job.record.calls and not call.continues:
            conversation.ask = Progress()
        return conversation

    def _steps(self, ref: Ref | None) -> list[tuple[Ref, bool]]:
        """The calls that hold a conversation, in order, each with whether an ask begins in it."""
        steps = []
        while ref:
            if ref in self._links:
                after, continues = self._links[ref]
            else:
                job = self._job
                if (recorded := job.record.calls[ref.n] if ref.run == job.id else job.history.find(ref)) is None:
                    message = (
                        f"An agent's conversation was in run {ref.run}, which cannot be read. Amend this run to do "
                        "that work again."
                    )
                    raise FanfoldError("JournalDamaged", message)
                after, continues = recorded.call.after, recorded.call.continues
            steps.append((ref, continues is None))
            ref = continues or after
        return steps[::-1]

    @cached_property
    def _confined(self) -> bool:
        return can_confine()

    def _writable(self, folders: list[Path], access: str) -> list[Path] | None:
        if access != "full":  # Even a conversation that began where a shell could be confined gets no other.
            return []
        if not self._confined:
            return None
        # A grant covers all beneath it, and the workspace or the state folder may lie in one of these.
        guarded = (self._job.workspace, self._job.home.resolve())
        usual = [p for p in (*_shared_memory(), *package_caches()) if not any(g.is_relative_to(p) for g in guarded)]
        return [*folders, *usual, *self._job.settings.writable]

    def _scratch_of(self, agent: int) -> Path:
        self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="fanfold-")).resolve()
        (folder := self._scratch / str(agent)).mkdir(exist_ok=True)
        return folder

    def close(self) -> None:
        if self._scratch:
            copies.delete(self._scratch)


def _shared_memory() -> list[Path]:
    """Test runners and browsers need it for their worker processes."""
    return [path.resolve()] if (path := Path("/dev/shm")).is_dir() else []


@contextmanager
def _paused(timeout: anyio.CancelScope) -> Iterator[None]:
    if timeout.deadline == math.inf:
        yield
        return
    left, timeout.deadline = timeout.deadline - anyio.current_time(), math.inf
    try:
        yield
    finally:
        timeout.deadline = anyio.current_time() + left
