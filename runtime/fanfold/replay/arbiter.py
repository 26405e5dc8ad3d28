"""Every verdict on reuse: matching, the user's overrides, then freshness. The engine only carries them out."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from fanfold.contract import doubts
from fanfold.contract.calls import WORKSPACE, Call, Ref
from fanfold.contract.changes import Changes, is_file
from fanfold.contract.entries import Doubt, Plan
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.replay import own_work
from fanfold.replay.drift import Drifts, Writer
from fanfold.replay.dropped_writes import outdated
from fanfold.replay.freshness import Verdict, judge, judge_after_rewind, judge_merge, not_in_files
from fanfold.replay.history import History, Offer
from fanfold.replay.overrides import Overrides, selects
from fanfold.replay.past import PastCall
from fanfold.replay.temporary_files import TemporaryFiles


class Decision(NamedTuple):
    """With `reuse`, the call is not to run live, unless a recheck finds that it must."""

    reason: str | None = None
    doubt: Doubt | None = None
    """Of an interrupted ask that is taken up over a change."""
    reuse: tuple[Offer, Plan] | None = None
    recheck: Verdict | None = None


class Witness(Protocol):
    """Tells what snapshots cannot show."""

    async def revision(self, base: str) -> str | None: ...

    async def names_ignored(self, pattern: str) -> bool: ...

    def exists(self, path: str) -> bool: ...

    def changed_at(self, path: str) -> float: ...


_LIVE = Decision()


class Arbiter:
    """Follows one run: it must hear of each call as it is made, and of each outcome as the script receives it."""

    def __init__(
        self, run_id: str, history: History, overrides: Overrides, once: Mapping[str, Ref], *, rewound: bool
    ) -> None:
        """`once` has, by name, each `once` command of the chain that exited 0 or is in doubt."""
        self._run_id = run_id
        self._history = history
        self._overrides = overrides
        self._once = once
        self._rewound = rewound
        self.drifts = Drifts()
        self.temporary = TemporaryFiles(history)
        self._reused: dict[int, Offer] = {}
        self._last_ask: dict[int | None, Ref] = {}
        self._made: set[str] = set()
        self._live_writes: set[tuple[str, str]] = set()

    def offer_for(self, call: Call[Any], past: PastCall | None = None) -> Offer | None:
        """What a call would be judged by, so that its source can be surveyed first. `past` is from before a resume."""
        if past and (earlier := past.origin or (past.planned and Ref(past.planned.run, past.planned.n))):
            return self._offer_at(Ref(past.planned.run, past.planned.n) if past.planned else earlier)
        if past is None:
            self._link(call)
        offer = self._history.match(past.call if past else call)
        if (ran := self._once.get(call.ties.once)) and not (offer and offer.past.succeeded):
            return self._offer_at(ran)
        return offer

    def _offer_at(self, ref: Ref) -> Offer | None:
        if ref.run in self._history.sources and (source := self._history.whole(ref.run)).run.calls.get(ref.n):
            return self._history.offer(source, source.run.calls[ref.n])
        return None

    def decide(self, call: Call[Any]) -> Decision:
        """On a new call, or one whose recheck a stop cut short. Sets its `after` and `continues`."""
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
            return Decision(verdict.reason, verdict.doubt)
        self._reused[call.n] = offer
        return Decision(
            verdict.reason or None,
            None,
            (offer, _plan(offer, verdict)),
            verdict if verdict.action == "recheck" else None,
        )

    def recall(self, past: PastCall) -> tuple[Offer, Plan] | None:
        """On a call that this run made before a resume: the reuse that is still due to it, if any."""
        call, plan, offer = past.call, past.planned, None
        if past.origin and not plan:
            plan = Plan(*past.origin, unchecked=past.doubt is not None)
        elif call.kind.reuse is Rule.ASK and not plan and not past.outcome:
            plan = self._finished_since(past)
        gone_live = past.began and call.kind.reuse is Rule.TIMER
        if plan and not gone_live and (earlier := self._offer_at(Ref(plan.run, plan.n))) and earlier.past.outcome:
            offer = earlier
            if past.outcome is None or past.origin:
                self._reused[call.n] = offer
        self._note(call, offer)
        return (offer, plan) if offer and plan and past.outcome is None else None

    def overturn(self, call: Call[Any]) -> None:
        """A call that was to be reused runs live after all. No later ask of its agent has been decided on."""
        del self._reused[call.n]
        self._note(call, None)

    def reconsider_beside_live_call(self, call: Call[Any]) -> str | None:
        """When a reused call's turn comes while a live one is in flight: why it must now run live, if it must."""
        if call.kind.reuse is not Rule.TIMER:
            return None
        self.overturn(call)  # It may be that call's timeout.
        return "a live call is in flight"

    def is_bound(self, call: Call[Any]) -> bool:
        """Whether a match is to be reused whatever is found against it."""
        return call.ties.once in self._once or selects(self._overrides.keep, call)

    def needs_second_look(self, call: Call[Any], offer: Offer, plan: Plan) -> bool:
        sight = call.sight
        if plan.search or sight.base or (sight.presence and call.place == WORKSPACE):
            return True
        return bool(sight.searches and self.drifts.of(offer, call.place).ignored_change)

    async def second_look(self, call: Call[Any], offer: Offer, plan: Plan, witness: Witness) -> Verdict:
        """As a reused read's turn comes. One that goes live and gives the same value still counts as reused."""
        sight, stood, doubt, settle = call.sight, (offer.past.trace or offer.trace).base, None, True
        if stood and sight.base and await witness.revision(sight.base) != stood:
            # A killed run may have moved it itself, by a commit or a push, and an amend must not pay again for that.
            doubt, settle = f"{sight.base} has moved", offer.source.run.ended is not None
        elif sight.presence and sight.path:
            if witness.exists(sight.path) != offer.value and not _is_its_own_doing(offer, sight.path, witness):
                doubt = f"{sight.path} has {'gone' if offer.value else 'appeared'}"
        elif change := self.drifts.of(offer, call.place).ignored_change:
            for pattern, _ in sight.searches:
                if pattern and await witness.names_ignored(pattern):
                    doubt = f"it searches ignored files, and {change}"
        if doubt and settle and not selects(self._overrides.keep, call):
            return Verdict("live", doubt)
        action = Verdict("search", paths=frozenset(plan.search)) if plan.search else Verdict("reuse")
        return replace(action, doubt=Doubt(doubts.redo(doubt, call.id)) if doubt else plan.doubt)

    def is_reused(self, call: Call[Any]) -> bool:
        return call.n in self._reused

    def received(self, call: Call[Any], wrote: Changes) -> None:
        """The script now has this call's outcome. `wrote` is what it wrote in this run."""
        if offer := self._reused.get(call.n):
            if offer.trace.wrote and not self._rewound:
                self.drifts.writers.append(Writer(offer.origin, call.place, call.name, offer.trace.wrote))
                if call.place == WORKSPACE:
                    self.temporary.reused(offer, self.drifts.of(offer, WORKSPACE))
        elif wrote:
            insists = call.kind.role is Role.FOLLOWS
            self.drifts.writers.append(Writer(Ref(self._run_id, call.n), call.place, call.name, dict(wrote), insists))
            self._live_writes.update((call.place, path) for path in wrote)
            self.temporary.rewritten(wrote if call.place == WORKSPACE else ())

    @property
    def has_dropped_a_process(self) -> bool:
        """When the script has returned: whether it no longer makes a command, or a shell's ask, of the latest run."""
        source = next(reversed(self._history.sources.values()))
        dropped = (past for past in source.run.calls.values() if past.call.id not in self._made)
        offers = (self._history.offer(source, past) for past in dropped)
        return any(offer.past.call.kind.reuse is Rule.COMMAND or offer.trace.used_shell for offer in offers)

    def outdated_by_dropped_writes(self) -> dict[int, str]:
        """When the script has returned: reused calls by number, each with a path."""
        return {} if self._rewound else outdated(self._history, self._reused, self._made, self._live_writes)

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
        verdict = verdict.case.by_names if verdict.case else verdict
        if offer and offer.past.outcome and verdict.action == "reuse" and offer.past.time > ask.time:
            return _plan(offer, verdict)
        return None

    def only_confirms(self, call: Call[Any]) -> bool:
        """Whether this is a check that runs again although no file has changed."""
        if (offer := self._history.match(call) if call.ties.checks else None) is None:
            return False
        drift = self.drifts.of(offer, call.place)
        return not (drift.changes or drift.ignored_change)

    def _judge(self, call: Call[Any]) -> tuple[Verdict, Offer | None]:
        """The offer comes back unless the call runs from its beginning."""
        if call.problem:
            return Verdict("live", "its arguments are invalid"), None
        offer = self._history.match(call)
        if ran := self._once.get(call.ties.once):
            return self._judge_once(ran, offer)
        if selects(self._overrides.redo, call) or self._redoes_its_ask(call):
            return Verdict("live", "you asked to redo it"), None
        if offer is None:
            return Verdict("live", _why_no_match(call, self._history)), None
        if self._rewound and (afresh := judge_after_rewind(offer)):
            return afresh, None
        if self._rewound and (first := self._history.find(offer.origin)):  # It is judged afresh, from where it ran.
            offer = replace(offer, past=replace(offer.past, doubt=first.doubt, shift=None))
        drift = self.drifts.of(offer, call.place)
        verdict = judge(offer, drift, own_work.of(offer, drift, self._history))
        if call.kind.reuse is Rule.MERGE and verdict.action == "reuse":
            verdict = judge_merge(offer, self.drifts.of(offer, call.ties.worktree)) or verdict
        elif call.kind.reuse is Rule.FORK and (lacked := min(filter(is_file, drift.changes), default=None)):
            if call.ties.for_one_ask and (drift.new_work or call.ties.worktree not in offer.source.written):
                return Verdict("live", drift.said(lacked)), None
            advice = "To fork it from the workspace as it is now, amend with --rewind."
            verdict = replace(verdict, doubt=Doubt(f"{drift.said(lacked)}, and the worktree lacks that. {advice}"))
        if verdict.action != "reuse" and selects(self._overrides.keep, call):
            change = verdict.reason or drift.ignored_change or drift.said(min(drift.changes, default="a file"))
            verdict = Verdict("reuse", doubt=Doubt(doubts.redo(f"you kept it, although {change}", call.id)))
        if verdict.action == "live":
            return verdict, None
        if offer.past.outcome is None and not verdict.case:
            if self._rewound:  # What it had written must be put back first.
                return replace(verdict, action="recheck"), offer
            return Verdict("live", taken_up(offer), verdict.doubt), offer
        return verdict, offer

    def _redoes_its_ask(self, call: Call[Any]) -> bool:
        """Such an ask must not find its own earlier work in its worktree."""
        if not (call.ties.for_one_ask and self._overrides.redo):
            return False
        made = (past.call for run in self._history.runs.values() for past in run.calls.values())
        return any(one.place == call.ties.worktree and selects(self._overrides.redo, one) for one in made)

    def _judge_once(self, ran: Ref, match: Offer | None) -> tuple[Verdict, Offer | None]:
        first = self._history.runs[ran.run].calls[ran.n]
        noun = "function call" if first.call.ties.is_its_own_once else "once command"
        if not first.succeeded:
            return Verdict("live", f"it is a {noun} that was cut short, which needs --redo or --assume-done"), None
        offer = match if match and match.past.succeeded else self._offer_at(ran)
        assert offer
        doubt, drift = None if self._rewound else offer.past.doubt, self.drifts.of(offer, offer.past.call.place)
        how = f"amend with --redo {first.call.id}" if first.call.ties.is_its_own_once else "give it a new `once` name"
        if missing := own_work.of(offer, drift, self._history).missing:
            doubt = Doubt(f"{not_in_files(min(missing))}.")
        elif drift.changes and not doubt:
            doubt = Doubt(f"{drift.said(min(drift.changes))} since this {noun} ran. To have it run again, {how}.")
        return Verdict("reuse", doubt=doubt), offer


def _plan(offer: Offer, verdict: Verdict) -> Plan:
    paths, doubt = sorted(verdict.paths), verdict.doubt
    pending = verdict.action == "recheck"
    return Plan(offer.source.run.id, offer.past.call.n, doubt is not None, paths, pending, doubt, offer.past.shift)


def taken_up(offer: Offer) -> str:
    return f"it goes on from where run {offer.origin.run} was interrupted"


def _is_its_own_doing(offer: Offer, path: str, witness: Witness) -> bool:
    """Whether the source itself made or removed a path, after this call had looked."""
    source, place = offer.source, offer.past.call.place
    written, path = source.written.get(place), posixpath.normpath(path)
    if written and (path in written.all or path in written.under):
        return True
    if source.last_process.get(place, 0) < offer.past.made:
        return False
    if left := source.run.left:
        entries = (f"{entry.rstrip('/')}/" for entry in left.ignored)
        return not offer.value and any(one.startswith(f"{path}/") or f"{path}/".startswith(one) for one in entries)
    return witness.changed_at(path) <= (source.run.ignored.at / 1e9 if source.run.ignored else source.run.latest)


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
