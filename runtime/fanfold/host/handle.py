"""The handle on one run that library users hold."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, cast

import anyio
import anyio.lowlevel
import anyio.to_thread

from fanfold import events
from fanfold.contract.entries import Ended
from fanfold.contract.errors import Halt
from fanfold.contract.values import utf8
from fanfold.engine.driver import Driver
from fanfold.host import control, replying
from fanfold.host.reader import Reader, folding
from fanfold.journal import StoredRun
from fanfold.views import announcements
from fanfold.views.announcements import Turns
from fanfold.views.dashboards import DASHBOARDS
from fanfold.views.run_view import UNSHOWN, RunView
from fanfold.views.summarising import UNUSED, summarise

if TYPE_CHECKING:
    from fanfold.contract.summary import Summary

_POLL_SECONDS = 0.05
STOPPED_BY_USER = "It was asked to stop."


@dataclass
class Live:
    """A run that this process is driving."""

    driver: Driver | None
    cursor: int
    """Where its journal stood when this process took it up."""
    done: anyio.Event = field(default_factory=anyio.Event)
    ending: Ended | None = None


class Run:
    """A run, whether it is going on in this process, in another, or no longer. Get one from a Runtime."""

    def __init__(self, stored: StoredRun, live: Live | None = None) -> None:
        self._stored = stored
        self._live = live

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @property
    def id(self) -> str:
        return self._stored.id

    async def events(self, *, turns: bool = False) -> AsyncIterator[events.Event]:
        """Its events, ending with RunEnded. For a run that was just resumed, they start at the resume.

        With `turns`, they include each turn and tool call of its agents.
        """
        start = self._live.cursor if self._live else 0
        with Reader(self._stored, UNSHOWN) as reader:
            view, caught_up = reader.view, False
            translate = Turns().translate if turns else announcements.translate
            while True:
                over = not self._is_running()
                entries = reader.news(1000)
                for entry in entries:
                    with folding(reader.journal):
                        event = translate(view, entry)
                    if event and entry.seq > start:
                        yield event
                    if entry.seq > start and not caught_up:
                        caught_up = True
                        for question in view.questions if start else ():  # They were asked before, and still wait.
                            yield announcements.asked(view, question, entry.time)
                if entries:
                    await anyio.lowlevel.checkpoint()
                elif over:
                    break
                else:
                    await self._pause()
            ending = self._settled(view).ending
            status = cast(Literal["completed", "errored", "stopped"], ending.status)
            yield events.RunEnded(
                time=view.stopped_at or view.updated_at,
                status=status,
                stop_reason=ending.stop_reason,
                usage=announcements.usage(view.spend),
            )

    async def wait(self) -> Summary:
        """Waits for it to end or stop. A question keeps it waiting until it is answered."""
        while self._is_running():
            await (self._live.done.wait() if self._live else self._pause())
        return await self.summary()

    async def summary(self) -> Summary:
        """Its state now."""
        return await anyio.to_thread.run_sync(lambda: as_model(plain_summary(self)))

    async def stop(self) -> None:
        """Stops it so that it can be resumed, and waits until it has stopped."""
        if self._live and self._live.driver:
            self._live.driver.end(Halt("user", STOPPED_BY_USER))
            await self._live.done.wait()
        else:
            await control.stop(self._stored, "user", STOPPED_BY_USER)

    async def answer(self, question_id: str, answer: Any) -> None:
        """Answers a waiting question. The answer to a typed one is a JSON value, or JSON text. Raises Refused."""

        def record() -> None:
            with Reader(self._stored) as reader:
                replying.answer(reader, question_id, answer)

        await anyio.to_thread.run_sync(record)
        if self._live and self._live.driver:
            self._live.driver.read_requests()

    async def artifact(self, id: str, version: int | None = None) -> bytes:
        """A document's bytes, by default the latest; or a dashboard, as text."""

        def read() -> bytes:
            with Reader(self._stored) as reader:
                reader.refresh()
                artifact = reader.artifact(id)
                return (
                    utf8(artifact.as_text() + "\n")
                    if artifact.kind in DASHBOARDS
                    else reader.document(artifact, version)[1]
                )

        return await anyio.to_thread.run_sync(read)

    def _settled(self, view: RunView) -> RunView:
        """If the journal failed, only this process knows how the run ended."""
        if self._live and self._live.ending and view.ended_at is None and not view.alive:
            view.conclude(self._live.ending)
        return view

    def _is_running(self) -> bool:
        return not self._live.done.is_set() if self._live else self._stored.is_owned()

    async def _pause(self) -> None:
        with anyio.move_on_after(_POLL_SECONDS):
            await (self._live.done.wait() if self._live else anyio.sleep_forever())


def plain_summary(run: Run) -> dict[str, Any]:
    """The summary as JSON, for a front end that would only turn the model back into that."""
    with Reader(run._stored) as reader, folding(reader.journal):
        return summarise(run._settled(reader.refresh()))


def as_model(summary: dict[str, Any]) -> Summary:
    from fanfold.contract.summary import Summary, Usage  # pydantic is slow to import.

    blank = Usage.model_validate(UNUSED)
    for call in summary["calls"]:
        if call["usage"] is UNUSED:
            call["usage"] = blank
    return Summary.model_validate(summary)
