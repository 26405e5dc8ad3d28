"""A conversation, folded from its events. Live turns and stored ones go through the same `apply`.

Thinking blocks are signed over everything before them, so the system prompt and tools are stored with the
conversation, and nothing before a thinking block ever changes.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import UNSET

from fanfold.agents import prompts
from fanfold.agents.idling import Idling
from fanfold.contract.entries import Arrived, Fact, Home, Opened, Rechecked, Replied, Said, Session, ToolResult
from fanfold.models.protocol import Block

_IMAGE_TOKENS = 5000
_THINKING = ("thinking", "redacted_thinking")


class _Checkpoint(NamedTuple):
    system: list[str]
    tools: list[Block]
    messages: list[Block]
    tokens: int
    left_off: bool
    speaker: str
    session: Session | None


@dataclass
class Progress:
    """How far the current ask has come."""

    prompted: bool = False
    turns: int = 0
    rejections: int = 0
    reminders: int = 0
    searches: int = 0
    reply: str = ""
    stop_reason: str | None = None
    """Of the latest turn, until it has been acted on."""
    accepted: list[Any] = field(default_factory=list)
    draft: Any = None
    complaint: str = ""
    just_compacted: bool = False
    repeats: bool = False
    """Whether the tool call that has no result is to be made anew, as against having been cut short."""
    is_queued: bool = False
    """Whether that call is a command that has only waited for room on a cluster."""
    revision: list[str] = field(default_factory=list)
    """What to tell it with the task, if it has done the task before."""
    idling: Idling = field(default_factory=Idling)
    files: dict[str, str] = field(default_factory=dict)
    """As `Conversation.files`, for those that it has only written or named."""
    why_refused: str = ""
    before: _Checkpoint | None = None
    """The conversation without this task."""


class Conversation:
    def __init__(self) -> None:
        self.system: list[str] = []
        self.tools: list[Block] = []
        self.speaker = ""
        self.session: Session | None = None
        """Where an external agent has it, but for what is `unsent`."""
        self.unsent: list[str] = []
        self.last_sent: list[str] = []
        self.messages: list[Block] = []
        self.unanswered: list[Block] = []
        """Tool calls that still need a result."""
        self.tokens = 0
        """The size of the next request: measured up to the latest turn, and estimated after it."""
        self.left_off = False
        """Whether the latest task has had no answer."""
        self.shares_opening = False
        self.withdrawn = 0
        """How many tasks in a row have been taken out again."""
        self.first_task: list[str] = []
        self.homes: list[Home] = []
        """Where its chain has been, if that has travelled."""
        self.files: dict[str, str] = {}
        """By path: a hash of each file that the agent has read, as it last knew it."""
        self._written: dict[str, str] = {}
        """The same for those that its file tools have written, in any ask."""
        self.ask = Progress()

    def apply(self, fact: Fact) -> None:
        match fact:
            case Opened():
                self._checkpoint()
                self.system, self.tools = [part for part in (fact.instructions, fact.system) if part], fact.tools
                self.messages, self.tokens, self.shares_opening = [], 0, False
                self.speaker, self.session, self.unsent = fact.speaker, None, []
                if fact.texts:
                    self.ask.idling.compacted()
                    self.apply(Said("task", fact.texts))
                    self.ask.just_compacted = True
            case Said(why="queued" | "launched"):
                self.ask.is_queued = fact.why == "queued"
            case Said(why="billed"):
                self.session = fact.session
            case Said() if fact.session:
                self.session, self.last_sent, self.unsent = fact.session, self.unsent or self.last_sent, []
            case Said():
                self._checkpoint()
                self._drop_waiting_searches()
                self.left_off, texts = True, fact.texts
                self.first_task = self.first_task or texts
                self.unsent = [*(() if fact.why == "task" else self.unsent), *texts]
                if fact.shared:
                    self.shares_opening = True
                    texts = [*filter(None, (texts[0][: fact.shared], texts[0][fact.shared :])), *texts[1:]]
                self._add("user", [{"type": "text", "text": text} for text in texts])
                self.ask.idling.warned |= fact.why == "idle"
                self.ask.prompted |= fact.why == "task"
                self.ask.reminders += fact.why == "reminder"
                self.ask.stop_reason = None
                if fact.why != "continue":
                    self.ask.reply = ""
            case Arrived():
                self.homes = fact.homes
            case Replied():
                self._turn(fact)
            case ToolResult():
                self._result(fact)
            case Rechecked():
                if fact.texts:  # They show it what has changed.
                    self.ask, self._written = Progress(revision=fact.texts), {}
                self.ask.repeats = fact.keeps is not None
                if self.ask.repeats:  # A session cannot be cut short to match.
                    self.session = None

    def knows(self, path: str, *, is_worker: bool) -> str | None:
        """Between attempts a loop puts files back, and tells its worker to redo them."""
        return self.files.get(path, self.ask.files.get(path, None if is_worker else self._written.get(path)))

    def _checkpoint(self) -> None:
        if not (self.ask.prompted or self.ask.before):
            state = self.tokens, self.left_off, self.speaker, self.session
            self.ask.before = _Checkpoint(self.system, self.tools, list(self.messages), *state)

    def _turn(self, turn: Replied) -> None:
        ask = self.ask
        ask.turns += 1
        ask.stop_reason, ask.just_compacted, ask.why_refused = turn.stop, False, turn.why
        if turn.why and ask.before:  # Sent again, it would be refused again.
            self.system, self.tools, messages, self.tokens, self.left_off, self.speaker, self.session = ask.before
            self.messages, self.shares_opening, self.withdrawn = list(messages), False, self.withdrawn + 1
            return
        self.withdrawn = 0
        ask.idling.turn(turn)
        self.left_off = not ask.accepted and turn.stop not in ("end_turn", "stop_sequence")
        ask.searches += sum(block["type"] == "server_tool_use" for block in turn.content)
        blocks = [] if turn.stop == "refusal" else [block for block in turn.content if _sendable(block)]
        for block in turn.content:
            if block["type"] == "text":
                ask.reply += block["text"]
            elif block["type"] == "server_tool_use":
                ask.reply = ""  # What came before was commentary, not the answer.
        self.unanswered = [*self.unanswered, *(block for block in blocks if block["type"] == "tool_use")]
        if self.unanswered:
            ask.reply = ""
        if any(block["type"] not in _THINKING for block in blocks):
            self._add("assistant", blocks)
        self.tokens = turn.tokens or self.tokens

    def _result(self, result: ToolResult) -> None:
        wrote = self.ask.is_queued = False
        for use in self.unanswered:
            if use["id"] == result.id:
                self.ask.idling.result(use, result)
                wrote = "command" not in use["input"]
                if self.session and use["name"] == "escalate" and not result.error:
                    self.unsent = [*self.unsent, prompts.answered(str(result.content))]
        self.unanswered = [block for block in self.unanswered if block["id"] != result.id]
        self.files |= result.read
        for path, mark in result.touched.items():
            (self.files if path in self.files else self.ask.files)[path] = mark
            if wrote or path in self._written:
                self._written[path] = mark
        block = {"type": "tool_result", "tool_use_id": result.id, "content": result.content}
        self._add("user", [{**block, "is_error": True} if result.error else block])
        if result.accepted is not UNSET:
            self.ask.accepted.append(result.accepted)
            self.left_off = False
        if result.rejected is not UNSET:
            self.ask.rejections += 1
            self.ask.draft, self.ask.complaint = result.rejected, result.problems
        if not self.unanswered and self.ask.stop_reason == "tool_use":
            self.ask.stop_reason = None

    def waiting_searches(self) -> list[Block]:
        """Searches that the API will run if the turn goes on. It refuses any new text while there is one."""
        replies = [message for message in self.messages[-2:] if message["role"] == "assistant"]
        blocks = replies[0]["content"] if replies else []
        done = {block.get("tool_use_id") for block in blocks}
        return [block for block in blocks if block["type"] == "server_tool_use" and block["id"] not in done]

    def _drop_waiting_searches(self) -> None:
        if not (waiting := self.waiting_searches()):
            return
        results = self.messages.pop()["content"] if self.messages[-1]["role"] == "user" else []
        blocks = self.messages.pop()["content"]
        first = blocks.index(waiting[0])
        # Later thinking was signed over the search, so it goes too.
        kept = blocks[:first] + [b for b in blocks[first:] if b not in waiting and b["type"] not in _THINKING]
        if any(block["type"] not in _THINKING for block in kept):
            self.messages.append({"role": "assistant", "content": kept})
        if results:
            self.messages.append({"role": "user", "content": results})

    def _add(self, role: str, blocks: list[Block]) -> None:
        self.tokens += sum(map(_estimate, blocks))
        if self.messages and self.messages[-1]["role"] == role:
            blocks = self.messages.pop()["content"] + blocks
        self.messages.append({"role": role, "content": blocks})

    def as_text(self, length: int, *, before_task: bool = False) -> str:
        """The conversation as prose of at most about `length` characters, keeping its start and its end."""
        lines = [
            f"[{message['role']}] {_text(block)[:20_000]}"
            for message in (self.ask.before.messages if before_task and self.ask.before else self.messages)
            for block in message["content"]
            if _text(block)
        ]
        whole = "\n".join(lines)
        return whole if len(whole) <= length else f"{whole[: length // 4]}\n[…]\n{whole[-3 * length // 4 :]}"


def _sendable(block: Block) -> bool:
    """The API refuses blank text, and thinking that was cut off before its signature."""
    if block["type"] == "text":
        return bool(block["text"].strip())
    return block["type"] != "thinking" or bool(block.get("signature") or block.get("native"))


def _text(block: Block) -> str:
    match block["type"]:
        case "text":
            return str(block["text"])
        case "tool_use":
            return f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
        case "tool_result":
            return block["content"] if isinstance(block["content"], str) else "(an image)"
    return ""


def _estimate(block: Block) -> int:
    if block["type"] == "tool_result" and not isinstance(block["content"], str):
        return _IMAGE_TOKENS
    return len(_text(block).encode("utf-8", "replace")) // 3
