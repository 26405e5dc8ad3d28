"""After a dry run: rehearses the script again with other outcomes, to reach the branches that success skips."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from fanfold.contract.diagnostics import Position
from fanfold.contract.program import Program
from fanfold.contract.values import listing, plural, shorten
from fanfold.engine.pretending import Pretender, Turn

_MOST_REHEARSALS, _SECONDS, _MOST_FAULTS = 200, 10, 5
_SLIPS = ("TypeError", "ReferenceError", "RangeError", "SyntaxError", "InternalError")
_FAULTS = ("DuplicateAgentName", "Deadlock", "CommandNotApproved", "InvalidArgument", "ChannelClosed")


async def explore(
    program: Program, rehearse: Callable[[Pretender], Awaitable[dict[str, Any]]], first: Pretender, failed_at: Position
) -> list[str]:
    """Gives notices. Each rehearsal takes one more turn than the one that came upon that turn."""
    said, asked, count = dict(first.open), dict(first.asked), 0
    faults = {failed_at: ""}
    waiting: deque[tuple[Turn, ...]] = deque((turn,) for turn in first.open)
    with anyio.move_on_after(_SECONDS):
        while waiting and count < _MOST_REHEARSALS:
            error = (await rehearse(pretender := Pretender(waiting[0], first.looked_up)))["error"]
            turns, count, asked = waiting.popleft(), count + 1, pretender.asked | asked
            waiting += [(*turns, turn) for turn in pretender.open if turn not in said]
            said = pretender.open | said
            # What a script throws on a failure, it means to.
            if error and (error["code"] in _FAULTS or error["message"].startswith(_SLIPS)):
                where, cause = Position(error["line"], error["column"], error["file"]), error["message"].split("\n")[0]
                condition = " and ".join(said[turn] for turn in turns)
                faults.setdefault(
                    where, f"If {condition}, the script fails{f' at {where}' * bool(where.line)}: {cause}"
                )
    notices = [shorten(fault, 1000) for fault in faults.values() if fault][:_MOST_FAULTS]
    if more := [f"{shorten(name, 60)} ({at})" for at, name in asked.items() if at not in first.asked]:
        how = f"{plural(count, 'more rehearsal')}, with false answers, failing commands and the like,"
        notices.append(f"{how} also reached {plural(len(more), 'ask')}: {listing(more)}.")
    if missed := [str(at) for at in map(program.position, program.asks) if at not in asked]:
        cut = " There was no time to try every branch." * bool(waiting)
        notices.append(f"No rehearsal reached the {'asks' if missed[1:] else 'ask'} at {listing(missed)}.{cut}")
    return notices
