"""An ask whose turns an external agent takes, with its own tools.

Each ask works on a copy of the session that the ask before it left, so an amend can go on from any of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from fanfold.agents import prompts
from fanfold.agents.asking import REJECTED, Ask
from fanfold.agents.external import adapters, probing
from fanfold.agents.external.activity import Activity
from fanfold.agents.external.adapters import Latitude
from fanfold.agents.external.connecting import Connection, connected
from fanfold.agents.external.link import Broken, helpers
from fanfold.agents.external.permits import Consent
from fanfold.agents.external.prompting import Prompt
from fanfold.agents.external.spending import Tally
from fanfold.agents.external.transcribing import Transcript
from fanfold.agents.tools import TOOLS
from fanfold.contract.calls import Ref
from fanfold.contract.entries import Replied, Said, Saw, Session, ToolResult
from fanfold.contract.errors import Halt
from fanfold.models.gateway import Try
from fanfold.models.protocol import Block, Overflow, PassingFault, Rejected
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.enclosure import Enclosure

_RECAP_CHARACTERS = 200_000
_MOST_BREAKDOWNS = 3
_BLIND = (
    "does not report what it uses. Its tokens are put at the length of its conversation, which may be far too few, so "
    "bound the run with --max-asks."
)


@dataclass
class _Live:
    connection: Connection
    tally: Tally
    needs_system: bool
    """Whether the system prompt has to go with the next prompt."""


@dataclass(kw_only=True)
class ExternalAsk(Ask):
    ref: Ref
    latitude: Latitude
    kept: Callable[[str], Path]
    tell: Callable[[Sequence[str]], None]
    _tasks: TaskGroup = field(init=False)
    _seat: AsyncExitStack | None = None
    _process: AsyncExitStack = field(default_factory=AsyncExitStack)
    _live: _Live | None = None
    _owed: PassingFault | None = None
    _breakdowns: int = 0

    async def answer(self) -> Any:
        async with helpers() as self._tasks:
            try:
                return await super().answer()
            finally:
                await self._leave()

    async def _use(self, use: Block, *, is_inherited: bool = False) -> ToolResult:
        if use["name"] not in (*TOOLS, *self.borrowed):
            return self._fail(use, prompts.NOT_RUN)
        if use["name"] == "escalate":  # The answer may take hours.
            await self._leave()
        return await super()._use(use, is_inherited=is_inherited)

    async def _make_room(self, *, fits: bool) -> None:
        await self._disconnect()
        self._hand_over(_RECAP_CHARACTERS // 8, self.tools)

    async def _take_turn(self) -> None:
        self._check_progress()
        if self._seat is None:
            await (seat := AsyncExitStack()).enter_async_context(self.gateway.seat(self.choice, self.meter))
            self._seat = seat
        try:
            await self.gateway.persist(self.choice, self.meter, self._try)
        except Overflow as overflow:
            self._check_shortenable(overflow)
            await self._make_room(fits=False)
        except Rejected as rejection:
            self._add(Replied([], REJECTED, 0, str(rejection)))

    async def _try(self, attempt: Try) -> None:
        if fault := self._owed:
            self._owed = None
            raise fault
        turns = self.conversation.ask.turns
        try:
            await self._prompt(self._live or await self._connect(), attempt)
        except PassingFault as fault:
            has_advanced = self.conversation.ask.turns > turns
            if isinstance(fault, Broken):
                await self._disconnect()
                self._breakdowns = 1 + self._breakdowns * (not has_advanced)
                if self._breakdowns >= _MOST_BREAKDOWNS:
                    failed = f"{self.choice.via} has failed {_MOST_BREAKDOWNS} times in a row: {fault}."
                    raise Halt("provider", f"{failed} See whether it works, with: fanfold doctor") from None
            if not has_advanced:
                raise
            self._owed = fault  # Nothing was lost, so the patience for it starts anew.

    async def _prompt(self, live: _Live, attempt: Try) -> None:
        talk, connection, box = self.conversation, live.connection, self.toolbox
        texts = [*[talk.system[-1]] * live.needs_system, *(talk.unsent or [prompts.INTERRUPTED, *talk.last_sent])]
        if self.latitude.access != "none" and connection.cwd != box.place.root:
            texts.append(prompts.elsewhere(str(box.place.root)))
        text, live.needs_system = "\n\n".join(texts), False
        self._add(Said("sent", [], session=(session := Session(connection.session, self.ref, live.tally.dollars))))
        transcript = Transcript(box, connection, self.meter.tracing, self._add)
        consent = Consent(self.latitude, [connection.cwd, box.scratch(), *(box.writable() or ())])
        hooks = self.meter, self.limits, self._use, self._check_progress
        prompt = Prompt(connection, transcript, live.tally, consent, talk, *hooks)
        sent = [{"role": "user", "content": [{"type": "text", "text": text}]}]
        try:
            with self.meter.tracing.request(self.choice.via, connection.model, talk.system, sent) as span:
                if stop := await prompt.run(text, attempt, span):
                    span.replied(reply := transcript.take_reply(), stop)
                    why = "it gave no category" * (stop == "refusal")
                    self._add(Replied(reply, stop.replace("max_turn_requests", "max_tokens"), 0, why))
        finally:
            if talk.session == session and live.tally.dollars != session.dollars:
                self._add(Said("billed", [], session=session._replace(dollars=live.tally.dollars)))
            self.tell([f"{self.choice.via} {_BLIND}"] * live.tally.is_blind)
            if not (transcript.has_told or connection.adapter.is_known or self.latitude.access == "none"):
                box.saw(Saw(shell=True))  # It may have looked at anything.
            if not prompt.is_over:
                await self._disconnect()

    async def _connect(self) -> _Live:
        box, held = self.toolbox, self._process
        adapter = adapters.kind_of(self.choice)(self.choice, self.latitude, self.kept, box.scratch())
        argv, env = self.choice.provider.command, adapter.environment()
        cwd, writable, activity = adapter.folder(box.place.root), box.writable(), Activity()
        try:
            if self.latitude.access == "none":
                enclosure = Enclosure(argv, env)
            else:
                # A worker answers for all that changes, or it could get round `protect`.
                was_idle = activity.was_idle if adapter.is_known and box.part is Part.AGENT else None
                process = Process(box.call, box.part, "", is_open_ended=True, was_idle=was_idle)
                enclosure = await held.enter_async_context(box.place.enclosing(process, argv, env))
                if writable == [] and self.latitude.is_confined:
                    await box.place.before_looking()
                else:  # It tells of a command only once that has started.
                    await held.enter_async_context(box.place.running(process))
            connecting = connected(self._tasks, adapter, enclosure, cwd, writable, self.borrowed.values())
            connection = await held.enter_async_context(connecting)
            connection.link.overhear = activity.hear
            is_new = await self._open_session(connection)
            await connection.set_up(self.effort)
        except BaseException:
            await self._disconnect()
            raise
        self.tell(probing.gaps(connection))
        session = self.conversation.session
        dollars = session.dollars if session and not (is_new or adapter.reports_dollars) else 0
        tally = Tally(connection, self.gateway.prices, self.meter, dollars)
        self._live = _Live(connection, tally, is_new and not connection.can("systemPrompt"))
        return self._live

    async def _open_session(self, connection: Connection) -> bool:
        """Gives whether it is a new one."""
        talk = self.conversation
        if (known := talk.session) and known.id and talk.speaker == self.choice.speaker:
            is_own = known.owner == self.ref
            # Once this ask has added to the original, a later run cannot go on from the ask before it.
            may_add = is_own or (known.owner.run == self.ref.run and not talk.withdrawn and not connection.can("fork"))
            if await connection.reopen(known.id, talk.system[-1], as_copy=not may_add):
                return False
        if len(talk.messages) > 1 or talk.speaker != self.choice.speaker or not talk.unsent:
            self._hand_over(_RECAP_CHARACTERS, self.tools)
        await connection.start_session(talk.system[-1])
        return True

    async def _disconnect(self) -> None:
        self._live = None
        with anyio.CancelScope(shield=True):
            await self._process.aclose()

    async def _leave(self) -> None:
        seat, self._seat = self._seat, None
        try:
            await self._disconnect()
        finally:
            if seat:
                await seat.aclose()
