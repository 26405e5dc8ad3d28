"""Every verdict on reuse: matching, the user's overrides, then freshness. The engine only carries them out."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from fanfold.contract.calls import WORKSPACE, Call, Ref
from fanfold.contract.changes import is_file
from fanfold.contract.entries import Plan
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.replay.drift import Drifts, Writer
from fanfold.replay.dropped_writes import outdated
from fanfold.replay.freshness import Verdict, judge, judge_merge
from fanfold.replay.history import History, Offer
from fanfold.replay.overrides import Overrides, selects
from fanfold.replay.past import PastCall
from fanfold.replay.temporary_files import TemporaryFiles


class Decision(NamedTuple):
    """With `reuse`, the call is not to run live."""

    reason: str | None = None
    unchecked: bool = False
    """Whether it takes up an interrupted ask over a change."""
    reuse: tuple[Offer, Plan] | None = None


class Witness(Protocol):
    """Tells what snapshots cannot show."""

    async def revision(self, base: str) -> str | None: ...

    async def names_ignored(self, pattern: str) -> bool: ...


_LIVE = Decision()


class Arbiter:
    """Follows one run: it must hear of each call as it is made, and of each outcome as the script receives it."""

    def __init__(self, run_id: str, history: History, overrides: Overrides, once: Mapping[str, Ref]) -> None:
        """`once` has, by name, each `once` command of the chain that exited 0 or is in doubt."""
        self._run_id = run_id
        self._history = history
        self._overrides = overrides
        self._once = once
        self.drifts = Drifts()
        self.temporary = TemporaryFiles(history)
        self._reused: dict[int, Offer] = {}
        self._last_ask: dict[int | None, Ref] = {}
        self._made: set[str] = set()
        self._live_writes: set[tuple[str, str]] = set()
        self._live_processes: dict[str, str] = {}
        """By place: the name of the latest live command or ask, which may have written files that git ignores."""

    def decide(self, call: Call[Any]) -> Decision:
        """On a new call. Sets its `after` and `continues`."""
        self._link(call)
        decision = self._decide_by_history(call) if self._history.runs else _LIVE
        self._note(call, decision.reuse and decision.reuse[0])
        return decision

    def _decide_by_history(self, call: Call[Any]) -> Decision:
        verdict, offer = self._judge(call)
        if offer is None:
            return Decision(verdict.reason)
        if verdict.action == "live":
            call.continues = offer.origin
            return Decision(verdict.reason, verdict.unchecked)
        self._reused[call.n] = offer
        return Decision(verdict.reason or None, reuse=(offer, _plan(offer, verdict)))

    def recall(self, past: PastCall) -> tuple[Offer, Plan] | None:
        """On a call that this run made before a resume: the reuse that is still due to it, if any."""
        call, plan, offer = past.call, past.planned, None
        if past.origin and not plan:
            plan = Plan(*past.origin, unchecked=past.unchecked)
        elif call.kind.reuse is Rule.ASK and not plan and not past.outcome:
            plan = self._finished_since(past)
        gone_live = past.began and call.kind.reuse is Rule.TIMER
        if plan and not gone_live and (earlier := self._history.find(Ref(plan.run, plan.n))) and earlier.outcome:
            offer = self._history.offer(self._history.sources[plan.run], earlier)
            if past.outcome is None or past.origin:
                self._reused[call.n] = offer
        self._note(call, offer)
        return (offer, plan) if offer and plan and past.outcome is None else None

    def reconsider_beside_live_call(self, call: Call[Any]) -> str | None:
        """When a reused call's turn comes while a live one is in flight: why it must now run live, if it must."""
        if call.kind.reuse is not Rule.TIMER:
            return None
        del self._reused[call.n]  # It may be that call's timeout.
        return "a live call is in flight"

    def needs_second_look(self, call: Call[Any], plan: Plan) -> bool:
        sight = call.sight
        return bool(plan.search or sight.base or (sight.searches and call.place in self._live_processes))

    async def second_look(self, call: Call[Any], offer: Offer, plan: Plan, witness: Witness) -> Verdict:
        """As a reused read's turn comes. One that goes live and gives the same value still counts as reused."""
        sight, stood, doubt, settle = call.sight, (offer.past.trace or offer.trace).base, None, True
        if stood and sight.base and await witness.revision(sight.base) != stood:
            # A killed run may have moved it itself, by a commit or a push, and an amend must not pay again for that.
            doubt, settle = f"{sight.base} has moved", offer.source.run.ended is not None
        elif process := self._live_processes.get(call.place):
            for pattern, _ in sight.searches:
                if pattern and await witness.names_ignored(pattern):
                    doubt = f"it searches files that git ignores, which {process} may have written"
        if doubt and settle and not selects(self._overrides.keep, call):
            return Verdict("live", doubt)
        action = Verdict("search", paths=frozenset(plan.search)) if plan.search else Verdict("reuse")
        return replace(action, unchecked=plan.unchecked or doubt is not None)

    def received(self, call: Call[Any], wrote: Collection[str]) -> None:
        """The script now has this call's outcome. `wrote` is what it wrote in this run, which is new work."""
        if offer := self._reused.get(call.n):
            if offer.trace.wrote:
                self.drifts.writers.append(Writer(offer.origin, call.place, call.name, set(offer.trace.wrote)))
                if call.place == WORKSPACE:
                    self.temporary.reused(offer, self.drifts.of(offer, WORKSPACE))
            return
        if call.kind.reuse in (Rule.COMMAND, Rule.ASK) and not self._only_confirms(call):
            self._live_processes[call.place] = call.name
        if wrote:
            self.drifts.writers.append(Writer(Ref(self._run_id, call.n), call.place, call.name, set(wrote)))
            self._live_writes.update((call.place, path) for path in wrote)
            self.temporary.rewritten(wrote if call.place == WORKSPACE else ())

    def outdated_by_dropped_writes(self) -> dict[int, str]:
        """When the script has returned: reused calls by number, each with a path."""
        return outdated(self._history, self._reused, self._made, self._live_writes)

    def _link(self, call: Call[Any]) -> None:
        if call.kind.role is not Role.NONE:
            call.after = self._last_ask.get(call.ties.agent)

    def _note(self, call: Call[Any], offer: Offer | None) -> None:
        if self._history.runs:
            self._made.add(call.id)
        if call.kind.role is Role.ASKS:
            self._last_ask[call.ties.agent] = offer.origin if offer else Ref(self._run_id, call.n)

    def _finished_since(self, ask: PastCall) -> Plan | None:
        """A plan to reuse an unfinished ask, if an amend did it while this run was stopped."""
        self._link(ask.call)
        verdict, offer = self._judge(ask.call)
        if offer and verdict.action == "reuse" and offer.past.time > ask.time:
            return _plan(offer, verdict)
        return None

    def _only_confirms(self, call: Call[Any]) -> bool:
        """Whether this is a check that runs again although nobody has edited a file."""
        offer = self._history.match(call) if call.ties.checks else None
        return offer is not None and not self.drifts.of(offer, call.place).edited

    def _judge(self, call: Call[Any]) -> tuple[Verdict, Offer | None]:
        """The offer comes back unless the call runs from its beginning."""
        if call.problem:
            return Verdict("live", "its arguments are invalid"), None
        offer = self._history.match(call)
        if ran := self._once.get(call.ties.once):
            return self._judge_once(ran, offer)
        if selects(self._overrides.redo, call):
            return Verdict("live", "you asked to redo it"), None
        if offer is None:
            return Verdict("live", _why_no_match(call, self._history)), None
        verdict = judge(offer, drift := self.drifts.of(offer, call.place))
        if call.kind.reuse is Rule.MERGE and verdict.action == "reuse":
            verdict = judge_merge(offer, self.drifts.of(offer, call.ties.worktree)) or verdict
        elif call.kind.reuse is Rule.FORK and any(map(is_file, drift.changed.all)):
            verdict = replace(verdict, unchecked=True)  # The fork lacks what has changed in the workspace.
        if verdict.action != "reuse" and selects(self._overrides.keep, call):
            verdict = Verdict("reuse", unchecked=True)
        if verdict.action == "live":
            return verdict, None
        if offer.past.outcome is None:
            reason = f"it goes on from where run {offer.origin.run} was interrupted"
            return Verdict("live", reason, verdict.unchecked), offer
        return verdict, offer

    def _judge_once(self, ran: Ref, match: Offer | None) -> tuple[Verdict, Offer | None]:
        source = self._history.sources[ran.run]
        if not (past := source.run.calls[ran.n]).succeeded:
            return Verdict("live", "it is a once command that was cut short, which needs --redo or --assume-done"), None
        offer = match if match and match.past.succeeded else self._history.offer(source, past)
        changed = self.drifts.of(offer, offer.past.call.place).changed.all
        return Verdict("reuse", unchecked=offer.past.unchecked or bool(changed)), offer


def _plan(offer: Offer, verdict: Verdict) -> Plan:
    return Plan(offer.source.run.id, offer.past.call.n, verdict.unchecked, sorted(verdict.paths))


def _why_no_match(call: Call[Any], history: History) -> str:
    follows_live = call.after is not None and call.after.run not in history.runs
    if call.kind.reuse is Rule.AFRESH:
        return "artifacts are always published afresh"
    if not history.sources:
        return "a dry run offers nothing to reuse"
    if code := history.failures.get((call.key, call.nth)):
        return f"it failed before, with {code}"
    if (call.key, call.nth) in history.made and not call.after:
        return "it did not finish before"
    if call.kind.role is Role.FOLLOWS and follows_live:
        return "it follows a live ask"
    if call.kind.role is not Role.ASKS:
        return "it is new, or its arguments have changed"
    if call.ties.anonymous:
        return "its agent has no name"
    if call.name not in history.agents:
        return "its agent is new"
    if follows_live:
        return "an earlier ask of this agent ran live"
    if (call.key, call.nth) in history.made:
        return "it did not finish before, in this conversation"
    return "it is new, or its text, result type or persona has changed"
