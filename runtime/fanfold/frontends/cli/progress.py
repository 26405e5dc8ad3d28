"""Follows a run as plain lines on stderr."""

from __future__ import annotations

import math

import anyio
from anyio.abc import ObjectReceiveStream

from fanfold.contract import events
from fanfold.contract.values import printable, shorten
from fanfold.frontends.cli import output, terminal
from fanfold.host.run import Run
from fanfold.views.account import label


def line(event: events.Event) -> str:
    """What is worth saying of an event, if anything. Reused calls and quick reads are left to the closing account."""
    match event:
        case events.PhaseEntered():
            return f"== {printable(event.name, one_line=True)}"
        case events.Logged():
            return "   " + shorten(event.message, 4000).replace("\n", "\n   ")
        case events.CallStarted():
            text = f"{label(event.kind, event.name)} started" + (f" ({event.reason})" if event.reason else "")
        case events.CallFinished() if not event.reused and (event.kind in ("ask", "run") or event.state != "done"):
            text = f"{label(event.kind, event.name)} {event.state}" + (
                f": {shorten(event.detail, 300)}" if event.detail else ""
            )
        case events.Verified():
            text = f"verification {event.name} {'passed' if event.passed else f'did not pass ({event.stop_reason})'}"
        case events.QuestionAsked() if not terminal.is_present():
            text = f"question {event.id}: {shorten(event.question, 300)}"
        case events.Notice():
            return f" ! {printable(event.message, one_line=True)}"
        case _:
            return ""
    return f" - {printable(text, one_line=True)}"


async def follow(run: Run) -> None:
    """Returns when the run has ended. Its questions are put at the terminal, one at a time."""
    asked, waiting = anyio.create_memory_object_stream[events.QuestionAsked](math.inf)
    with asked, waiting:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_put_questions, run, waiting)
            phase = None
            async for event in run.events():
                if isinstance(event, events.PhaseEntered):
                    if event.name == phase:  # Each branch of a fan-out enters it.
                        continue
                    phase = event.name
                output.note(line(event))
                if isinstance(event, events.QuestionAsked) and terminal.is_present():
                    asked.send_nowait(event)
            tasks.cancel_scope.cancel()


async def _put_questions(run: Run, waiting: ObjectReceiveStream[events.QuestionAsked]) -> None:
    async for question in waiting:
        await terminal.put(run, question)
