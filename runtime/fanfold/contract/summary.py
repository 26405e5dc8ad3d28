"""The account of a run that the library returns and `--json` prints. Later versions may add fields."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import StopReason

Status = Literal["running", "completed", "errored", "stopped", "refused", "planned", "ok"]


class _Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True, defer_build=True
    )


class Usage(_Model):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float | None
    """None if a model's price is unknown."""


class Error(_Model):
    code: str
    message: str
    line: int | None = None
    column: int | None = None
    excerpt: str = ""
    """The source line, with a caret under the column."""
    file: str = ""
    """Where `line` is, unless in the script itself."""


class CallSummary(_Model):
    id: str
    kind: str
    name: str
    state: Literal["running", "done", "failed", "cancelled"]
    resumable: bool = False
    """Whether it is `cancelled` only until its run is resumed."""
    exit_code: int | None = None
    reused: bool
    unchecked: bool
    rechecked: bool = False
    """Whether it was reused over a change because, repeated, what it did went the same."""
    reason: str | None
    doubt: str | None = None
    """Why it is unchecked, and what to do."""
    phase: str | None
    line: int | None
    file: str = ""
    """Where `line` is, unless in the script itself."""
    error: Error | None
    usage: Usage
    repairs: int = 0
    """How many times an ask's answer did not fit, and went back to its agent."""


class Forecast(_Model):
    asks: int
    """Under way or queued."""
    cost_usd: float | None
    """What they are likely to add. None if a model's price is unknown."""
    covered: bool
    """Whether every budget is likely to cover them."""
    message: str


class PhaseSummary(_Model):
    name: str
    rounds: int
    calls: int


class ArtifactSummary(_Model):
    id: str
    kind: str
    title: str
    primary: bool
    version: int
    items: list[Any] | None = None
    """A dashboard's items, later keys replacing earlier."""


class Verification(_Model):
    name: str
    passed: bool
    passed_later: bool = False
    """Whether it failed, and the same check then passed in a later verification."""
    stop_reason: str | None
    """None while it is going on, or if the run ended first."""
    summary: str


class Question(_Model):
    id: str
    question: str
    answer_schema: dict[str, Any] | None
    agent: str | None = None
    """Who asks. None for the script itself."""
    hole: str | None = None
    """The name of the hole that it stands for."""


class KeptWorktree(_Model):
    name: str
    path: str


class RunInfo(_Model):
    """A run, as a list shows it. Times are in seconds since 1970."""

    run_id: str | None
    name: str | None
    workspace: str | None
    amended_from: str | None
    dry_run: bool
    status: Status
    stop_reason: StopReason | None
    message: str | None
    """Why it stopped, and what to do next."""
    error: Error | None
    started_at: float | None
    ended_at: float | None
    stopped_at: float | None = None
    """The same, or for a run that was killed, when it was last alive."""
    paused_seconds: float = 0
    """How long it lay stopped before its resumes."""
    usage: Usage
    waiting_questions: int = 0
    failed_verifications: int = 0
    failed_calls: int = 0
    unchecked_calls: int = 0


class Summary(RunInfo):
    version: int
    result: Any
    args: dict[str, Any]
    diagnostics: list[Diagnostic]
    commands: list[str]
    logs: list[str]
    notices: list[str]
    reports: list[Any]
    phases: list[PhaseSummary]
    artifacts: list[ArtifactSummary]
    calls: list[CallSummary]
    verifications: list[Verification]
    questions: list[Question]
    worktrees: list[KeptWorktree]
    saved_usd: float | None
    """What the reused asks cost when they ran."""
    forecast: Forecast | None = None
    """Of a large fan-out that has not ended."""
    models: list[str] = []
    """Those that the script names for its agents and critics."""
    web_search: bool | None = None
    """Whether any of its agents may search the web. None if it has none, or if that is not known."""


class PackInfo(_Model):
    run_id: str
    """The run that was named when it was packed."""
    runs: list[str]
    """Its chain, oldest first."""
    path: str
    bytes: int
    workspace: str
    added: list[str] = []
    """The runs that an unpacking brought, or took further."""
    missing: list[str] = []
    """After an unpacking: the files that lack the run's work, which an amend with `rewind` puts back."""
    notices: list[str]
