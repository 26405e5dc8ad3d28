"""The state of one run, folded from its events. Every front end reads a run through this."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from fanfold.contract import entries
from fanfold.contract.calls import call_id
from fanfold.contract.entries import Entry, Incoherent
from fanfold.contract.errors import ANSWER_FIRST, unanswered
from fanfold.contract.kinds.of_work import ASK, RUN, exit_code
from fanfold.contract.program import COMPUTED, Program
from fanfold.contract.usage import NOTHING
from fanfold.contract.values import shorten
from fanfold.views.call_view import QUEUED, CallView, Stretch
from fanfold.views.dashboards import ArtifactView

UNSHOWN = (
    *(entries.Prelude, entries.Opened, entries.Said, entries.Saw, entries.Seen, entries.Wrote, entries.Snapshot),
    *(entries.Checkout, entries.Ignored, entries.Rewinding, entries.Briefed, entries.Reached),
)
"""Events that no view looks at."""

BULK = (*UNSHOWN, entries.Replied, entries.ToolResult)
"""Events that a summary can do without. With the last two, calls also show their `activity`."""

OUTLINE = (entries.Started, entries.Resumed, entries.Ended, entries.Spent, entries.Verification, entries.Answer)
"""The events that a list of runs needs, besides those of the calls that failed, asked or are in doubt."""


State = Literal["running", "done", "failed", "cancelled"]


@dataclass
class PhaseView:
    name: str
    rounds: int = 0
    calls: list[CallView] = field(default_factory=list)
    unfinished: int = 0
    calls_before_round: int = -1

    def enter(self) -> None:
        """The branches of a fan-out each enter a phase, so a new round needs the last one's calls to have ended."""
        if not self.unfinished and len(self.calls) > self.calls_before_round:
            self.rounds, self.calls_before_round = self.rounds + 1, len(self.calls)


class RunView:
    def __init__(self, stored: Iterable[Entry] = ()) -> None:
        self.cursor = 0
        self.alive = False
        """Whether the run has an owner. The journal cannot tell, so whoever reads it sets this."""
        self.last_beat = 0.0
        """When it last had an owner, which is set likewise."""
        self.handed_on = False
        """Whether an amend has taken over the questions that it stopped with, which is set likewise."""
        self.source = ""
        self.files: dict[str, str] = {}
        self.start: entries.Started | None = None
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.updated_at = 0.0
        """The time of its owner's latest event."""
        self.pauses: list[Stretch] = []
        """From each stop to its resume."""
        self.answers: dict[str, Any] = {}
        """By question: the first, which is the one that counts."""
        self.calls: dict[int, CallView] = {}
        self.phases: dict[str, PhaseView] = {}
        self.phase: str | None = None
        self.logs: list[tuple[float, str]] = []
        self.notices: list[str] = []
        self.reports: list[Any] = []
        self.artifacts: dict[str, ArtifactView] = {}
        self.verifications: dict[int, dict[str, Any]] = {}
        """In order of starting: `name`, `passed`, `stopReason`, `summary` and the `attempts` so far."""
        self.worktrees: dict[str, str] = {}
        """By name: the folder of each that has not been removed."""
        self.spend = NOTHING
        self.saved: float | None = 0
        self.waits: dict[str, tuple[float, str]] = {}
        """By model: when its latest wait for a retry ends, and the cause."""
        self.models: dict[str, None] = {}
        """Those that the script names, or has been seen to choose."""
        self.searches: bool | None = None
        self._forecast: entries.Forecast | None = None
        self._ending: entries.Ended | None = None
        self._questions: dict[str, tuple[CallView, entries.Question]] = {}
        self._fed: dict[str, list[Any]] = {}
        for entry in stored:
            self.apply(entry)

    @property
    def header(self) -> entries.Started:
        """With the run's latest settings."""
        return self.require_start()

    def require_start(self) -> entries.Started:
        if self.start is None:
            raise Incoherent("the first event is missing")
        return self.start

    @property
    def ending(self) -> entries.Ended:
        if self._ending and self._ending.stop_reason == "needs-answer" and ANSWER_FIRST in (self._ending.message or ""):
            return replace(self._ending, message=unanswered(len(self._waiting())))
        if self._ending or self.alive:
            return self._ending or entries.Ended("running")
        return entries.Ended("stopped", stop_reason="interrupted", message="The process that ran it has died.")

    @property
    def status(self) -> str:
        return self._ending.status if self._ending else "running" if self.alive else "stopped"

    @property
    def stopped_at(self) -> float | None:
        """When it ended or was killed."""
        if self.ended_at is None and self.start and self.status != "running":
            return max(self.updated_at, self.last_beat)
        return self.ended_at

    @property
    def paused_seconds(self) -> float:
        return sum(end - start for start, end in self.pauses)

    @property
    def resumable(self) -> bool:
        return self.status == "stopped" and not (self._ending and self._ending.stop_reason == "superseded")

    @property
    def questions(self) -> list[entries.Question]:
        """Those that an answer could still help."""
        return self._waiting() if self.status == "running" or self.resumable else []

    def _waiting(self) -> list[entries.Question]:
        return [question for call, question in self._questions.values() if call.ended is None]

    def asker(self, question: entries.Question) -> str | None:
        """The agent whose waiting question it is. None for the script's own."""
        return call.name if (call := self.call_of(question)).kind == ASK.name else None

    def call_of(self, question: entries.Question) -> CallView:
        return self._questions[question.id][0]

    @property
    def forecast(self) -> entries.Forecast | None:
        is_current = self._forecast and self._forecast.asks and (self.status == "running" or self.resumable)
        return self._forecast if is_current else None

    def conclude(self, ending: entries.Ended) -> None:
        """Sets an ending that could not be stored."""
        self._ending = ending

    def state(self, call: CallView) -> State:
        if call.ended is None:
            return "running" if self.status in ("running", "planned") else "cancelled"
        if call.error:
            return "cancelled" if call.error["code"] == "Cancelled" else "failed"
        return "done"

    def is_red(self, verification: dict[str, Any]) -> bool:
        """Whether it has not passed, and now never will."""
        may_go_on = verification["stopReason"] is None and (self.status in ("running", "planned") or self.resumable)
        return not (verification["passed"] or verification["passedLater"] or may_go_on)

    def will_resume(self, call: CallView) -> bool:
        return call.ended is None and self.resumable

    def apply(self, entry: Entry) -> None:
        """Raises Incoherent."""
        self.cursor, previous, fact = entry.seq, self.updated_at, entry.fact
        # Others store these, maybe long after it has stopped.
        if not isinstance(fact, entries.Answer | entries.Stop | entries.Arrived):
            self.updated_at = entry.time
        match fact:
            case entries.Made():
                self._add_call(entry, fact)
            case entries.Spent():
                self.spend += fact.usage
                if call := self.calls.get(entry.call or 0):
                    call.spend += fact.usage
                    call.began = call.began or entry.time  # Older journals do not say when it went on after an answer.
            case _ if entry.call:
                if entry.call not in self.calls:
                    raise Incoherent(f"call {entry.call} is missing")
                self._update_call(entry, self.calls[entry.call])
            case entries.Started():
                self.start, self.started_at = fact, entry.time
            case entries.Resumed():
                self._resume(self.ended_at or max(previous, fact.died_at or 0), entry.time)
                self.start = self.header.after(fact)
            case entries.Arrived():
                self.start = self.header.after(fact)
            case entries.Forecast():
                self._forecast = fact
            case entries.Compiled():
                self.source, self.files = fact.source, fact.program.files
                self._take_choices(fact.program)
            case entries.Ended():
                self._ending, self.ended_at = fact, entry.time
            case entries.Log():
                self.logs.append((entry.time, fact.message))
            case entries.Notice():
                if fact.message not in self.notices:
                    self.notices.append(fact.message)
            case entries.Phase():
                self.phase = fact.name
                self.phases.setdefault(fact.name, PhaseView(fact.name)).enter()
            case entries.Report():
                self.reports.append(fact.item)
                if fact.artifact:
                    self._fed.setdefault(fact.artifact, []).append(fact.item)
            case entries.Dashboard():
                self._add_artifact(fact, entry.time)
            case entries.Answer():
                self.answers.setdefault(fact.id, fact.value)
                if asked := self._questions.pop(fact.id, None):
                    asked[0].questions -= 1
            case entries.Verification():
                self._add_verification(fact, entry.time)
            case entries.WorktreeState():
                if fact.path:
                    self.worktrees[fact.name] = fact.path
                else:
                    self.worktrees.pop(fact.name, None)

    def _resume(self, stopped_at: float, time: float) -> None:
        self.pauses.append((stopped_at := min(stopped_at, time), time))
        self.ended_at = self._ending = self._forecast = None
        self.waits.clear()
        for call in self.calls.values():
            if call.ended is None:
                call.hold(stopped_at)
                call.began, call.activity = None if call.kind in QUEUED else time, ""

    def _take_choices(self, program: Program) -> None:
        self.models |= dict.fromkeys(model for model in program.models if model != COMPUTED)
        self.searches = program.web_search

    def _add_call(self, entry: Entry, made: entries.Made) -> None:
        n = entry.call or 0
        call = self.calls[n] = CallView(
            n,
            call_id(made.key, made.nth),
            made.kind,
            made.name,
            entry.seq,
            entry.time,
            made.phase,
            made.line,
            made.file,
            made.place,
            made.reason,
        )
        call.mark(made.unchecked, made.doubt)
        if made.kind == ASK.name and (persona := made.args.get("agent")):
            self.models |= dict.fromkeys(filter(None, [persona.get("model")]))
            self.searches = True if persona.get("webSearch") else self.searches
        if made.reuse and call.reason is None:
            call.reason = "the run ended before its reused outcome was needed"
        if call.phase is not None:
            phase = self.phases.setdefault(call.phase, PhaseView(call.phase))
            phase.calls.append(call)
            phase.unfinished += 1

    def _update_call(self, entry: Entry, call: CallView) -> None:
        match fact := entry.fact:
            case entries.Outcome():
                # An outcome is stored a moment after its call has given up its turn, which another has taken by then.
                call.ended = max(call.began, min(entry.time, fact.at / 1000)) if call.began else entry.time
                call.outcome_seq, call.activity = entry.seq, ""
                if call.phase is not None:
                    self.phases[call.phase].unfinished -= 1
                if fact.error:
                    call.error = {"code": fact.error.code, "message": fact.error.message}
                elif call.kind == RUN.name:
                    call.exit_code = exit_code(fact.value)
                if reused := fact.reused:
                    call.origin, call.rechecked, call.reason = reused.origin, reused.rechecked, None
                    call.repairs = reused.repairs
                    call.mark(reused.unchecked, reused.doubt)
                    self.saved = None if self.saved is None or reused.saved is None else self.saved + reused.saved
            case entries.Began():
                call.reason = fact.reason or call.reason
                call.began = None if call.questions else call.began or entry.time
            case entries.Repaired():
                call.repairs = fact.count
            case entries.Unchecked():
                call.mark(call.reused or fact.skipped, fact.doubt)
                call.rechecked = False
            case entries.Rechecking():
                call.activity = f"recheck {fact.command}"
            case entries.Rechecked():
                call.reason, call.activity = fact.reason or call.reason, ""
                call.mark(fact.doubt is not None, fact.doubt)
            case entries.Document():
                self._add_artifact(fact, entry.time)
            case entries.Question():
                self._questions[fact.id] = call, fact
                call.questions += 1
                if call.kind in QUEUED:
                    call.hold(entry.time)
            case entries.Waiting():
                call.activity = "waiting to retry"
                self.waits[fact.model] = entry.time + fact.seconds, fact.why
            case entries.Replied():
                call.turns += 1
                call.activity = next((tool_call(block) for block in fact.content if block["type"] == "tool_use"), "")
            case entries.ToolResult():
                call.activity = "thinking"
                call.tool_calls += 1

    def _add_artifact(self, fact: entries.Dashboard | entries.Document, time: float) -> None:
        artifact = self.artifacts.setdefault(fact.id, ArtifactView(fact.id, fact.kind, fact.id))
        artifact.title = fact.title or artifact.title
        artifact.description = fact.description or artifact.description
        artifact.primary |= fact.primary
        if isinstance(fact, entries.Document):
            artifact.versions.append((fact, time))
        else:
            artifact.spec, artifact.reported = fact.spec, self._fed.setdefault(fact.id, [])

    def _add_verification(self, fact: entries.Verification, time: float) -> None:
        blank: dict[str, Any] = {
            "name": fact.name,
            "passed": False,
            "passedLater": False,
            "stopReason": None,
            "summary": "not finished",
            "attempts": [],
        }
        verification = self.verifications.setdefault(fact.id, blank)
        if fact.attempt is not None:
            verification["attempts"].append({**fact.attempt, "time": time})
        if fact.stop_reason is not None:
            verification |= {"passed": fact.passed, "stopReason": fact.stop_reason, "summary": fact.summary}
        for mended in self.verifications.keys() & fact.mends:
            self.verifications[mended]["passedLater"] = True


def tool_call(block: dict[str, Any]) -> str:
    """A tool call in a few words, such as `read src/a.ts`."""
    given = block["input"] if isinstance(block["input"], dict) else {}
    keys = "path", "pattern", "command", "question", "query", "title"
    subject = next((given[key] for key in keys if key in given), "")
    return shorten(f"{block['name']} {subject}".strip(), 200)
