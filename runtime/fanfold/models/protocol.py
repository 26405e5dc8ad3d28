"""What a model is asked, and what it answers. Messages and blocks have the shapes of the Messages API."""

from __future__ import annotations

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from fanfold.contract.lineup import Effort
from fanfold.contract.usage import Spend

Block: TypeAlias = dict[str, Any]


def new_call_id() -> str:
    """For a tool call that came with none."""
    return secrets.token_hex(5)[:9]


@dataclass(frozen=True)
class Request:
    """`agent`, `ask` and `turn` (from 0, within the ask) say whose request this is; they are not sent."""

    model: str
    effort: Effort | None
    output_tokens: int | None
    """None leaves it to the server."""
    system: list[str]
    """In parts, the most widely shared first."""
    tools: list[Block]
    messages: list[Block]
    shares_opening: bool
    """Whether other conversations open with the same block as this one."""
    agent: str
    ask: str
    turn: int
    answer_schema: dict[str, Any] | None = None
    """Of an answer that is overdue. A model that can be held to it replies with `{"result": ...}` as text."""


@dataclass(frozen=True)
class Turn:
    content: list[Block]
    stop_reason: str
    why: str = ""
    """What the API said of a refusal."""


@dataclass(frozen=True)
class Listener:
    heard: Callable[[], None]
    """Told each time that the reply begins or grows."""
    used: Callable[[Spend], None]
    """Told of the request's tokens, however it ends."""


class PassingFault(Exception):
    """The request failed in a way that a later one may not."""

    def __init__(self, message: str, *, crowded: bool = False, unreachable: bool = False, wait: float | None = None):
        super().__init__(message)
        self.crowded = crowded
        self.unreachable = unreachable
        self.wait = wait


def retry_after(response: Any) -> float | None:
    try:
        seconds = float(response.headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None


class Rejected(Exception):
    """The API will never take this request, although it may take others."""


class Overflow(Rejected):
    """A fresh conversation may do: this one is too long, or holds an image or a document that the model refuses."""


class Model(Protocol):
    provider: str
    """As traces name it."""

    async def prepare(self) -> None:
        """Raises Halt if no request could succeed."""

    async def context_of(self, model: str) -> int | None:
        """In tokens, if the server tells."""

    async def reply(self, request: Request, listener: Listener) -> Turn:
        """Makes one request. Raises PassingFault, Rejected or Halt."""

    async def refresh(self, request: Request) -> Spend | None:
        """Renews the cache that a request left, with no reply. None if that failed."""

    async def aclose(self) -> None: ...
