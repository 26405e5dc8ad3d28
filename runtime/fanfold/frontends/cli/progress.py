"""Follows a run on stderr: as plain lines, or on a terminal that can show it, as the live view."""

from __future__ import annotations

import math
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from anyio.abc import ObjectReceiveStream

from fanfold import events
from fanfold.contract.entries import Started
from fanfold.contract.errors import FanfoldError
from fanfold.contract.values import printable, shorten
from fanfold.frontends.cli import output, spelling, terminal
from fanfold.host.handle import Run
from fanfold.journal import StoredRun
from fanfold.views.account import label, spoken

_T = TypeVar("_T")


def run_loop(main: Callable[[], Awaitable[_T]]) -> _T:
    """Runs an event loop. One of fanfold's own errors comes out bare, however many task groups it passed through."""
    try:
        return anyio.run(main)
    except ExceptionGroup as group:
        error: Exception = group.subgroup(FanfoldError) or group
        while error is not group and isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None


async def attend(
    run: Run,
    stored: StoredRun,
    header: Started,
    obey: Callable[[int], Awaitable[bool]],
    *,
    since: float,
    keys: str,
) -> None:
    """Follows a run until it ends, or until `obey`, which hears each signal, says to leave."""
    wanted = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    with anyio.open_signal_receiver(*wanted) as signals:

        async def listen(scope: anyio.CancelScope) -> None:
            async for number in signals:
                if await obey(number):
                    scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen, tasks.cancel_scope)
            if terminal.can_draw():
                from fanfold.frontends.cli.live import session

                await session.follow(run, stored, since=since, keys=keys)
            else:
                output.note(f"{'Dry run' if header.dry_run else 'Run'} {run.id}: {header.name}")
                await follow(run)
            tasks.cancel_scope.cancel()


def line(event: events.Event) -> str:
    """What is worth saying of an event, if anything. Reused calls and quick reads are left to the closing account."""
    match event:
        case events.PhaseEntered():
            return f"== {printable(event.name, one_line=True)}"
        case events.Logged():
            return "   " + shorten(event.message, 4000).replace("\n", "\n   ")
        case events.CallStarted():
            text = f"{label(event.kind, event.name)} started" + (f" ({event.reason})" if event.reason else "")
        case events.CallFinished() if not event.reused and (
            event.kind in ("ask", "run", "function") or event.state != "done"
        ):
            text = f"{label(event.kind, event.name)} {event.state}" + (
                f": {shorten(event.detail, 300)}" if event.detail else ""
            )
        case events.Verified():
            text = f"verification {event.name} {'passed' if event.passed else 'did not pass'}"
        case events.QuestionAsked() if not terminal.is_present():
            text = f"question {event.id}: {spoken(event.agent, shorten(event.question, 300))}"
        case events.Notice():
            return f" ! {printable(spelling.in_prose(event.message), one_line=True)}"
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
        # A watcher also hears the questions that were answered before it came.
        if any(other.id == question.id for other in (await run.summary()).questions):
            await terminal.put(run, question)
