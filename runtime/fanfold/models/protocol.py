"""What a model is asked, and what it answers. Messages and blocks have the shapes of the Messages API."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from fanfold.contract.usage import Spend

Block: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """`agent`, `ask` and `turn` (from 0, within the ask) say whose request this is; they are not sent."""

    model: str
    system: str
    tools: list[Block]
    messages: list[Block]
    agent: str
    ask: str
    turn: int


@dataclass(frozen=True)
class Turn:
    content: list[Block]
    stop_reason: str


class PassingFault(Exception):
    """The request failed in a way that a later one may not."""

    def __init__(self, message: str, *, crowded: bool = False, unreachable: bool = False, wait: float | None = None):
        super().__init__(message)
        self.crowded = crowded
        self.unreachable = unreachable
        self.wait = wait


class Overflow(Exception):
    """The conversation cannot be sent as it is: it is too long, or holds an image that the model refuses."""


class Model(Protocol):
    async def prepare(self) -> None:
        """Raises Halt if no request could succeed."""

    async def reply(self, request: Request, used: Callable[[Spend], None]) -> Turn:
        """Makes one request, and tells `used` of its tokens however it ends. Raises PassingFault, Overflow or Halt."""

    async def aclose(self) -> None: ...
