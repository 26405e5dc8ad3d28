"""Records what an agent says and does as fanfold's own loop would, so that the views and an amend can read it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

import anyio

from fanfold.agents import prompts
from fanfold.agents.asking import tool_use
from fanfold.agents.external.connecting import Connection
from fanfold.agents.external.fields import at, text_at
from fanfold.agents.external.reports import Report
from fanfold.agents.file_memory import Before
from fanfold.agents.toolbox import Toolbox
from fanfold.contract.entries import Fact, Json, Replied, Saw, ToolResult
from fanfold.contract.errors import CallFailed
from fanfold.models.protocol import Block
from fanfold.tracing import Span, Tracing
from fanfold.workspace.actors import Process


@dataclass
class _Open:
    """A tool call that has not ended."""

    report: Report
    began_at: int
    is_begun: bool = False
    uses: list[tuple[Block, Span]] = field(default_factory=list)
    named: Before = field(default_factory=dict)
    running: AsyncExitStack = field(default_factory=AsyncExitStack)
    spans: AsyncExitStack = field(default_factory=AsyncExitStack)


class Transcript:
    def __init__(self, box: Toolbox, connection: Connection, tracing: Tracing, add: Callable[[Fact], None]) -> None:
        self._box = box
        self._root = connection.cwd if connection.adapter.latitude.access == "none" else box.place.root
        self._complete = connection.adapter.complete
        self._tracing = tracing
        self._add = add
        self._open: dict[str, _Open] = {}
        self._ended: set[str] = set()
        self._said: list[Block] = []
        self._message: object = None
        self.has_told = False
        """Whether it has reported any use of the files."""

    @property
    def is_busy(self) -> bool:
        return any(not call.report.is_ours for call in self._open.values())

    def hear(self, chunk: Json) -> None:
        is_aside = at(chunk, "_meta", "claudeCode", "kind") or at(chunk, "_meta", "claudeCode", "parentToolUseId")
        is_thought = chunk["sessionUpdate"] == "agent_thought_chunk"
        is_thought |= at(chunk, "_meta", "jetbrains", "air", "phase") == "commentary"
        if (text := text_at(chunk, "content", "text")) and not is_aside:
            kind = "thinking" if is_thought else "text"
            if self._message != (message := (kind, chunk.get("messageId"))) or not self._said:
                self._said.append({"type": kind, kind: ""})
            self._said[-1][kind] += text
            self._message = message

    def take_said(self) -> list[Block]:
        said, self._said = self._said, []
        return said

    def take_reply(self) -> list[Block]:
        """Only its last message is its answer."""
        said = self.take_said()
        last = next((block for block in reversed(said) if block["type"] == "text"), None)
        return [one if one is last else {"type": "thinking", "thinking": one[one["type"]]} for one in said]

    def turn(self, *uses: Block) -> None:
        self._add(Replied([*self.take_said(), *uses], "tool_use", 0))

    async def note(self, news: Json) -> Report | None:
        """Takes in news of a tool call. Gives its report, unless that has ended before."""
        if (key := text_at(news, "toolCallId")) in self._ended:
            return None
        call = self._open.setdefault(key, _Open(Report(self._root), self._box.place.logged()))
        (report := call.report).update(self._complete(news))
        if report.status in ("completed", "failed"):
            self._ended.add(key)
            await self._end(self._open.pop(key))
        elif report.command or (report.changes_files and report.paths):
            await self._begin(call)
        return report

    async def permitted(self, news: Json) -> None:
        """The agent waits, so this is exactly when the call begins."""
        if (call := self._open.get(text_at(news, "toolCallId"))) and not call.report.is_ours:
            await self._box.place.before_looking()
            call.began_at = self._box.place.logged()

    async def _begin(self, call: _Open) -> None:
        box, report = self._box, call.report
        if call.is_begun:
            return None
        call.is_begun = True
        line = report.command or shlex.join(report.paths)
        if report.command:
            self._record(call)
            call.named = box.memory.before(line)
        box.saw(Saw(texts=[line], shell=bool(report.command)))
        if box.writable() == []:
            return await box.place.before_looking()
        box.place.expect(process := Process(box.call, box.part, line))
        return await call.running.enter_async_context(box.place.running(process))

    def _record(self, call: _Open) -> None:
        if not call.uses:
            self.turn(*(uses := [tool_use(name, given) for name, given in call.report.uses()]))
            call.uses = [(use, call.spans.enter_context(self._tracing.tool(use))) for use in uses]

    async def _end(self, call: _Open) -> None:
        box, report = self._box, call.report
        if report.is_ours:
            return
        if report.command or report.changes_files:
            await self._begin(call)
        self._record(call)
        content, failed = report.result(box.limits.tool_output_bytes)
        with anyio.CancelScope(shield=True):
            async with call.spans:
                await self._account(call, content)
                for use, span in call.uses:
                    result = ToolResult(use["id"], content, failed, span=(call.began_at, box.place.logged()))
                    result.read, result.touched = box.memory.take()
                    span.gave(use["name"], result)
                    self._add(result)
        for other in self._open.values():  # One that has not started yet will find what this one did.
            if other.report.status == "pending":
                other.began_at = box.place.logged()

    async def _account(self, call: _Open, output: str) -> None:
        """Tells the place what the call has looked at and changed."""
        box, report, paths = self._box, call.report, []
        for path in report.paths if self._root == box.place.root else ():
            with suppress(CallFailed):
                paths += [path, box.place.resolve(path)] if not os.path.isabs(path) else []
        if report.changes_files and report.status != "failed":
            await box.place.keep_as_work(paths)
        await call.running.aclose()
        names = {use["name"] for use, _ in call.uses} - {"think", "fetch"}
        self.has_told |= bool(names)
        if names and not report.command and box.writable() != []:
            await box.place.before_looking()
        if report.command:
            box.place.observe_named(report.command)
            box.memory.ran(report.command, call.named, output)
        elif names and names <= {"read", "edit", "write"}:
            box.saw(Saw(paths=sorted(set(paths)) * (names != {"write"})))
            box.place.observe(paths)
            for path in paths if report.changes_files else ():
                box.memory.wrote(path)
            call.began_at = call.began_at if report.changes_files else box.place.logged()
        elif names:
            box.saw(Saw(texts=[call.uses[0][0]["input"].get("title", "")], shell=True))

    async def close(self, *, is_cut_short: bool) -> None:
        """Settles the calls that had not ended when the prompt did."""
        while self._open:
            call = self._open.pop(key := next(iter(self._open)))
            self._ended.add(key)
            if not is_cut_short:
                await self._end(call)
                continue
            with anyio.CancelScope(shield=True):
                await call.running.aclose()
                await call.spans.aclose()
            for use, _ in call.uses:
                self._add(ToolResult(use["id"], prompts.UNKNOWN, error=True))
