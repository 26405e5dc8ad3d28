"""The question at the foot of the live view, and the answer being typed to it."""

from __future__ import annotations

from rich.cells import cell_len
from rich.text import Text

from fanfold.contract.entries import Question
from fanfold.contract.errors import Refused
from fanfold.contract.values import printable, shorten
from fanfold.frontends.cli import terminal
from fanfold.frontends.cli.live.keyboard import Draft
from fanfold.frontends.cli.live.lines import BAD, FAINT, WARN, fit, plain, rule, wrapped
from fanfold.host.handle import Run


class Prompt:
    def __init__(self, run: Run, question: Question, agent: str | None) -> None:
        self._run, self.question, self._agent = run, question, agent
        self._draft = Draft()
        self._complaint = ""
        self.answered = False
        self.dismissed = False
        """Whether it was sent when its question no longer waited."""
        self.cut = False
        """Whether the latest drawing had no room for all of the question."""

    @property
    def unsent(self) -> str:
        """What has been typed, and is not the question's answer."""
        return "" if self.answered else self._draft.before + self._draft.after

    def outlast(self) -> bool:
        """Told that its question has gone. It stays while it is being typed in, or the rest would go to the next."""
        self._complaint = "This no longer waits for an answer. Press Enter to go on."
        return bool(self.unsent.strip()) and not self.dismissed

    async def press(self, key: str) -> None:
        if self.answered or not self._draft.press(key):
            return
        try:
            await self._run.answer(self.question.id, self.unsent)
            self.answered = True
        except Refused as refused:
            self.dismissed = refused.code == "NotFound"
            if not self.dismissed:
                self._complaint, self._draft = refused.message.partition(" Answer again")[0], Draft()

    def in_full(self) -> str:
        schema = self.question.schema
        return self.question.question + (f"\nAnswer with {terminal.wanted(schema)}" if schema else "")

    def draw(self, width: int, rows: int, waiting: int, *, can_type: bool) -> list[Text]:
        schema, number = self.question.schema, self.question.id.partition(".")[2]
        head = rule(
            "Question" if self._agent is None else f"Question from {self._agent}",
            f"1 of {waiting:,}" if waiting > 1 else "",
            width,
        )
        head.stylize(WARN)
        text = wrapped(shorten(self.question.question, width * rows), width - 2, "bold")
        if schema:
            text += wrapped(shorten(f"Answer with {terminal.wanted(schema)}", width * rows), width - 2, FAINT)
        complaint = wrapped(shorten(self._complaint, 2 * width), width - 2, BAD) if self._complaint else []
        room = max(rows - 2 - len(complaint), 2)
        self.cut = len(text) > room
        if self.cut:
            text = [*text[: room - 1], Text("… scroll up for all of it", FAINT)]
        entry = self._entry(width) if can_type else plain(f"  fanfold answer {self._run.id} {number} ANSWER", WARN)
        return [head, *(Text("  ") + line for line in (*text, *complaint)), entry]

    def _entry(self, width: int) -> Text:
        before = printable(self._draft.before[-width:], one_line=True)
        while len(before) > 1 and cell_len(before) > width - 4:
            before = "…" + before[2:]
        return fit(Text.assemble(("> ", f"bold {WARN}"), before, ("▌", WARN), plain(self._draft.after)), width)
