"""What `Run.events()` yields. Later versions may add kinds of event, and fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from fanfold.contract.errors import StopReason

__all__ = [
    "ArtifactPublished",
    "CallFinished",
    "CallStarted",
    "Event",
    "Logged",
    "Notice",
    "PhaseEntered",
    "QuestionAsked",
    "Reported",
    "RunEnded",
    "ToolUsed",
    "TurnTaken",
    "Usage",
    "Verified",
]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """`input_tokens` are those that the cache had no part in. `cost_usd` is None if a model's price is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = 0


@dataclass(frozen=True, kw_only=True)
class _Timed:
    time: float
    """Seconds since 1970."""


@dataclass(frozen=True, kw_only=True)
class PhaseEntered(_Timed):
    name: str


@dataclass(frozen=True, kw_only=True)
class Logged(_Timed):
    message: str


@dataclass(frozen=True, kw_only=True)
class Reported(_Timed):
    item: Any
    artifact: str | None


@dataclass(frozen=True, kw_only=True)
class CallStarted(_Timed):
    """An ask or a command has begun to run live. In an amended run, `reason` says why it was not reused."""

    id: str
    kind: str
    name: str
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class CallFinished(_Timed):
    """`detail` is a few words on the outcome, such as a failure's message or a command's exit code.

    The counts are of an ask's work in this run, so a reused one has none.
    """

    id: str
    kind: str
    name: str
    state: Literal["done", "failed", "cancelled"]
    reused: bool
    detail: str
    usage: Usage = Usage()
    turns: int = 0
    tool_calls: int = 0


@dataclass(frozen=True, kw_only=True)
class TurnTaken(_Timed):
    """A model has replied within the ask `id`. `usage` is all that the ask has used since its turn before."""

    id: str
    agent: str
    turn: int
    """From 1."""
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class ToolUsed(_Timed):
    """A tool has given its result within the ask `id`. A shell that exits with anything but 0 has `failed`."""

    id: str
    agent: str
    tool: str
    input: Any
    failed: bool


@dataclass(frozen=True, kw_only=True)
class ArtifactPublished(_Timed):
    id: str
    version: int


@dataclass(frozen=True, kw_only=True)
class QuestionAsked(_Timed):
    """`schema` is the JSON Schema of a typed question's answer. `agent` asks it, or if that is None, the script."""

    id: str
    question: str
    schema: dict[str, Any] | None
    agent: str | None = None


@dataclass(frozen=True, kw_only=True)
class Verified(_Timed):
    """A verification has ended, green or red."""

    name: str
    passed: bool
    stop_reason: str


@dataclass(frozen=True, kw_only=True)
class Notice(_Timed):
    """Something that fanfold itself has to say, such as a rate limit or an unknown price."""

    message: str


@dataclass(frozen=True, kw_only=True)
class RunEnded(_Timed):
    status: Literal["completed", "errored", "stopped"]
    stop_reason: StopReason | None
    usage: Usage = Usage()


Event: TypeAlias = (
    PhaseEntered
    | Logged
    | Reported
    | CallStarted
    | CallFinished
    | TurnTaken
    | ToolUsed
    | ArtifactPublished
    | QuestionAsked
    | Verified
    | Notice
    | RunEnded
)
