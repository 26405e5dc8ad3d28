"""Follows a run's journal on a terminal until the run ends, and leaves the terminal as it was found."""

from __future__ import annotations

import os
import signal
import stat
import time
from collections.abc import AsyncIterator

import anyio
import anyio.lowlevel
import anyio.to_thread
from rich.text import Text

from fanfold import events
from fanfold.contract.entries import Answer, Began, Entry, Made, Outcome, Report, Waiting
from fanfold.contract.values import printable, shorten
from fanfold.frontends.cli import terminal
from fanfold.frontends.cli.live import screen
from fanfold.frontends.cli.live.answering import Prompt
from fanfold.frontends.cli.live.frame import Frame
from fanfold.frontends.cli.live.keyboard import Keyboard
from fanfold.frontends.cli.live.lines import BAD, FAINT, GOOD, WARN
from fanfold.host.handle import Run
from fanfold.host.reader import Reader, folding
from fanfold.journal import StoredRun
from fanfold.views.account import label, spoken
from fanfold.views.announcements import translate
from fanfold.views.dashboards import cell
from fanfold.views.run_view import UNSHOWN
from fanfold.views.tally import Tally

_BATCH = 500
_POLL_SECONDS, _FRAME_SECONDS = 0.06, 0.12
_REST = 30
"""The time between frames is at least this many times what the last one took to draw."""


async def follow(run: Run, stored: StoredRun, *, since: float, keys: str) -> None:
    """Log lines from the time `since` go to the scrollback. `keys` says what Ctrl-C does."""
    with Reader(stored, UNSHOWN) as reader, anyio.open_signal_receiver(signal.SIGTSTP) as suspensions:
        session = _Session(run, reader, since, keys)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(session.hear, suspensions)
                await session.attend()
                tasks.cancel_scope.cancel()
        finally:
            session.release()


class _Session:
    def __init__(self, run: Run, reader: Reader, since: float, keys: str) -> None:
        self._run, self._reader, self._view = run, reader, reader.view
        self._since, self._keys = since, keys
        self._tally = Tally()
        self._frame = Frame(self._view, self._tally, reader.script().program.phases)
        self._screen, self._keyboard = screen.Screen(), Keyboard()
        self._writer = anyio.CapacityLimiter(1)
        self._scrolled: list[Text] = []
        self._asked: dict[str, str] = {}
        self._prompt: Prompt | None = None
        self._spelled_out = ""
        self._suspend = False
        # A pager at the other end of a pipe reads this terminal too.
        self._shared = stat.S_ISFIFO(os.fstat(1).st_mode)

    async def hear(self, suspensions: AsyncIterator[int]) -> None:
        async for _ in suspensions:
            self._suspend = True

    async def attend(self) -> None:
        due = 0.0
        while True:
            entries = self._reader.news(_BATCH)
            with folding(self._reader.journal):
                for entry in entries:
                    self._take(entry)
            behind = self._reader.behind
            if not (behind or self._view.alive):
                break
            if self._suspend:
                self.release()
                # Unlike SIGSTOP, this does nothing where there is no shell to bring the command back.
                handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
                signal.raise_signal(signal.SIGTSTP)
                signal.signal(signal.SIGTSTP, handler)
                self._suspend = False
            if await self._listen() or time.monotonic() >= due:
                began = time.thread_time()
                text = self._paint()
                due = time.monotonic() + min(max(_FRAME_SECONDS, _REST * (time.thread_time() - began)), 2)
                await self._write(text)
            await (anyio.lowlevel.checkpoint() if behind else anyio.sleep(_POLL_SECONDS))
        self._drop_prompt()
        width, height = self._screen.size()
        last = self._frame.draw(width, height, time.time())
        await self._write(self._screen.paint([*self._scrolled, *last], []))

    def release(self) -> None:
        if terminal.in_foreground():
            self._keyboard.hold(False)
            self._screen.release()

    async def _write(self, text: str) -> None:
        if text:  # A slow or paused terminal must not hold up the run.
            await anyio.to_thread.run_sync(screen.write, text, limiter=self._writer)

    async def _listen(self) -> bool:
        """Returns whether a key was pressed. Keys go only to a question that has been drawn."""
        self._keyboard.hold(terminal.is_present() and (self._prompt is not None or not self._shared))
        for key in (keys := self._keyboard.keys()):
            if key == "\t":
                self._frame.turn()
            if self._prompt:
                await self._prompt.press(key)
        return bool(keys)

    def _paint(self) -> str:
        (width, height), waiting, question = self._screen.size(), self._view.questions, []
        if self._prompt and self._prompt.question not in waiting[:1] and not self._prompt.outlast():
            self._drop_prompt()
        if waiting and not self._prompt:
            self._prompt = Prompt(self._run, waiting[0], self._view.asker(waiting[0]))
            self._keyboard.hold(terminal.is_present())
        if prompt := self._prompt:
            question = prompt.draw(width, height - 6, len(waiting), can_type=terminal.is_present())
            if prompt.cut and self._spelled_out != prompt.question.id:
                self._spelled_out = prompt.question.id
                self._say("?", WARN, prompt.in_full())
        keys = "Enter answers · " * bool(prompt and self._keyboard.held) + self._keys
        frame = self._frame.draw(width, height, time.time(), question, keys) if terminal.in_foreground() else []
        scrolled, self._scrolled = self._scrolled, []
        return self._screen.paint(scrolled, frame, echoing=not self._keyboard.held)

    def _drop_prompt(self) -> None:
        if self._prompt and (unsent := self._prompt.unsent) and self._prompt.question not in self._view.questions:
            self._say("!", WARN, f"That question no longer waits, so this answer was not used: {unsent}")
        self._prompt = None

    def _take(self, entry: Entry) -> None:
        fact = entry.fact
        if isinstance(fact, Made | Began | Report | Waiting) or (isinstance(fact, Outcome) and not fact.error):
            self._view.apply(entry)  # The frame says all there is to say of these, and they are most of a run.
            event = None
        else:
            event = translate(self._view, entry)
        self._tally.note(self._view, entry)
        if isinstance(event, events.QuestionAsked):
            self._asked[event.id] = spoken(event.agent, event.question)
        if entry.time < self._since:
            return
        match event:
            case events.Logged():
                self._say(" ", "", shorten(event.message, 4000))
            case events.Notice():
                self._say("!", WARN, event.message)
            case events.CallFinished(state="failed"):
                self._say("✗", BAD, f"{label(event.kind, event.name)} failed: {shorten(event.detail, 300)}")
            case events.Verified():
                verdict = "passed" if event.passed else "did not pass"
                self._say(*(("✓", GOOD) if event.passed else ("✗", BAD)), f"verification {event.name} {verdict}")
            case _ if isinstance(fact, Answer) and fact.id in self._asked:
                self._say("?", WARN, shorten(self._asked.pop(fact.id), 300))
                self._say(">", FAINT, shorten(cell(fact.value), 1000))

    def _say(self, mark: str, style: str, text: str) -> None:
        body = printable(text).replace("\n", "\n  ")
        self._scrolled.append(Text.assemble((mark, style), " ", body) if style else Text(f"  {body}"))
