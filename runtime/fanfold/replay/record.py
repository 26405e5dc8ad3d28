"""What one run did, folded from its journal: its calls, their outcomes, and what each saw and wrote."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fanfold.contract.calls import Call, Outcome, Ref
from fanfold.contract.changes import Changes, Version
from fanfold.contract.entries import NOTES, Entry, EntryType
from fanfold.contract.usage import NOTHING, Spend

UNNEEDED: tuple[EntryType, ...] = ("program", "opened", "turn", "tool", "waiting", "notice")
"""Events that a record does not look at, and that are the bulk of a journal."""


@dataclass(slots=True)
class Trace:
    """What a call's tools, commands and shells did with files, beyond what its arguments say."""

    paths: set[str] = field(default_factory=set)
    globs: set[tuple[str | None, bool]] = field(default_factory=set)
    texts: list[str] = field(default_factory=list)
    wrote: Changes = field(default_factory=dict)
    used_shell: bool = False
    used_file_tools: bool = False
    put_back: set[str] = field(default_factory=set)
    """Protected files that it changed, and that were restored as it ended."""
    base: str | None = None
    """Of a `git.*` call: what its `base` stood for."""

    def add_changes(self, changes: Changes) -> None:
        for path, (before, after) in changes.items():
            first, last = self.wrote.get(path, (before, before))
            # Once a write is undone, whatever the path came to hold next is someone else's.
            self.wrote[path] = before if first == last else first, after

    def then(self, later: Trace) -> Trace:
        joined = Trace(
            self.paths | later.paths,
            self.globs | later.globs,
            self.texts + later.texts,
            dict(self.wrote),
            self.used_shell or later.used_shell,
            self.used_file_tools or later.used_file_tools,
            self.put_back | later.put_back,
        )
        joined.add_changes(later.wrote)
        return joined


@dataclass(slots=True)
class Recorded:
    """One call of a run. `made`, `settled` and `last_write` are positions in its journal."""

    call: Call
    made: int
    time: float
    reason: str | None
    planned: dict[str, Any] | None
    """The reuse that was decided on when the call was made."""
    began: bool = False
    prompted: bool = False
    outcome: Outcome | None = None
    settled: int = 0
    order: int = 0
    """How many outcomes were delivered before its own."""
    at: int = 0
    origin: Ref | None = None
    """Where it ran, if it was reused."""
    unchecked: bool = False
    trace: Trace | None = None
    last_write: int = 0
    spend: Spend = NOTHING


@dataclass
class Files:
    """One place's files over a run."""

    snapshot: dict[str, Any] | None = None
    own: Changes = field(default_factory=dict)
    """Each path that the run's calls wrote: as it was before the first write, and after the last."""
    seen: dict[str, list[Version]] = field(default_factory=dict)
    """The versions that each path was found in since the run's last write to it."""
    tangled: set[str] = field(default_factory=set)
    """Paths that someone else changed between two of the run's writes."""


class Record:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.header: dict[str, Any] = {}
        self.settings: dict[str, Any] = {}
        self.ended: dict[str, Any] | None = None
        self.calls: dict[int, Recorded] = {}
        self.settled: list[Recorded] = []
        self.files: defaultdict[str, Files] = defaultdict(Files)
        self.notes = 0
        self.cursor = 0
        self.latest = 0.0
        self.pauses: list[tuple[float, float]] = []
        """The times between a stop and its resume."""
        self.others: list[Entry] = []
        """Artifacts, questions, answers and worktrees, which their own handlers restore."""
        for entry in entries:
            self.apply(entry)
        for call in (recorded.call for recorded in self.calls.values()):
            if call.after and call.after.run == self.id:  # A resume may since have reused that ask.
                call.after = self.calls[call.after.n].origin or call.after

    def paused_since(self, moment: float, last_alive: float, now: float) -> float:
        """The seconds since `moment` in which the run was stopped, if it is being resumed `now`."""
        pauses = [*self.pauses, (max(self.latest, last_alive), now)]
        return sum(max(0, end - start) for start, end in pauses if start >= moment)

    @property
    def id(self) -> str:
        return str(self.header["runId"])

    def unused_answers(self) -> list[tuple[Entry, Entry]]:
        """Questions that were answered after the run had stopped, each with its answer."""
        answers = {entry.data["id"]: entry for entry in reversed(self.others) if entry.type == "answer"}
        return [
            (entry, answers[entry.data["id"]])
            for entry in self.others
            if entry.type == "question" and entry.data["id"] in answers and not self.calls[entry.call or 0].outcome
        ]

    def apply(self, entry: Entry) -> None:
        if entry.type == "resumed":
            self.pauses.append((self.latest, entry.time))
        if entry.type != "answer":  # That may come while the run is stopped.
            self.latest = entry.time
        data, self.cursor = entry.data, entry.seq
        if entry.type in NOTES:
            self.notes += 1
        elif entry.type == "call" and entry.call:
            call = Call.from_json(entry.call, data)
            self.calls[call.n] = Recorded(call, entry.seq, entry.time, data.get("reason"), data.get("reuse"))
            self.calls[call.n].unchecked = data.get("unchecked", False)
        elif entry.type in ("artifact", "question", "answer", "worktree"):
            self.others.append(entry)
        elif entry.type in ("snapshot", "seen", "wrote"):
            self._apply_to_files(entry, self.files[data.get("place", "")])
        elif entry.call:
            self._apply_to_call(entry, self.calls[entry.call])
        elif entry.type in ("started", "resumed"):
            self.header, self.settings, self.ended = self.header | data, data["settings"], None
        elif entry.type == "ended":
            self.ended = data

    def _apply_to_call(self, entry: Entry, recorded: Recorded) -> None:
        data = entry.data
        match entry.type:
            case "began":
                recorded.began = True
                recorded.prompted |= recorded.call.continues is not None
            case "said":
                recorded.prompted = True
            case "outcome":
                recorded.outcome = {"error": data["error"]} if "error" in data else {"value": data["value"]}
                recorded.settled, recorded.order, recorded.at = entry.seq, len(self.settled), data["at"]
                if reused := data.get("reused"):
                    recorded.origin, recorded.unchecked = Ref(*reused["origin"]), reused["unchecked"]
                self.settled.append(recorded)
            case "unchecked":
                recorded.unchecked = True
            case "spent":
                recorded.spend += Spend(**data["usage"])
                recorded.prompted = True
            case "saw":
                trace = recorded.trace = recorded.trace or Trace()
                trace.paths.update(data.get("paths", ()))
                trace.globs.update(map(tuple, data.get("globs", ())))
                trace.texts += data.get("texts", ())
                trace.used_shell |= data.get("shell", False)
                trace.put_back.update(data.get("putBack", ()))
                trace.base = data.get("base", trace.base)

    def _apply_to_files(self, entry: Entry, files: Files) -> None:
        data = entry.data
        if entry.type == "snapshot":
            files.snapshot = files.snapshot or data
        elif entry.type == "seen":
            for path, version in data["versions"].items():
                files.seen.setdefault(path, []).append(version)
        else:
            changes = {path: (before, after) for path, (before, after) in data["changes"].items()}
            for path, (before, after) in changes.items():
                first, last = files.own.get(path, (before, before))
                if last != before:
                    files.tangled.add(path)
                files.own[path] = first, after
                files.seen.pop(path, None)
            for n in data["calls"]:
                recorded = self.calls[n]
                trace = recorded.trace = recorded.trace or Trace()
                trace.add_changes(changes)
                trace.used_file_tools |= data.get("tool", False)
                recorded.last_write = entry.seq
