"""The state of one run, folded from its events. Every front end reads a run through this."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from fanfold.contract.calls import call_id
from fanfold.contract.entries import Entry, EntryType
from fanfold.contract.usage import NOTHING, Spend
from fanfold.contract.values import shorten
from fanfold.views.dashboards import ArtifactView

BULK: tuple[EntryType, ...] = ("opened", "said", "turn", "tool", "saw", "seen", "wrote", "snapshot")
"""Events that a summary can do without. With `turn` and `tool`, calls also show their `activity`."""

OUTLINE: tuple[EntryType, ...] = ("started", "resumed", "ended", "spent")
"""The events that a list of runs needs."""

State = Literal["running", "done", "failed", "cancelled"]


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
    place: str
    reason: str | None
    began: float | None = None
    ended: float | None = None
    outcome_seq: int | None = None
    error: dict[str, Any] | None = None
    exit_code: int | None = None
    origin: tuple[str, int] | None = None
    """The run and call number where a reused call ran."""
    unchecked: bool = False
    spend: Spend = NOTHING
    turns: int = 0
    activity: str = ""

    @property
    def reused(self) -> bool:
        return self.origin is not None

    @property
    def detail(self) -> str:
        if self.error:
            return f"{self.error['code']}: {self.error['message']}"
        return "" if self.exit_code is None else f"exit {self.exit_code}"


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
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.cursor = 0
        self.alive = False
        """Whether the run has an owner. The journal cannot tell, so whoever reads it sets this."""
        self.source = ""
        self.header: dict[str, Any] = {}
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.updated_at = 0.0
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
        self._ending: dict[str, Any] | None = None
        self._questions: dict[str, tuple[int, dict[str, Any]]] = {}
        self._fed: dict[str, list[Any]] = {}
        for entry in entries:
            self.apply(entry)

    @property
    def ending(self) -> dict[str, Any]:
        """`status`, and as they apply `result`, `error`, `stopReason` and `message`."""
        if self._ending or self.alive:
            return self._ending or {"status": "running"}
        return {"status": "stopped", "stopReason": "interrupted", "message": "The process that ran it has died."}

    @property
    def status(self) -> str:
        return str(self.ending["status"])

    @property
    def resumable(self) -> bool:
        return self.status == "stopped" and self.ending["stopReason"] != "superseded"

    @property
    def questions(self) -> list[dict[str, Any]]:
        """Those that an answer could still help: `id`, `question` and `schema`."""
        if self.status != "running" and not self.resumable:
            return []
        return [question for n, question in self._questions.values() if self.calls[n].ended is None]

    def conclude(self, ending: dict[str, Any]) -> None:
        """Sets an ending that could not be stored."""
        self._ending = ending

    def state(self, call: CallView) -> State:
        if call.ended is None:
            return "running" if self.status in ("running", "planned") else "cancelled"
        if call.error:
            return "cancelled" if call.error["code"] == "Cancelled" else "failed"
        return "done"

    def apply(self, entry: Entry) -> None:
        data, self.cursor, self.updated_at = entry.data, entry.seq, entry.time
        match entry.type:
            case "call":
                self._add_call(entry)
            case "spent":
                self.spend += (used := Spend(**data["usage"]))
                if entry.call in self.calls:
                    self.calls[entry.call].spend += used
            case "started" | "resumed":
                self.header |= data
                self.started_at, self.ended_at, self._ending = self.started_at or entry.time, None, None
            case "program":
                self.source = data["source"]
            case "ended":
                self._ending, self.ended_at = data, entry.time
            case "log":
                self.logs.append((entry.time, data["message"]))
            case "notice":
                if data["message"] not in self.notices:
                    self.notices.append(data["message"])
            case "phase":
                self.phase = data["name"]
                self.phases.setdefault(data["name"], PhaseView(data["name"])).enter()
            case "report":
                self.reports.append(data["item"])
                if data["artifact"]:
                    self._fed.setdefault(data["artifact"], []).append(data["item"])
            case "dashboard" | "artifact":
                self._add_artifact(entry)
            case "question":
                self._questions[data["id"]] = entry.call or 0, data
            case "answer":
                self._questions.pop(data["id"], None)
            case "verification":
                self._add_verification(entry)
            case "worktree":
                if data["path"]:
                    self.worktrees[data["name"]] = data["path"]
                else:
                    self.worktrees.pop(data["name"], None)
            case _ if entry.call:
                self._update_call(entry, self.calls[entry.call])

    def _add_call(self, entry: Entry) -> None:
        data, n = entry.data, entry.call or 0
        call = self.calls[n] = CallView(
            n,
            call_id(data["key"], data["nth"]),
            data["kind"],
            data["name"],
            entry.seq,
            entry.time,
            data.get("phase"),
            data.get("line"),
            data.get("place", ""),
            data.get("reason"),
        )
        call.unchecked = data.get("unchecked", False)
        if "reuse" in data and call.reason is None:
            call.reason = "the run ended before its reused outcome was needed"
        if call.phase is not None:
            phase = self.phases.setdefault(call.phase, PhaseView(call.phase))
            phase.calls.append(call)
            phase.unfinished += 1

    def _update_call(self, entry: Entry, call: CallView) -> None:
        data = entry.data
        match entry.type:
            case "began":
                call.began, call.reason = entry.time, data.get("reason", call.reason)
            case "outcome":
                call.ended, call.outcome_seq, call.activity = entry.time, entry.seq, ""
                if call.phase is not None:
                    self.phases[call.phase].unfinished -= 1
                if error := data.get("error"):
                    call.error = {"code": error["code"], "message": error["message"]}
                elif call.kind == "run":
                    call.exit_code = data["value"]["exitCode"]
                if reused := data.get("reused"):
                    call.origin, call.unchecked, call.reason = tuple(reused["origin"]), reused["unchecked"], None
                    self.saved = None if self.saved is None or reused["saved"] is None else self.saved + reused["saved"]
            case "unchecked":
                call.unchecked = call.reused
            case "waiting":
                call.activity = "waiting to retry"
                self.waits[data["model"]] = entry.time + data["seconds"], data["why"]
            case "turn":
                call.turns += 1
                call.activity = next((tool_call(block) for block in data["content"] if block["type"] == "tool_use"), "")
            case "tool":
                call.activity = "thinking"

    def _add_artifact(self, entry: Entry) -> None:
        data, name = entry.data, entry.data["id"]
        artifact = self.artifacts.setdefault(name, ArtifactView(name, data["kind"], name))
        artifact.title = data.get("title") or artifact.title
        artifact.description = data.get("description") or artifact.description
        artifact.primary |= data.get("primary", False)
        if entry.type == "artifact":
            artifact.versions.append({**data, "time": entry.time})
        else:
            artifact.spec, artifact.reported = data["spec"], self._fed.setdefault(name, [])

    def _add_verification(self, entry: Entry) -> None:
        data = entry.data
        blank: dict[str, Any] = {
            "name": data["name"],
            "passed": False,
            "stopReason": None,
            "summary": "not finished",
            "attempts": [],
        }
        verification = self.verifications.setdefault(data["id"], blank)
        if "attempt" in data:
            verification["attempts"].append({**data["attempt"], "time": entry.time})
        verification |= {key: data[key] for key in ("passed", "stopReason", "summary") if key in data}


def tool_call(block: dict[str, Any]) -> str:
    """A tool call in a few words, such as `read src/a.ts`."""
    given = block["input"] if isinstance(block["input"], dict) else {}
    subject = next((given[key] for key in ("path", "pattern", "command", "question", "query") if key in given), "")
    return shorten(f"{block['name']} {subject}".strip(), 200)
