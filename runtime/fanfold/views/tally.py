"""Counts of a run's calls, kept up as events arrive, so that drawing a long run costs no more than a short one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from fanfold.contract.entries import (
    Began,
    Entry,
    Made,
    Outcome,
    Phase,
    Question,
    Rechecked,
    Rechecking,
    Replied,
    Resumed,
)
from fanfold.views.call_view import QUEUED, CallView
from fanfold.views.run_view import RunView

OPEN = ("running", "waiting")


@dataclass
class PhaseTally:
    counts: Counter[str] = field(default_factory=Counter)
    rounds: int = 0

    @property
    def busy(self) -> bool:
        return any(self.counts[state] for state in (*OPEN, "pending"))


class Tally:
    """Asks and commands count as running, waiting, done, reused, failed or cancelled, and maybe also as nonzero.

    Other calls count as pending or other, unless they fail.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.phases: dict[str, PhaseTally] = {}
        self.active: dict[int, CallView] = {}
        """Running asks and commands, oldest first."""
        self.last_tool: dict[int, str] = {}
        """By running ask."""
        self.sleeping: dict[int, CallView] = {}
        self.asks: set[int] = set()
        """Those that count against the budget."""
        self._open: dict[int, str] = {}

    def note(self, view: RunView, entry: Entry) -> None:
        """Takes in an event that `view` has just applied."""
        if isinstance(fact := entry.fact, Phase):
            self._phase(fact.name).rounds = view.phases[fact.name].rounds
        elif isinstance(fact, Replied) and entry.call in self.active:
            self.last_tool[entry.call] = self.active[entry.call].activity
        elif isinstance(fact, Resumed):
            for call in list(self.active.values()):
                self._move(call, "waiting")
        elif isinstance(fact, Rechecking | Rechecked):
            state = "running" if isinstance(fact, Rechecking) else "waiting"
            if self._open.get(entry.call or 0) in set(OPEN) - {state}:
                self._move(view.calls[entry.call or 0], state)
        elif isinstance(fact, Made | Began | Question | Outcome):
            call = view.calls[entry.call or 0]
            if call.ended is not None:
                self._move(call, _ending(view, call))
            elif call.kind not in QUEUED:
                self._move(call, "pending")
            else:
                self._move(call, "running" if call.began else "waiting")

    def _phase(self, name: str) -> PhaseTally:
        return self.phases.get(name) or self.phases.setdefault(name, PhaseTally())

    def _move(self, call: CallView, state: str) -> None:
        before, tallies = self._open.pop(call.n, None), [self.counts]
        if call.phase is not None:
            tallies.append(self._phase(call.phase).counts)
        for counts in tallies:
            counts[state] += 1
            counts["nonzero"] += bool(call.exit_code)
            if before:
                counts[before] -= 1
        self.active.pop(call.n, None)
        self.last_tool.pop(call.n, None)
        self.sleeping.pop(call.n, None)
        if call.ended is None:
            self._open[call.n] = state
            if call.kind == "sleep":
                self.sleeping[call.n] = call
        if state == "running":
            self.active[call.n] = call
        if call.kind == "ask" and call.began:
            self.asks.add(call.n)


def _ending(view: RunView, call: CallView) -> str:
    if call.error:
        return view.state(call)
    return "other" if call.kind not in QUEUED else "reused" if call.reused else "done"
