"""What one run did, folded from its journal: its calls, their outcomes, and what each saw and wrote."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from fanfold.contract import entries
from fanfold.contract.calls import WORKSPACE, Call, Ref
from fanfold.contract.changes import Changes, Version, is_file
from fanfold.contract.doubts import unexplained
from fanfold.contract.entries import Entry, Incoherent
from fanfold.contract.kinds.of_work import exit_code
from fanfold.contract.kinds.traits import Rule, Search
from fanfold.contract.usage import NOTHING, Spend
from fanfold.replay.timeline import Timeline

UNNEEDED = (
    entries.Compiled,
    entries.Prelude,
    entries.Opened,
    entries.Replied,
    entries.ToolResult,
    entries.Waiting,
    entries.Notice,
    entries.Rechecking,
    entries.Forecast,
)
"""Events that this fold does not look at, and that are the bulk of a journal."""


@dataclass(slots=True)
class Trace:
    """What a call's tools, commands and shells did with files, beyond what its arguments say."""

    paths: set[str] = field(default_factory=set)
    globs: set[Search] = field(default_factory=set)
    texts: list[str] = field(default_factory=list)
    wrote: Changes = field(default_factory=dict)
    used_shell: bool = False
    used_file_tools: bool = False
    put_back: set[str] = field(default_factory=set)
    """Protected files that it changed, and that were restored as it ended."""
    guards: set[str] = field(default_factory=set)
    """Globs for what its `protect` reaches through symlinks."""
    base: str | None = None
    """What the git revision that it names stood for."""
    span: entries.Span | None = None
    reached: dict[str, entries.Reached] = field(default_factory=dict)
    """By tool call: its agent's uses of functions and MCP servers."""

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
            self.guards | later.guards,
            reached=self.reached | later.reached,
        )
        joined.add_changes(later.wrote)
        return joined


class Act(NamedTuple):
    """An agent's use of a tool that has effects."""

    use: entries.Reached
    undone: dict[str, set[Version]]
    """By path that it wrote: the versions which show that its write is gone."""


@dataclass(slots=True)
class PastCall:
    """One call of a run. `made`, `settled` and `last_write` are positions in its journal."""

    call: Call[Any]
    made: int
    time: float
    reason: str | None
    planned: entries.Plan | None
    """The reuse that was decided on when the call was made."""
    began: bool = False
    prompted: bool = False
    outcome: entries.Outcome | None = None
    settled: int = 0
    order: int = 0
    """How many outcomes were delivered before its own."""
    origin: Ref | None = None
    """Where it ran, if it was reused."""
    logged: int = 0
    """How long the log of its place was when it was made."""
    doubt: entries.Doubt | None = None
    shift: entries.Shift | None = None
    """Of a reused call."""
    takeover: entries.Rechecked | None = None
    """How it takes up the ask that it continues, if a recheck decided that."""
    trace: Trace | None = None
    last_write: int = 0
    spend: Spend = NOTHING
    repairs: int = 0
    acting: Act | None = None
    """The one that is under way."""

    @property
    def succeeded(self) -> bool:
        """Whether it is a command that exited 0, or a function with effects that returned."""
        if self.outcome is None or self.outcome.error:
            return False
        if self.call.kind.reuse is Rule.COMMAND:
            return exit_code(self.outcome.value) == 0
        return self.call.ties.is_its_own_once


@dataclass
class Files:
    """One place's files over a run."""

    snapshot: entries.Snapshot | None = None
    own: Changes = field(default_factory=dict)
    """Each path that the run's calls wrote: as it was before the first write, and after the last."""
    seen: dict[str, list[Version]] = field(default_factory=dict)
    """The versions that each path was found in since the run's last write to it."""
    stops: list[tuple[int, dict[str, Version]]] = field(default_factory=list)
    """For each resume that found files changed: its position, and what they held before."""
    log: list[tuple[float, entries.Seen | entries.Wrote]] = field(default_factory=list)
    """Every change and sighting, each with its time. The run that is being driven adds to its own."""
    checkouts: list[tuple[int, entries.Checkout]] = field(default_factory=list)
    """Each with the length of the log at that time."""

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.log)


class PastRun:
    """Raises Incoherent."""

    def __init__(self, stored: Iterable[Entry], *, whole: bool = True) -> None:
        self.whole = whole
        """If not, it lacks the calls that it reused."""
        first = next(rest := iter(stored), None)
        if first is None or not isinstance(first.fact, entries.Started):
            raise Incoherent("the first event is missing")
        self.header = first.fact
        """With its latest settings."""
        self.id = self.header.run_id
        self.ended: entries.Ended | None = None
        self.calls: dict[int, PastCall] = {}
        self.settled: list[PastCall] = []
        self.files: defaultdict[str, Files] = defaultdict(Files)
        self.notes = 0
        self.cursor, self.started, self.latest = first.seq, first.time, first.time
        self.pauses: list[tuple[float, float]] = []
        """The times between a stop and its resume."""
        self.documents: dict[int, entries.Document] = {}
        self.questions: list[tuple[PastCall, entries.Question]] = []
        self.answers: dict[str, tuple[float, entries.Answer]] = {}
        """By question: the first, with its time."""
        self.passes: list[tuple[int, str]] = []
        """The verifications that passed, each with its position."""
        self.worktrees: dict[str, entries.WorktreeState] = {}
        self.rigged: list[entries.Rigged] = []
        self.rewinding: entries.Rewinding | None = None
        self.ignored: entries.Ignored | None = None
        self.left: entries.Left | None = None
        """Only if its latest events came in a pack, so that no file's time says anything about it."""
        self.briefings: list[entries.Briefed] = []
        self.acts: dict[str, Act] = {}
        """By key: its agents' uses of tools that have effects, unless those failed."""
        self.acted_at = 0.0
        """When it last called a function or a server's tool that has effects."""
        for entry in rest:
            self.apply(entry)
        for call in (past.call for past in self.calls.values()):
            if call.after and call.after.run == self.id:  # A resume may since have reused that ask.
                call.after = self._call(call.after.n).origin or call.after

    @property
    def unfinished_rewind(self) -> entries.Rewinding | None:
        writes = (fact for _, fact in self.files[WORKSPACE].log if isinstance(fact, entries.Wrote))
        return self.rewinding if self.rewinding and not any(wrote.rewind for wrote in writes) else None

    def unused_answers(self) -> list[tuple[PastCall, entries.Question, float, entries.Answer]]:
        """Questions that were answered after the run had stopped, each with its call, and its answer and the time."""
        return [
            (asker, question, *self.answers[question.id])
            for asker, question in self.questions
            if question.id in self.answers and not asker.outcome
        ]

    def apply(self, entry: Entry) -> None:
        previous, self.cursor, self.latest = self.latest, entry.seq, entry.time
        match fact := entry.fact:
            case entries.Made() if entry.call:
                past = PastCall(fact.call(entry.call), entry.seq, entry.time, fact.reason, fact.reuse)
                self.calls[entry.call], past.logged = past, len(self.files[fact.place].log)
                past.doubt = _doubt(past, fact.unchecked, fact.doubt)
            case entries.Wrote():
                self._add_writes(fact, entry.seq)
                self.files[fact.place].log.append((entry.time, fact))
            case entries.Seen():
                self.files[fact.place].log.append((entry.time, fact))
                for path, version in fact.versions.items():
                    self.files[fact.place].seen.setdefault(path, []).append(version)
                if fact.during == "stop":
                    self.files[fact.place].stops.append((entry.seq, fact.was))
            case entries.Snapshot():
                self.files[fact.place].snapshot = self.files[fact.place].snapshot or fact
            case entries.Checkout():
                self.files[fact.place].checkouts.append((len(self.files[fact.place].log), fact))
            case _ if entry.call:
                self._apply_to_call(entry, self._call(entry.call))
            case entries.Answer():
                self.answers.setdefault(fact.id, (entry.time, fact))
                self.latest = previous  # It may come while the run is stopped.
            case entries.WorktreeState():
                self.worktrees[fact.name] = fact
            case entries.Rigged():
                self.rigged.append(fact)
            case entries.Rewinding():
                self.rewinding = fact
            case entries.Ignored():
                self.ignored = fact
            case entries.Briefed():
                self.briefings.append(fact)
            case entries.Resumed():
                self.pauses.append((previous, entry.time))
                self.header, self.ended, self.left = self.header.after(fact), None, None
            case entries.Arrived():
                self.header, self.left, self.latest = self.header.after(fact), fact.left or self.left, previous
                for name in self.worktrees.keys() & (fact.left.stripped if fact.left else ()):
                    self.worktrees[name].lost_ignored = True
            case entries.Ended():
                self.ended = fact
            case _:
                self.notes += isinstance(fact, entries.NOTES)
                if isinstance(fact, entries.Verification) and fact.passed:
                    self.passes.append((entry.seq, fact.name))

    def assume(self, fact: entries.Fact, call: int | None = None, time: float | None = None) -> None:
        """Takes in an event that the run ended too soon to store."""
        self.apply(Entry(self.cursor + 1, time or self.latest, call, fact))

    def _call(self, n: int) -> PastCall:
        if n not in self.calls:
            raise Incoherent(f"call {n} is missing")
        return self.calls[n]

    def _apply_to_call(self, entry: Entry, past: PastCall) -> None:
        match fact := entry.fact:
            case entries.Outcome():
                past.outcome, past.settled, past.order = fact, entry.seq, len(self.settled)
                if fact.reused:
                    past.origin, past.shift, past.repairs = fact.reused.origin, fact.reused.shift, fact.reused.repairs
                    past.doubt = _doubt(past, fact.reused.unchecked, fact.reused.doubt)
                self.settled.append(past)
            case entries.Rechecked():
                past.planned, past.call.continues, past.doubt = fact.reuse, fact.continues, fact.doubt
                past.takeover = fact if fact.continues else None
            case entries.Began():
                past.began = True
                self.acted_at = entry.time if past.call.kind.reuse is Rule.FUNCTION else self.acted_at
                past.prompted |= past.call.continues is not None
            case entries.Repaired():
                past.repairs = fact.count
            case entries.Said():
                past.prompted = True
            case entries.Spent():
                past.spend += fact.usage
                past.prompted = True
            case entries.Saw():
                trace = past.trace = past.trace or Trace()
                past.acting = None
                trace.paths.update(fact.paths)
                trace.globs.update(fact.globs)
                trace.texts += fact.texts
                trace.used_shell |= fact.shell
                trace.put_back.update(fact.put_back)
                trace.guards.update(fact.guards)
                trace.base, trace.span = fact.base or trace.base, fact.span or trace.span
            case entries.Reached():
                trace = past.trace = past.trace or Trace()
                trace.reached[fact.id] = fact
                act = Act(fact, past.acting.undone if past.acting and past.acting.use.id == fact.id else {})
                past.acting = act if fact.acts and fact.result is None and not fact.failed else None
                if fact.failed:
                    self.acts.pop(fact.key, None)
                elif fact.acts:
                    self.acts[fact.key], self.acted_at = act, entry.time
            case entries.Unchecked():
                past.doubt = _doubt(past, True, fact.doubt)
            case entries.Document():
                self.documents[past.call.n] = fact
            case entries.Question():
                self.questions.append((past, fact))

    def _add_writes(self, wrote: entries.Wrote, position: int) -> None:
        files = self.files[wrote.place]
        for path, (before, after) in wrote.changes.items():
            files.own[path] = files.own.get(path, (before,))[0], after
            files.seen.pop(path, None)
        for past in map(self._call, wrote.calls):
            trace = past.trace = past.trace or Trace()
            trace.add_changes(wrote.changes)
            trace.used_file_tools |= wrote.tool
            past.last_write = position
            if past.acting and not wrote.tool:
                for path in filter(is_file, wrote.changes):
                    before, after = wrote.changes[path]
                    past.acting.undone[path] = {None, before, files.own[path][0]} - {after}


def _doubt(past: PastCall, unchecked: bool, stored: entries.Doubt | None) -> entries.Doubt | None:
    return stored or (unexplained(past.call.id) if unchecked else None)
