"""One ask: turns and tool calls until there is an answer. A subclass takes the turns.

Each step is chosen from the conversation's state alone, so an interrupted ask goes on exactly as a live one would.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from msgspec import UNSET

from fanfold.agents import bearings, prompts
from fanfold.agents.conversation import Conversation
from fanfold.agents.idling import CUT_OFF_WEIGHT
from fanfold.agents.toolbox import Toolbox
from fanfold.agents.tools import TOOLS, Tool
from fanfold.contract.entries import Fact, Opened, Replied, Said, ToolResult
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds.traits import Reach
from fanfold.contract.limits import Limits
from fanfold.contract.lineup import Effort
from fanfold.contract.providers import Choice
from fanfold.contract.values import plural, well_formed
from fanfold.models.gateway import Gateway, Meter
from fanfold.models.keepalive import Cached
from fanfold.models.protocol import Block, Overflow, new_call_id
from fanfold.models.streams import tool_input

REJECTED = "rejected"
_FINAL = ("end_turn", "stop_sequence", "tool_use")
_FENCED = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)


@dataclass
class Ask(ABC):
    agent: str
    choice: Choice
    effort: Effort | None
    instructions: str
    system: str
    tools: list[Block]
    borrowed: dict[str, Tool]
    """Those of `tools` that its persona `uses`."""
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
        if talk.session:  # An external agent makes several at once.
            for use in filter(lambda use: use["name"] not in ("escalate", "submit_result"), talk.unanswered):
                self._fail(use, prompts.UNKNOWN)
        elif in_flight and self._may_have_acted(talk.unanswered[0]):
            self._fail(talk.unanswered[0], prompts.UNKNOWN)
        if not progress.prompted:
            await self._begin()
        has_bearings = False
        while True:
            if talk.unanswered:
                await self._use(talk.unanswered[0], is_inherited=not has_bearings)
            elif progress.accepted:
                return progress.accepted[0]
            elif progress.rejections > self.limits.ask_repairs:
                tries = f"{plural(self.limits.ask_repairs, 'repair')} (ask_repairs)"
                advice = "Explain the fields in doc comments, or loosen the type."
                raise self._failure(
                    "ValidationFailed", f"gave no fitting answer after {tries}: {progress.complaint}. {advice}"
                )
            elif progress.stop_reason is None and not has_bearings:
                has_bearings = True
                self._give_bearings()
            elif progress.stop_reason in (None, "pause_turn"):
                await self._take_turn()
            elif progress.stop_reason in _FINAL and self.schema is None and progress.reply.strip():
                return progress.reply
            else:
                await self._nudge()

    @abstractmethod
    async def _take_turn(self) -> None: ...

    @abstractmethod
    async def _make_room(self, *, fits: bool) -> None:
        """Goes on in a new conversation. Unless this one still `fits`, the model cannot be sent it."""

    def _is_outgrown(self) -> bool:
        return False

    async def _begin(self) -> None:
        talk = self.conversation
        for index, use in enumerate(talk.unanswered):
            self._fail(use, prompts.UNKNOWN if index == 0 and self._may_have_acted(use) else prompts.NOT_RUN)
        if not talk.messages:
            self._open(self.tools)
        elif talk.withdrawn > 1:  # The fault may lie in what came before those tasks.
            return await self._make_room(fits=False)
        elif self._is_outgrown():
            return await self._make_room(fits=True)
        notes = [prompts.LEFT_OFF] if talk.left_off and not talk.ask.revision else []
        if talk.withdrawn and self.carries_on and not talk.messages:
            notes = [*talk.first_task, prompts.BROKEN_OFF]
        elif talk.withdrawn:
            notes.append(prompts.WITHDRAWN)
        texts = [well_formed(text) for text in (*notes, *self._task())]
        return self._add(Said("task", texts, 0 if talk.messages or notes else self.shared))

    def _hand_over(self, length: int, tools: list[Block]) -> None:
        """Starts a new conversation with this one's text, which any model can be sent and which costs no request."""
        talk, is_begun = self.conversation, self.conversation.ask.turns > 0
        account = talk.as_text(length, before_task=not is_begun)
        self._open(tools, *[prompts.recap(account, is_begun, "")] * bool(account), *self._task())

    def _open(self, tools: list[Block], *texts: str) -> None:
        self._add(Opened(self.system, tools, list(map(well_formed, texts)), self.instructions, self.choice.speaker))
        if texts:
            self._give_bearings()

    def _give_bearings(self) -> None:
        has_files = any(tool["name"] == "read" for tool in self.tools)
        if has_files and (note := bearings.due(self.conversation, self.toolbox.place.address)):
            self._say("moved", note)

    def _task(self) -> list[str]:
        return [*prompts.task(self.text, self.schema), *self.conversation.ask.revision]

    async def _nudge(self) -> None:
        """Acts on a turn that ended with neither a tool call nor an answer."""
        progress = self.conversation.ask
        if progress.stop_reason == "refusal":
            why = f" ({progress.why_refused})" * bool(progress.why_refused)
            raise self._failure("Refusal", f"refused the task{why}. Reword it, or try another model.")
        if progress.stop_reason == REJECTED:
            advice = "Change the task or the persona, and amend."
            raise self._failure("RequestRejected", f"had a request rejected ({progress.why_refused}). {advice}")
        if progress.stop_reason == "model_context_window_exceeded":
            await self._make_room(fits=False)
        elif progress.stop_reason not in _FINAL:
            self._say("continue", prompts.CUT_OFF, *[prompts.ALL_THOUGHT] * (progress.idling.turns >= CUT_OFF_WEIGHT))
        elif given := self._written_out():
            self._add(Replied([tool_use("submit_result", given)], "tool_use", 0))
        elif progress.reminders < self.limits.ask_reminders:
            reminder = prompts.REMINDER_OR_JSON if self.choice.via else prompts.REMINDER
            self._say("reminder", prompts.SILENT if self.schema is None else reminder)
        elif self.schema is None:
            raise self._failure(
                "ResultNotSubmitted", "ended with an empty reply. Say in the task what it is to report."
            )
        else:
            progress.draft = progress.reply if progress.draft is None else progress.draft
            raise self._failure(
                "ResultNotSubmitted", "ended without submitting a result. Its last words are in `draft`."
            )

    def _written_out(self) -> dict[str, Any]:
        """What a model that has replied with JSON, instead of calling `submit_result`, meant to give that."""
        if self.schema is None or not self.choice.via:
            return {}
        reply = self.conversation.ask.reply.strip()
        given = tool_input(f'{{"result": {fenced[1] if (fenced := _FENCED.fullmatch(reply)) else reply}}}')
        may_be_wrapped = self.conversation.ask.reminders or "result" not in self.schema.get("properties", ())
        is_wrapped = isinstance(inner := given.get("result"), dict) and list(inner) == ["result"]
        return given["result"] if may_be_wrapped and is_wrapped else given

    def _check_progress(self) -> None:
        if self.conversation.ask.turns >= self.limits.ask_turns:
            raise self._failure(
                "TurnLimit", f"took {self.limits.ask_turns} turns (ask_turns). Split the task into smaller asks."
            )
        idling, most = self.conversation.ask.idling, self.limits.ask_idle_turns
        if idling.turns >= most or idling.is_hopeless(most):
            what, advice = "repeated its tool calls to no effect", "Its transcript shows what was in its way."
            if idling.was_cut_off:
                what, advice = "reached the limit of a reply", "Split the task, or lower its `effort`."
            raise self._failure("TurnLimit", f"made no progress: it {what}, turn after turn (ask_idle_turns). {advice}")
        if self._needs_warning():
            self._say("idle", prompts.IDLE)

    def _needs_warning(self) -> bool:
        progress, idling = self.conversation.ask, self.conversation.ask.idling
        is_due = idling.turns >= max(1, self.limits.ask_idle_turns // 2) and progress.stop_reason is None
        return is_due and not (idling.warned or idling.was_cut_off)

    async def _use(self, use: Block, *, is_inherited: bool = False) -> ToolResult:
        progress = self.conversation.ask
        if progress.stop_reason != "tool_use" or progress.accepted:
            return self._fail(use, prompts.NOT_RUN)
        if use["name"] not in (offered := [tool["name"] for tool in self.tools if "input_schema" in tool]):
            return self._fail(use, f"You have no tool {use['name']!r}. Yours are: {', '.join(offered)}.")
        box, tool = self.toolbox, self.borrowed.get(use["name"]) or TOOLS[use["name"]]
        if use["name"] not in self.borrowed:
            use = bearings.led_here(use, self.conversation, box.place, predates_move=is_inherited)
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
        self._add(result)
        return result

    def _may_have_acted(self, use: Block) -> bool:
        tool = self.borrowed.get(use["name"]) or TOOLS.get(use["name"])
        return tool is not None and not tool.repeatable and not self.conversation.ask.is_queued

    def _add(self, fact: Fact) -> None:
        self.record(fact)
        self.conversation.apply(fact)

    def _say(self, why: Literal["reminder", "continue", "idle", "moved"], *texts: str) -> None:
        self._add(Said(why, [well_formed(text) for text in texts]))

    def _fail(self, use: Block, message: str) -> ToolResult:
        self._add(result := ToolResult(use["id"], well_formed(message), error=True))
        return result

    def _check_shortenable(self, overflow: Overflow) -> None:
        talk = self.conversation
        only_the_task = talk.ask.before is not None and not talk.ask.before.messages
        if len(talk.messages) == 1 and (talk.ask.just_compacted or only_the_task):
            what = f"was given a task too long for {self.choice.label} ({overflow})"
            raise self._failure("ContextLimit", f"{what}. Put long material in a file, and pass its path.") from None

    def _failure(self, code: str, what: str) -> CallFailed:
        return CallFailed(code, f'Agent "{self.agent}" {what}', self.conversation.ask.draft)


def tool_use(name: str, given: dict[str, Any]) -> Block:
    return {"type": "tool_use", "id": new_call_id(), "name": name, "input": given}
