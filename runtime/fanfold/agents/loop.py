"""One ask: turns and tool calls until there is an answer.

Each step is chosen from the conversation's state alone, so an interrupted ask goes on exactly as a live one would.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from msgspec import UNSET

from fanfold.agents import prompts
from fanfold.agents.conversation import Conversation
from fanfold.agents.idling import CUT_OFF_WEIGHT
from fanfold.agents.toolbox import Toolbox
from fanfold.agents.tools import TOOLS
from fanfold.contract.entries import Fact, Opened, Replied, Said, ToolResult
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds.traits import Reach
from fanfold.contract.limits import Limits
from fanfold.contract.lineup import Effort
from fanfold.contract.usage import Spend
from fanfold.contract.values import plural, well_formed
from fanfold.models.gateway import Gateway, Meter
from fanfold.models.keepalive import Cached
from fanfold.models.protocol import Block, Overflow, Rejected, Request

_COMPACT_AT = 0.75
_FINAL = ("end_turn", "stop_sequence", "tool_use")
_REJECTED = "rejected"


@dataclass
class Ask:
    agent: str
    model: str
    effort: Effort | None
    instructions: str
    system: str
    tools: list[Block]
    text: str
    shared: int
    """How many characters of `text` other agents' tasks open with too."""
    carries_on: bool
    """Whether `text` means nothing without the conversation's first task, as a loop's feedback does."""
    schema: dict[str, Any] | None
    conversation: Conversation
    toolbox: Toolbox
    gateway: Gateway
    meter: Meter
    limits: Limits
    record: Callable[[Fact], None]
    """Commits an event."""
    cached: Cached | None = None

    async def answer(self) -> Any:
        """Raises CallFailed or Halt."""
        talk, progress = self.conversation, self.conversation.ask
        # Only the first call with no result can have been in flight when the conversation was left.
        in_flight = talk.unanswered and progress.stop_reason == "tool_use" and not progress.repeats
        if in_flight and _may_have_acted(talk.unanswered[0]):
            self._fail(talk.unanswered[0], prompts.UNKNOWN)
        if not progress.prompted:
            await self._begin()
        while True:
            if talk.unanswered:
                await self._use(talk.unanswered[0])
            elif progress.accepted:
                return progress.accepted[0]
            elif progress.rejections > self.limits.ask_repairs:
                tries = f"{plural(self.limits.ask_repairs, 'repair')} (ask_repairs)"
                advice = "Explain the fields in doc comments, or loosen the type."
                raise self._failure(
                    "ValidationFailed", f"gave no fitting answer after {tries}: {progress.complaint}. {advice}"
                )
            elif progress.stop_reason in (None, "pause_turn"):
                await self._take_turn()
            elif progress.stop_reason in _FINAL and self.schema is None and progress.reply.strip():
                return progress.reply
            else:
                await self._nudge()

    async def _begin(self) -> None:
        talk = self.conversation
        for index, use in enumerate(talk.unanswered):
            self._fail(use, prompts.UNKNOWN if index == 0 and _may_have_acted(use) else prompts.NOT_RUN)
        if not talk.messages:
            self._add(Opened(self.system, self.tools, instructions=self.instructions))
        elif talk.withdrawn > 1:  # The fault may lie in what came before those tasks.
            return await self._compact(fits=False)
        elif _names(talk.tools) != _names(self.tools) or self._is_full():
            return await self._compact(fits=True)  # Tools cannot change within a conversation.
        notes = [prompts.LEFT_OFF] if talk.left_off and not talk.ask.revision else []
        if talk.withdrawn and self.carries_on and not talk.messages:
            notes = [*talk.first_task, prompts.BROKEN_OFF]
        elif talk.withdrawn:
            notes.append(prompts.WITHDRAWN)
        texts = [well_formed(text) for text in (*notes, *self._task())]
        return self._add(Said("task", texts, 0 if talk.messages or notes else self.shared))

    def _task(self) -> list[str]:
        return [*prompts.task(self.text, self.schema), *self.conversation.ask.revision]

    async def _nudge(self) -> None:
        """Acts on a turn that ended with neither a tool call nor an answer."""
        progress = self.conversation.ask
        if progress.stop_reason == "refusal":
            why = f" ({progress.why_refused})" * bool(progress.why_refused)
            raise self._failure("Refusal", f"refused the task{why}. Reword it, or try another model.")
        if progress.stop_reason == _REJECTED:
            advice = "Change the task or the persona, and amend."
            raise self._failure("RequestRejected", f"had a request rejected ({progress.why_refused}). {advice}")
        if progress.stop_reason == "model_context_window_exceeded":
            await self._compact(fits=False)
        elif progress.stop_reason not in _FINAL:
            self._say("continue", prompts.CUT_OFF, *[prompts.ALL_THOUGHT] * (progress.idling.turns >= CUT_OFF_WEIGHT))
        elif progress.reminders < self.limits.ask_reminders:
            self._say("reminder", prompts.SILENT if self.schema is None else prompts.REMINDER)
        elif self.schema is None:
            raise self._failure(
                "ResultNotSubmitted", "ended with an empty reply. Say in the task what it is to report."
            )
        else:
            progress.draft = progress.reply if progress.draft is None else progress.draft
            raise self._failure(
                "ResultNotSubmitted", "ended without submitting a result. Its last words are in `draft`."
            )

    async def _take_turn(self) -> None:
        talk = self.conversation
        if talk.ask.turns >= self.limits.ask_turns:
            raise self._failure(
                "TurnLimit", f"took {self.limits.ask_turns} turns (ask_turns). Split the task into smaller asks."
            )
        self._check_progress()
        outgrown = self._is_full() or _names(talk.tools) != _names(self._offered())
        if outgrown and len(talk.messages) > 1 and talk.ask.stop_reason is None:
            await self._compact(fits=True)
        tokens = 0

        def spent(model: str, spend: Spend) -> None:
            nonlocal tokens
            # A server tool's turn counts its input once for every search, which says nothing of the context.
            tokens = 0 if spend.searches else spend.tokens
            self.meter.spent(model, spend)

        request = self._request(talk.tools, talk.messages, talk.shares_opening)
        try:
            turn, self.cached = await self.gateway.reply(request, replace(self.meter, spent=spent))
        except Overflow as overflow:
            only_the_task = talk.ask.before is not None and not talk.ask.before.messages
            if len(talk.messages) == 1 and (talk.ask.just_compacted or only_the_task):
                raise self._too_long(overflow) from None
            return await self._compact(fits=False, refusal=str(overflow))
        except Rejected as rejection:
            return self._add(Replied([], _REJECTED, 0, str(rejection)))
        why = (turn.why or "the API gave no category") if turn.stop_reason == "refusal" else ""
        return self._add(Replied(turn.content, turn.stop_reason, tokens, why))

    def _check_progress(self) -> None:
        idling, most = self.conversation.ask.idling, self.limits.ask_idle_turns
        if idling.turns >= most or idling.is_hopeless(most):
            what, advice = "repeated its tool calls to no effect", "Its transcript shows what was in its way."
            if idling.was_cut_off:
                what, advice = "reached the limit of a reply", "Split the task, or lower its `effort`."
            raise self._failure("TurnLimit", f"made no progress: it {what}, turn after turn (ask_idle_turns). {advice}")
        is_due = idling.turns >= max(1, most // 2) and self.conversation.ask.stop_reason is None
        if is_due and not (idling.warned or idling.was_cut_off):
            self._say("idle", prompts.IDLE)

    async def _use(self, use: Block) -> None:
        progress = self.conversation.ask
        if progress.stop_reason != "tool_use" or progress.accepted:
            return self._fail(use, prompts.NOT_RUN)
        if use["name"] not in (offered := [tool["name"] for tool in self.tools if "input_schema" in tool]):
            return self._fail(use, f"You have no tool {use['name']!r}. Yours are: {', '.join(offered)}.")
        box, tool = self.toolbox, TOOLS[use["name"]]
        box.began_at = box.place.logged()
        run, cached = partial(tool.run, box, use), self.cached if tool.effect.reach is Reach.PROCESS else None
        with self.meter.tracing.tool(use) as span:
            try:
                result = await (cached.during(run) if cached else run())
            except CallFailed as error:
                result = ToolResult(use["id"], error.message, error=True)
            span.gave(tool.name, result)
        result.span = box.began_at, box.place.logged()
        result.read, result.touched = box.memory.take()
        if isinstance(result.content, str):
            allowed = next((tool["max_uses"] for tool in self.tools if "max_uses" in tool), None)
            if allowed and progress.searches >= allowed and not result.error and result.accepted is UNSET:
                result.content += prompts.SEARCHES_SPENT
            result.content = well_formed(result.content)
        return self._add(result)

    async def _compact(self, *, fits: bool, refusal: str = "") -> None:
        """Starts a new conversation from the agent's own account of this one."""
        talk = self.conversation
        ask = {"type": "text", "text": prompts.SUMMARISE}
        room = self.gateway.prices[self.model].context_tokens
        requests = [
            self._request([], [{"role": "user", "content": [{"type": "text", "text": talk.as_text(length)}, ask]}])
            for length in (room, room // 8)
        ]
        # Asking within the conversation reads it from the cache, at a fraction of the price.
        if fits and not talk.waiting_searches():
            requests.insert(0, self._request(talk.tools, [*talk.messages, {"role": "user", "content": [ask]}]))
        for request in requests:
            try:
                turn, _ = await self.gateway.reply(request, self.meter)
            except Rejected:
                continue
            account = "".join(block["text"] for block in turn.content if block["type"] == "text").strip()
            if account and turn.stop_reason in ("end_turn", "max_tokens"):  # Not a tool call, nor a refusal.
                break
        else:
            account = ""
        recap = prompts.recap(account or talk.as_text(room // 16), talk.ask.prompted, refusal)
        texts = [well_formed(text) for text in (recap, *self._task())]
        self._add(Opened(self.system, self._offered(), texts, self.instructions))

    def _offered(self) -> list[Block]:
        """The API counts searches by request, not by ask, so an agent that goes over its allowance loses the tool."""
        searches = self.conversation.ask.searches
        return [tool for tool in self.tools if searches <= tool.get("max_uses", searches)]

    def _is_full(self) -> bool:
        return self.conversation.tokens > _COMPACT_AT * self.gateway.prices[self.model].context_tokens

    def _request(self, tools: list[Block], messages: list[Block], shares_opening: bool = False) -> Request:
        talk, room = self.conversation, self.gateway.prices[self.model].output_tokens
        sent = talk.system, tools, list(messages), shares_opening
        return Request(self.model, self.effort, room, *sent, self.agent, self.text, talk.ask.turns)

    def _add(self, fact: Fact) -> None:
        self.record(fact)
        self.conversation.apply(fact)

    def _say(self, why: Literal["reminder", "continue", "idle"], *texts: str) -> None:
        self._add(Said(why, [well_formed(text) for text in texts]))

    def _fail(self, use: Block, message: str) -> None:
        self._add(ToolResult(use["id"], well_formed(message), error=True))

    def _failure(self, code: str, what: str) -> CallFailed:
        return CallFailed(code, f'Agent "{self.agent}" {what}', self.conversation.ask.draft)

    def _too_long(self, overflow: Overflow) -> CallFailed:
        advice = "Put long material in a file, and pass its path."
        return self._failure("ContextLimit", f"was given a task too long for {self.model} ({overflow}). {advice}")


def _may_have_acted(use: Block) -> bool:
    return use["name"] in TOOLS and not TOOLS[use["name"]].repeatable


def _names(tools: list[Block]) -> list[tuple[str, int | None]]:
    return [(tool["name"], tool.get("max_uses")) for tool in tools]
