"""Reads one streamed reply, and notices when it stalls or breaks off."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import anyio

from fanfold.contract.usage import Spend
from fanfold.contract.values import parse_json, well_formed
from fanfold.models.protocol import Block, Listener, PassingFault, Turn

CHARACTERS_PER_TOKEN = 4
WHILE_THINKING = 6  # By default half an hour, which is about what the longest reply takes.


class Gathering(Protocol):
    """A reply, as its events arrive."""

    stop_reason: str | None
    why: str
    may_be_silent: bool
    """Whether the API may now send nothing for a long time, as while the model thinks."""

    def add(self, event: Any) -> None: ...

    def spend(self) -> Spend | None: ...

    def content(self) -> list[Block]: ...


async def follow(
    create: Callable[[], Awaitable[Any]], reply: Gathering, listener: Listener, stall_seconds: float
) -> Turn:
    """Raises PassingFault, or what the SDK raised before the reply was whole."""
    try:
        # The SDKs pass no ping on, so each event here is a sign of work.
        with anyio.move_on_after(patience := _patience(reply, stall_seconds)) as quiet:
            stream = await create()
            try:
                async for event in stream:
                    reply.add(event)
                    listener.heard()
                    quiet.deadline = anyio.current_time() + (patience := _patience(reply, stall_seconds))
            finally:
                with anyio.CancelScope(shield=True):
                    await stream.close()
    except Exception:
        if reply.stop_reason is None:
            raise
    finally:
        if spend := reply.spend():
            listener.used(spend)
    if reply.stop_reason is None:
        stalled = f"Nothing came for {patience:g} s (stall_seconds)."
        raise PassingFault(stalled if quiet.cancelled_caught else "The reply was cut off.")
    return Turn(reply.content(), reply.stop_reason, reply.why)


def _patience(reply: Gathering, stall_seconds: float) -> float:
    return stall_seconds * (WHILE_THINKING if reply.may_be_silent else 1)


def tool_input(text: str) -> dict[str, Any]:
    """If it is no object, it is empty. The tool then says what it needed."""
    try:
        # An escaped lone surrogate parses, but could never be sent back.
        given = json.loads(well_formed(json.dumps(parse_json(text), ensure_ascii=False)))
    except ValueError:
        return {}
    return given if isinstance(given, dict) else {}
