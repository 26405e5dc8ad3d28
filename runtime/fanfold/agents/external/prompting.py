"""One prompt to an agent, from its sending until the agent's turn ends or is cancelled."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio

from fanfold.agents import prompts
from fanfold.agents.asking import tool_use
from fanfold.agents.conversation import Conversation
from fanfold.agents.external import agent_faults
from fanfold.agents.external.connecting import Connection
from fanfold.agents.external.fields import at, object_at
from fanfold.agents.external.link import Broken, Declined, Served, is_reply, result_of
from fanfold.agents.external.permits import Consent, verdict
from fanfold.agents.external.spending import Tally
from fanfold.agents.external.transcribing import Transcript
from fanfold.agents.tools import arguments
from fanfold.contract.entries import Json, ToolResult
from fanfold.contract.errors import CallFailed, Halt
from fanfold.contract.limits import Limits
from fanfold.models.gateway import Meter, Try
from fanfold.models.protocol import Block
from fanfold.tracing import Span

_PARTING_SECONDS = 20
"""How long it has to end its turn, once it has answered or asked."""
_CANCEL_SECONDS = 3
_STALLS = 4
"""It has timeouts and retries of its own, so it may be silent for so many times `stall_seconds`."""
_WHILE_BUSY = 6
"""And so many times that while a tool runs: by default two hours."""


@dataclass
class Prompt:
    connection: Connection
    transcript: Transcript
    tally: Tally
    consent: Consent
    conversation: Conversation
    meter: Meter
    limits: Limits
    judge: Callable[[Block], Awaitable[ToolResult]]
    """Runs and records a use of `submit_result`, or of a tool that its persona `uses`."""
    check_progress: Callable[[], None]
    """Raises CallFailed, or adds to what is unsent."""
    is_over: bool = False
    """Whether the agent has ended its turn, and so could be sent another prompt."""
    _result: Any = None
    _failure: Json = field(default_factory=dict)
    _retrying_since: float | None = None
    _troubled_at: float = 0
    _parting_by: float | None = None
    _is_to_stop: bool = False

    async def run(self, text: str, attempt: Try, span: Span) -> str | None:
        """Gives the agent's stop reason, or None if the ask goes on otherwise. Raises any provider's faults."""
        link, session = self.connection.link, {"sessionId": self.connection.session}
        blocks = [{"type": "text", "text": part} for part in self.connection.adapter.prompt(text)]
        number = await link.request("session/prompt", session | {"prompt": blocks})
        try:
            await self._follow(number, attempt)
        except (Broken, Declined) as error:
            if self._parting_by is None:
                adapter = self.connection.adapter
                raise agent_faults.of_error(error, adapter) if isinstance(error, Declined) else error from None
        finally:
            with anyio.CancelScope(shield=True):
                is_cut_short = not self.is_over or self._result is None
                if not self.is_over:
                    await self._cancel(number)
                span.used(await self.tally.settle(self._result, self.conversation.tokens))
                await self.transcript.close(is_cut_short=is_cut_short)
        if self._parting_by is not None or self._is_to_stop:
            return None
        if agent_faults.is_final(failure := agent_faults.failure_in(self._result) or self._failure):
            raise agent_faults.of_failure(failure, self.connection.adapter)
        if (stop := at(self._result, "stopReason")) not in ("end_turn", "max_tokens", "max_turn_requests", "refusal"):
            raise Broken(f"its turn ended with the reason {stop}")
        return str(stop)

    async def _follow(self, number: int, attempt: Try) -> None:
        link = self.connection.link
        while not self._is_to_stop:
            seconds = _STALLS * self.limits.stall_seconds * (_WHILE_BUSY if self.transcript.is_busy else 1)
            until = self._parting_by or max(attempt.heard_at, self._troubled_at) + seconds
            with self.meter.paused() if self._retrying_since or self._parting_by else nullcontext():
                event = await link.receive(until - anyio.current_time())
            if event is None:
                raise Broken(f"it showed no sign of work for {seconds:g} s")
            if isinstance(event, Served):
                await self._serve(event)
                attempt.heard()
            elif is_reply(event, number):
                self.is_over = True
                self._result = result_of(event)
                return
            elif event.get("method") == "session/update":
                await self._hear(object_at(event, "params", "update"), attempt)
            elif event.get("method") == "session/request_permission" and "id" in event:
                await self._decide(event)
            else:
                await link.refuse(event)

    async def _hear(self, update: Json, attempt: Try) -> None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk" | "agent_thought_chunk":
                attempt.heard()
                self._retrying_since = None
                self.transcript.hear(update)
            case "tool_call" | "tool_call_update":
                attempt.heard()
                self._retrying_since, self._failure = None, {}
                report = await self.transcript.note(update)
                if report and not report.is_ours and report.status in ("completed", "failed"):
                    self._before_next_request()
            case "usage_update":
                await self.tally.hear(update)
            case _ if failure := agent_faults.failure_in(update):
                self._trouble(failure)

    def _trouble(self, failure: Json) -> None:
        self._is_to_stop |= self._parting_by is not None
        if agent_faults.is_final(failure):
            self._failure = failure
        elif agent_faults.is_retried(failure) and not self._is_to_stop:
            now, why = anyio.current_time(), agent_faults.described(failure)
            self._retrying_since, self._troubled_at = self._retrying_since or now, now
            self.transcript.take_said()
            if now - self._retrying_since > self.limits.provider_retry_seconds:
                message = f"{self.connection.adapter.choice.label} is not answering ({why})."
                raise Halt("provider", f"{message} Check the network and the provider's status.")
            self.meter.delayed(why, 0)

    def _before_next_request(self) -> None:
        self.tally.next_request()
        if self._parting_by is not None:
            self._is_to_stop = True
        elif not self.conversation.unanswered:
            self.check_progress()
            self._is_to_stop = bool(self.conversation.unsent)
            self.meter.check()

    async def _decide(self, request: Json) -> None:
        report = await self.transcript.note(call := object_at(request, "params", "toolCall"))
        is_allowed = bool(report and self.consent.allows(report) and (report.is_ours or self._parting_by is None))
        if is_allowed:
            await self.transcript.permitted(call)
        await self.connection.link.respond(request, verdict(request, is_allowed=is_allowed))

    async def _serve(self, served: Served) -> None:
        progress, use = self.conversation.ask, tool_use(served.name, served.given)
        if self._parting_by is not None:
            self._is_to_stop = True
            return served.give(prompts.ACCEPTED if progress.accepted else prompts.PASSED_ON, is_error=True)
        if served.name == "escalate":
            try:
                arguments(use)
            except CallFailed as error:
                return served.give(error.message, is_error=True)
        self.transcript.turn(use)
        if served.name not in ("escalate", "submit_result"):
            content = (result := await self.judge(use)).content
            served.give(content if isinstance(content, str) else content[0]["text"], is_error=result.error)
            return self._before_next_request()
        if served.name == "escalate":  # A tool that blocks would time out, so it is left with no result.
            served.give(prompts.PASSED_ON, is_error=False)
        elif (result := await self.judge(use)).error:
            served.give(str(result.content), is_error=True)
            self._is_to_stop = progress.rejections > self.limits.ask_repairs
            return None if self._is_to_stop else self._before_next_request()
        else:
            served.give(prompts.ACCEPTED, is_error=False)
        self._parting_by = anyio.current_time() + _PARTING_SECONDS
        return self.tally.next_request()

    async def _cancel(self, number: int) -> None:
        """Waits a moment for what it has used."""
        link = self.connection.link
        with anyio.move_on_after(_CANCEL_SECONDS), suppress(Broken):
            await link.notify("session/cancel", {"sessionId": self.connection.session})
            while event := await link.receive():
                if isinstance(event, dict) and is_reply(event, number):
                    self.is_over, self._result = True, event.get("result")
                    return
                if at(update := object_at(event, "params", "update"), "sessionUpdate") == "usage_update":
                    await self.tally.hear(update)
                elif at(update, "status") == "completed":
                    await self.transcript.note(update)
                await link.refuse(event)
