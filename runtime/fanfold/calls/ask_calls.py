"""Live asks: finds each its conversation and tools, and holds it to the concurrency, its timeout and the budget."""

from __future__ import annotations

import math
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from fanfold.agents import answers, prompts, tools
from fanfold.agents.asking import Ask
from fanfold.agents.borrowing import Borrower
from fanfold.agents.conversation import Conversation, Progress
from fanfold.agents.file_memory import FileMemory
from fanfold.agents.loop import OwnAsk
from fanfold.agents.openings import Openings
from fanfold.agents.toolbox import Toolbox
from fanfold.calls.idle_agents import IdleAgents
from fanfold.calls.port import Serving
from fanfold.contract.calls import Call, Ref
from fanfold.contract.entries import Began, Repaired, Said, Waiting
from fanfold.contract.errors import CallFailed, ScriptFault
from fanfold.contract.kinds.of_work import AskArgs
from fanfold.contract.settings import Settings
from fanfold.contract.values import listing, well_formed
from fanfold.embedding.outfit import Outfit
from fanfold.models.gateway import Gateway, Meter
from fanfold.workspace import copies
from fanfold.workspace.actors import Part
from fanfold.workspace.commands import Commands
from fanfold.workspace.confinement import can_confine
from fanfold.workspace.launching import writable_by_shell

_KEPT_CONVERSATIONS = 64


class ExternalAgents(NamedTuple):
    approved: Sequence[str]
    """The only ones that the run may start."""
    kept: Callable[[str], Path]
    """Gives a folder of theirs that outlives the run."""


class Asks:
    def __init__(
        self,
        run_id: str,
        settings: Settings,
        gateway: Gateway,
        commands: Commands,
        guarded: Sequence[Path],
        external: ExternalAgents,
        outfit: Outfit,
    ) -> None:
        self._run_id = run_id
        self._settings = settings
        self._gateway = gateway
        self._commands = commands
        self._guarded = guarded
        self._external = external
        self._outfit = outfit
        self._told: set[str] = set()
        self._slots = anyio.CapacityLimiter(settings.concurrency)
        self._recent: dict[Ref | None, Conversation] = {}
        """By the ask that each ended with. Older ones are read back from the journal if they are needed."""
        self._scratch: Path | None = None
        self._openings = Openings()
        self.idle = IdleAgents()

    def expect(self, call: Call[AskArgs]) -> None:
        if call.after is None:
            self._openings.add(_before_the_task(call), call.args["text"])

    @asynccontextmanager
    async def turn(self, call: Call[AskArgs]) -> AsyncIterator[None]:
        await self._slots.acquire()
        try:
            yield
        finally:
            with suppress(RuntimeError):  # It was cancelled while it had given up its slot.
                self._slots.release()

    async def answer(self, call: Call[AskArgs], run: Serving) -> Any:
        async def escalate(tool_use: str, question: str) -> str:
            with _paused(timeout):  # A wait for a person holds up no other agent.
                self._slots.release()
                answer = await run.question(question, key=tool_use)
                await self._slots.acquire()
            run.note(Began(again=True))
            return str(answer)

        if why := answers.unusable(call.args.get("schema")):
            raise CallFailed("InvalidArgument", f'The schema for agent "{call.name}" is not valid: {why}. Correct it.')
        run.begin()
        with run.tracing.ask(call, self._model(call), call.args["text"]) as span:
            with anyio.move_on_after(call.args.get("timeoutMs", math.inf) / 1000) as timeout:
                span.answered(value := await self._converse(call, run, timeout, escalate))
                return value
            advice = "Raise `timeoutMs`, or ask for less."
            raise CallFailed(
                "Timeout", f'Agent "{call.name}" did not answer within {call.args["timeoutMs"]:g} ms. {advice}'
            )

    def _model(self, call: Call[AskArgs]) -> str:
        return call.args["agent"].get("model") or self._settings.model

    async def _converse(
        self,
        call: Call[AskArgs],
        run: Serving,
        timeout: anyio.CancelScope,
        escalate: Callable[[str, str], Awaitable[str]],
    ) -> Any:
        persona, place = call.args["agent"], run.place
        choice, access = self._gateway.choose(self._model(call)), persona["tools"]
        place.observe_named(f"{call.args['text']}\n{persona['system']}")
        conversation = self._conversation(call, run)
        is_briefed = "judged" not in call.args  # A worker could write to its critic there.
        searches = int(persona.get("webSearch", 0))
        kind: Callable[..., Ask] = OwnAsk
        if choice.is_external:
            kind = self._external_ask(call, run, choice.via, searches, is_briefed)
            with _paused(timeout):
                await place.provide_here()
        else:
            with _paused(timeout):
                await self._gateway.prepare(choice)
        with _paused(timeout):
            borrowed = await self._borrowed(call, run)
        # What a loop's worker left running could change the files under the check, or answer in their place.
        commands = Commands() if call.ties.works_on else self._commands
        ask = kind(
            agent=call.name,
            choice=choice,
            effort=persona.get("effort") or self._settings.effort,
            instructions=run.instructions if is_briefed and not choice.is_external else "",  # That one reads its own.
            system=well_formed(prompts.system(persona["system"], access)),
            tools=tools.offer(access, access == "full" or self._confined, searches, borrowed),
            borrowed={tool.name: tool for tool in borrowed},
            text=call.args["text"] + prompts.bounds(call.args.get("only")),
            shared=self._openings.shared(_before_the_task(call), call.args["text"]),
            carries_on=call.ties.works_on is not None,
            schema=call.args.get("schema"),
            conversation=conversation,
            toolbox=Toolbox(
                call=call.n,
                part=Part.WORKER if call.ties.works_on else Part.AGENT,
                place=place,
                commands=commands,
                limits=run.limits,
                scratch=partial(self._scratch_of, persona["index"]),
                writable=partial(self._writable, [place.root, *place.outlying], access),
                saw=run.record,
                escalate=escalate,
                schema=call.args.get("schema"),
                waiting=partial(_queued, run, timeout),
                memory=FileMemory(place, partial(conversation.knows, is_worker=call.ties.works_on is not None)),
            ),
            gateway=self._gateway,
            meter=Meter(
                check=run.permit,
                spent=run.spend,
                delayed=lambda why, seconds: run.record(Waiting(choice.label, why, seconds)),
                paused=partial(_paused, timeout),
                tracing=run.tracing,
            ),
            limits=run.limits,
            record=run.record,
        )
        self.idle.began(call)
        try:
            return await ask.answer()
        finally:
            self.idle.ended(call, ask.cached)
            if repairs := min(conversation.ask.rejections, run.limits.ask_repairs):
                run.note(Repaired(repairs))
            self._recent[Ref(self._run_id, call.n)] = conversation
            if len(self._recent) > _KEPT_CONVERSATIONS:
                del self._recent[next(iter(self._recent))]
            if commands is not self._commands:
                await commands.aclose()

    async def _borrowed(self, call: Call[AskArgs], run: Serving) -> list[tools.Tool]:
        persona, borrower = call.args["agent"], Borrower(run.record, run.done_before, run.tell)
        made = [borrower.tool(one) for name in persona.get("uses", ()) for one in await self._outfit.gadgets(name)]
        if withheld := [tool.name for tool in made if not tool.offered(persona["tools"], False)]:
            self._tell(run, [f"Read-only agents are not given what has effects: {listing(withheld)}."])
        return [tool for tool in made if tool.name not in withheld]

    def _external_ask(
        self, call: Call[AskArgs], run: Serving, via: str, searches: int, is_briefed: bool
    ) -> Callable[..., Ask]:
        # Most runs have no such agent, and need not load its client.
        from fanfold.agents.external.adapters import Latitude
        from fanfold.agents.external.external_ask import ExternalAsk

        if via not in self._external.approved:
            advice = f'Write "{via}:" in the script or give it as an argument, and amend.'
            what = f"The external agent {via} was not among what this run was approved for."
            raise ScriptFault("CommandNotApproved", f"{what} {advice}", call.position)
        access = call.args["agent"]["tools"]
        latitude = Latitude(
            access=access,
            is_confined=can_confine(moves=access == "full"),
            searches=searches,
            is_briefed=is_briefed and self._settings.instructions,
        )
        ref, tell = Ref(self._run_id, call.n), partial(self._tell, run)
        return partial(ExternalAsk, ref=ref, latitude=latitude, kept=self._external.kept, tell=tell)

    def _tell(self, run: Serving, gaps: Sequence[str]) -> None:
        for gap in gaps:
            if gap not in self._told:
                self._told.add(gap)
                run.tell(gap)

    def _conversation(self, call: Call[AskArgs], run: Serving) -> Conversation:
        """The conversation as this ask left it, or as it finds it."""
        known = self._recent.pop(call.after, None)
        conversation = known or Conversation()
        for facts in run.earlier(since=call.after if known else None):
            conversation.ask = Progress()
            for fact in facts:
                conversation.apply(fact)
        return conversation

    @cached_property
    def _confined(self) -> bool:
        return can_confine()

    def _writable(self, folders: list[Path], access: str) -> list[Path] | None:
        if access != "full":  # Even a conversation that began where a shell could be confined gets no other.
            return []
        return writable_by_shell([*folders, *self._settings.writable], self._guarded)

    def _scratch_of(self, agent: int) -> Path:
        self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="fanfold-")).resolve()
        (folder := self._scratch / str(agent)).mkdir(exist_ok=True)
        return folder

    def close(self) -> None:
        if self._scratch:
            copies.delete(self._scratch)


def _before_the_task(call: Call[AskArgs]) -> tuple[object, ...]:
    unsent = "index", "name", "marks"
    return tuple(str(value) for key, value in sorted(call.args["agent"].items()) if key not in unsent)


@contextmanager
def _queued(run: Serving, timeout: anyio.CancelScope) -> Iterator[None]:
    """If the run ends meanwhile, a resume knows that the command never began."""
    run.record(Said("queued", []))
    with _paused(timeout):
        yield
    run.record(Said("launched", []))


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
