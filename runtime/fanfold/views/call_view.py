"""The state of one call: its times, its outcome and what it has used."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

from fanfold.contract import entries
from fanfold.contract.calls import Ref
from fanfold.contract.doubts import unexplained
from fanfold.contract.kinds.of_work import ASK, RUN
from fanfold.contract.usage import NOTHING, Spend

QUEUED = (ASK.name, RUN.name)
"""The kinds of call that wait for a turn and then take a while."""

Stretch: TypeAlias = tuple[float, float]


@dataclass(slots=True)
class CallView:
    """`made`, `began` and `ended` are times. `seq` and `outcome_seq` find its arguments and outcome in the journal."""

    n: int
    id: str
    kind: str
    name: str
    seq: int
    made: float
    phase: str | None
    line: int | None
    file: str
    place: str
    reason: str | None
    began: float | None = None
    """When it last set to work. None again while it is held up, by a stop or by a question of its agent's."""
    ended: float | None = None
    earlier: tuple[Stretch, ...] = ()
    """The times that it worked before it was held up."""
    questions: int = 0
    """How many of its own are unanswered."""
    outcome_seq: int | None = None
    error: dict[str, Any] | None = None
    exit_code: int | None = None
    origin: Ref | None = None
    """Where a reused call ran."""
    doubt: str | None = None
    """Why it is unchecked, and what to do."""
    rechecked: bool = False
    """Whether it was reused because a recheck found that it holds."""
    spend: Spend = NOTHING
    turns: int = 0
    tool_calls: int = 0
    repairs: int = 0
    activity: str = ""

    @property
    def reused(self) -> bool:
        return self.origin is not None

    @property
    def unchecked(self) -> bool:
        return self.doubt is not None

    @property
    def since(self) -> float | None:
        """The start of its latest stretch of work, unless it is held up. A call that needs no turn starts at once."""
        return self.began if self.began or self.kind in QUEUED or self.reused else self.made

    def hold(self, time: float) -> None:
        if (since := self.since) is not None:
            self.earlier += ((since, max(since, time)),)
        self.began = None

    def seconds(self, now: float) -> float | None:
        """How long it has worked. None if it never began."""
        stretches = [*self.earlier, *([] if self.since is None else [(self.since, self.ended or now)])]
        return sum(max(0, end - start) for start, end in stretches) if stretches else None

    def mark(self, unchecked: bool, doubt: entries.Doubt | None) -> None:
        self.doubt = (doubt or unexplained(self.id)).text if unchecked else None

    @property
    def detail(self) -> str:
        if self.error:
            return f"{self.error['code']}: {self.error['message']}"
        return "" if self.exit_code is None else f"exit {self.exit_code}"
