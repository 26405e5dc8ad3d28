"""The one verification task of a workspace, for a main agent that does the work itself: its spec and its record."""

from __future__ import annotations

import re
import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypedDict

import msgspec

from fanfold.contract.changes import Version
from fanfold.contract.errors import Refused

FORMAT = 1
TASK_FILE = "task.json"
REASONS = ("passed", "budget-iter", "budget-cost", "wall-clock", "fixpoint", "user-closed")
_PASS_ON = re.compile(r"exit-zero\Z|regex:.|jq:\s*\S", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Spec:
    task: str = "default"
    kind: Literal["bash", "critic"]
    artifact: str
    """A file or a folder."""
    cmd: str | None = None
    pass_on: str = "exit-zero"
    timeout_ms: int | float = 300_000
    rubric: str | None = None
    model_override: str | None = None
    max_iter: int = 5
    max_cost_usd: int | float | None = None
    max_ms: int | float | None = None

    def validate(self) -> None:
        needed, stray = ("cmd", "rubric") if self.kind == "bash" else ("rubric", "cmd")
        problems = {
            f"A {self.kind} check needs `{needed}`.": not (getattr(self, needed) or "").strip(),
            f"A {self.kind} check would not use `{stray}`. Drop it, or change `kind`.": getattr(self, stray),
            "`passOn` must be exit-zero, regex:PATTERN or jq:FILTER.": not _PASS_ON.match(self.pass_on),
            "A critic would not use `passOn`. Drop it.": self.kind == "critic" and self.pass_on != "exit-zero",
            "Only a critic has a model. Drop `modelOverride`.": self.kind == "bash" and self.model_override,
            "`maxIter` must be 1 or more.": self.max_iter < 1,
            "`maxCostUsd`, `maxMs` and `timeoutMs` must be above 0.": any(
                bound is not None and not 0 < bound < 1e15
                for bound in (self.max_cost_usd, self.max_ms, self.timeout_ms)
            ),
        }
        if problem := next((text for text, found in problems.items() if found), None):
            raise Refused("InvalidArgument", problem)

    def __str__(self) -> str:
        if self.kind == "critic":
            return f"a critic judges {self.artifact} by this rubric: {self.rubric}"
        return f"`{self.cmd}` judges {self.artifact}, passing on {self.pass_on}"


@dataclass(frozen=True)
class Iteration:
    number: int
    verdict: dict[str, Any]
    files: dict[str, Version]
    """The artifact as the check left it."""
    cost: int | float | None
    observation: str
    """The file that holds the check's full output."""
    time: float


@dataclass
class Task:
    spec: Spec
    id: str
    accepted_at: float | None = None
    iterations: list[Iteration] = field(default_factory=list)
    closed: str | None = None

    @property
    def best(self) -> Iteration | None:
        return max(self.iterations, key=lambda it: (it.verdict["passed"], it.verdict["score"], it.number), default=None)

    def is_green(self, files: dict[str, Version]) -> bool:
        """Whether the latest word on these very bytes is a pass."""
        return next((bool(it.verdict["passed"]) for it in reversed(self.iterations) if it.files == files), False)

    def remaining(self) -> dict[str, Any]:
        """What is left of each budget; None where there is no bound. An unknown price leaves nothing."""
        spec, costs = self.spec, [it.cost for it in self.iterations]
        spent = float("inf") if None in costs else sum(filter(None, costs))
        elapsed = (time.time() - self.accepted_at) * 1000 if self.accepted_at else 0
        return {
            "iterations": spec.max_iter - len(self.iterations),
            "costUsd": None if spec.max_cost_usd is None else max(0, spec.max_cost_usd - spent),
            "ms": None if spec.max_ms is None else max(0, round(spec.max_ms - elapsed)),
        }

    def spent_budget(self) -> str | None:
        left = self.remaining()
        bounds = {"budget-iter": left["iterations"], "budget-cost": left["costUsd"], "wall-clock": left["ms"]}
        return next((reason for reason, amount in bounds.items() if amount == 0), None) if self.iterations else None

    def stop_reason(self) -> str | None:
        """Why the latest iteration ended the loop, if it did."""
        if self.iterations and self.iterations[-1].verdict["passed"]:
            return "passed"
        unchanged = len(self.iterations) > 1 and self.iterations[-1].files == self.iterations[-2].files
        return self.spent_budget() or ("fixpoint" if unchanged else None)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @classmethod
    def from_json(cls, stored: object) -> Task:
        """Ignores fields that it does not know. Raises ValueError."""
        if (found := msgspec.convert(stored, _Versioned)["format"]) > FORMAT:
            raise Refused("NewerFormat", f"The check task is in format {found}. Upgrade fanfold to use it.")
        return msgspec.convert(stored, cls)


class _Versioned(TypedDict):
    format: int
