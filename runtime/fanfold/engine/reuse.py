"""Carries out the arbiter's verdicts: has calls rechecked, and delivers reused outcomes in the order that they had."""

from __future__ import annotations

import heapq
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from fanfold.contract import doubts
from fanfold.contract.calls import Call
from fanfold.contract.changes import Changes
from fanfold.contract.entries import Began, Doubt, Made, Notice, Outcome, Plan, Rechecked, Reused, Unchecked
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.contract.values import plural
from fanfold.engine.dispatch import Settled
from fanfold.engine.ignored_changes import IgnoredChanges
from fanfold.engine.once import OnceLedger
from fanfold.engine.places import Places
from fanfold.engine.rechecks import Rechecks
from fanfold.engine.rereads import Rereads
from fanfold.engine.rewinding import Rewinder
from fanfold.engine.surveys import Surveys
from fanfold.engine.worktrees import Worktrees
from fanfold.evidence.recheck import Finding
from fanfold.journal import Journal
from fanfold.replay.arbiter import Arbiter, Decision, taken_up
from fanfold.replay.authorship import Claim
from fanfold.replay.freshness import Verdict
from fanfold.replay.history import History, Offer
from fanfold.replay.past import PastCall


class _Waiting(NamedTuple):
    rank: int
    order: int
    n: int
    call: Call[Any]
    offer: Offer
    is_reused: bool
    """False for a live call that only keeps its turn."""


class Reuse:
    def __init__(
        self,
        journal: Journal,
        history: History,
        arbiter: Arbiter,
        places: Places,
        surveys: Surveys,
        ignored: IgnoredChanges,
        worktrees: Worktrees,
        rechecks: Rechecks,
        rereads: Rereads,
        rewinder: Rewinder | None,
        once: OnceLedger,
        go_live: Callable[[Call[Any], Rechecked | None], None],
        wake: Callable[[], None],
        abort: Callable[[Exception], None],
        *,
        planning: bool,
    ) -> None:
        self._journal = journal
        self._history = history
        self._arbiter = arbiter
        self._places = places
        self._surveys = surveys
        self._ignored = ignored
        self._worktrees = worktrees
        self._rechecks = rechecks
        self._rereads = rereads
        self._rewinder = rewinder
        self._once = once
        self._go_live = go_live
        self._wake = wake
        self._abort = abort
        self._planning = planning
        self.tasks: TaskGroup
        self._waiting: list[_Waiting] = []
        self._plans: dict[int, Plan] = {}
        """By call. One that waits to be reused and has none has since gone live."""
        self._rechecking: dict[int, anyio.Event] = {}
        self._last_asks: dict[int | None, _Waiting] = {}
        """By agent."""
        self._put_back: set[int] = set()

    async def take_new(self, call: Call[Any]) -> None:
        """Journals a new call with the decision on it, and acts on that."""
        await self._prepare(call, None)
        decision = self._arbiter.decide(call)
        plan = decision.reuse[1] if decision.reuse else None
        self._journal.append(Made.of(call, decision.reason, decision.doubt, plan), call.n)
        self._take(call, decision)

    async def take_again(self, past: PastCall) -> None:
        """Takes up a decision made before a resume."""
        await self._prepare(call := past.call, past)
        if past.planned and past.planned.pending and not past.outcome:
            decision = self._arbiter.decide(call)
            plan = decision.reuse[1] if decision.reuse else None
            self._journal.append(Rechecked(plan, decision.reason, decision.doubt, call.continues), call.n)
            return self._take(call, decision)
        reuse = self._arbiter.recall(past)
        return None if past.outcome else self._take(call, Decision(reuse=reuse))

    async def _prepare(self, call: Call[Any], past: PastCall | None) -> None:
        if self._history.runs:
            if call.kind.role is not Role.NONE:
                await self.settle(call.ties.agent)
            if offer := self._arbiter.offer_for(call, past):
                await self._surveys.prepare(offer, *filter(None, [call.ties.worktree]))

    async def settle(self, agent: object) -> None:
        """Waits until it is certain whether an agent's asks are reused. What it is next told depends on that."""
        if isinstance(agent, int) and (waiting := self._last_asks.pop(agent, None)):
            if rechecked := self._rechecking.get(waiting.n):
                await rechecked.wait()
            if waiting.n in self._plans:
                await self._restore_work(waiting)

    def _take(self, call: Call[Any], decision: Decision) -> None:
        if decision.reuse:
            offer, self._plans[call.n] = decision.reuse
            self._queue(call, offer, is_reused=True)
            if decision.recheck:
                self._rechecking[call.n] = anyio.Event()
                self.tasks.start_soon(self._recheck, call, offer, decision.recheck)
            return
        # Were an artifact or a missing file to wait for all reused outcomes, a pool would deal its work anew.
        turn = self._history.turns.get((call.key, call.nth))
        if turn and (call.kind.reuse is Rule.AFRESH or not self._planning):
            self._queue(call, turn, is_reused=False)
        self._go_live(call, None)

    def _queue(self, call: Call[Any], offer: Offer, *, is_reused: bool) -> None:
        order = offer.past.order if offer.past.outcome else sys.maxsize
        heapq.heappush(self._waiting, waiting := _Waiting(offer.source.rank, order, call.n, call, offer, is_reused))
        if call.kind.role is Role.ASKS:
            self._last_asks[call.ties.agent] = waiting

    async def _recheck(self, call: Call[Any], offer: Offer, verdict: Verdict) -> None:
        try:
            await self._conclude(call, offer, verdict)
        except Exception as error:
            self._abort(error)
        finally:
            self._rechecking.pop(call.n).set()
            self._wake()

    async def _conclude(self, call: Call[Any], offer: Offer, verdict: Verdict) -> None:
        found, rewound = await self._rechecks.find(call, offer, verdict), self._rewinder is not None
        by_names = verdict.case.by_names if verdict.case else verdict
        reason = by_names.reason if by_names.action == "live" else None
        finding, shift = found or (Finding(reason, None, by_names.doubt, self._writes(offer)), offer.past.shift)
        if not (finding.reason or offer.past.outcome):
            finding = finding._replace(reason=taken_up(offer), takeover=Rechecked(rewound=rewound))
        if not finding.reason:
            plan = self._plans[call.n] = replace(
                self._plans[call.n],
                pending=False,
                unchecked=finding.doubt is not None,
                doubt=finding.doubt,
                shift=shift,
                rechecked=found is not None and finding.doubt is None,
                writes=list(finding.writes) if rewound else None,
            )
            return self._journal.store(Rechecked(plan), call.n)
        if finding.takeover is None:
            return self._overturn(call, Rechecked(reason=finding.reason))
        if self._rewinder and (problem := await self._rewinder.put_back(call, finding.writes)):
            return self._overturn(call, Rechecked(reason=problem))
        doubt = finding.doubt and Doubt(finding.doubt.text)
        return self._overturn(
            call, replace(finding.takeover, reason=finding.reason, doubt=doubt, continues=offer.origin, shift=shift)
        )

    def _overturn(self, call: Call[Any], how: Rechecked) -> None:
        del self._plans[call.n]
        self._arbiter.overturn(call)
        call.continues = how.continues
        self._journal.store(how, call.n)
        self._go_live(call, how if how.continues else None)

    def _writes(self, offer: Offer) -> Sequence[Changes]:
        """What a call wrote, as far as names can tell."""
        return [
            {path: change for path, change in changes.items() if claims[path] is not Claim.OTHERS}
            for _, _, changes, claims in (self._history.writes(offer.origin) if self._rewinder else ())
        ]

    async def _restore_work(self, waiting: _Waiting) -> bool:
        """After a rewind, puts a reused call's work back. False if it cannot be, so that the call has gone live."""
        call, offer, plan = waiting.call, waiting.offer, self._plans[waiting.n]
        if not (self._rewinder and offer.trace.wrote) or call.n in self._put_back:
            return True
        self._put_back.add(call.n)
        writes = self._writes(offer) if plan.writes is None else plan.writes
        if problem := await self._rewinder.put_back(call, writes):
            if not self._arbiter.is_bound(call):
                self._overturn(call, Rechecked(reason=problem))
                return False
            for path in {path for changes in writes for path in changes}:
                await self._rewinder.put_back(call, [{path: changes[path]} for changes in writes if path in changes])
            advice = "It is not run again, so make that change by hand."
            self._plans[call.n] = replace(plan, doubt=Doubt(f"{problem}. {advice}"))
        return True

    def received(self, call: Call[Any]) -> None:
        """The script now has this call's outcome."""
        if self._history.runs:
            is_live, trace = not self._arbiter.is_reused(call), self._places.wrote.get(call.n)
            if is_live and call.kind.reuse in (Rule.COMMAND, Rule.ASK) and not call.ties.read_only:
                self._ignored.ran(call, is_new_work=not self._arbiter.only_confirms(call))
            self._surveys.received[call.n] = call.name if is_live else None
            self._arbiter.received(call, trace.wrote if trace else {})

    @property
    def pending(self) -> bool:
        while self._waiting and self._waiting[0].is_reused and self._waiting[0].n not in self._plans:
            heapq.heappop(self._waiting)
        return bool(self._waiting)

    @property
    def awaits_recheck(self) -> bool:
        """Whether the call whose turn it is may yet have to run live."""
        return self._waiting[0].n in self._rechecking

    def release_instant(self) -> tuple[Call[Any], int] | None:
        """If a live call's turn has come, gives it up, with the time that its outcome had before."""
        if self._waiting[0].is_reused:
            return None
        waiting = heapq.heappop(self._waiting)
        assert waiting.offer.past.outcome, "only a finished call has a turn"
        return waiting.call, waiting.offer.past.outcome.at

    def release_beside_live_call(self) -> bool:
        """Lets the call whose turn has come run live, if it must now that another is in flight."""
        if reason := self._arbiter.reconsider_beside_live_call(self._waiting[0].call):
            del self._plans[(call := heapq.heappop(self._waiting).call).n]
            self._journal.append(Began(reason), call.n)
            self._go_live(call, None)
        return bool(reason)

    async def next_outcomes(self, most: int) -> list[Settled]:
        """The earliest outcome, and those recorded directly after it, between which no later call could fall."""
        taken = [heapq.heappop(self._waiting)]
        while self.pending and len(taken) < most and not self.awaits_recheck:
            ahead, last = self._waiting[0], taken[-1]
            follows = (ahead.rank, ahead.order) == (last.rank, last.order + 1)
            if not follows or ahead.call.kind.reuse is Rule.TIMER or not ahead.is_reused:
                break
            taken.append(heapq.heappop(self._waiting))
        return [(one.call, await self._outcome(one)) for one in taken if await self._restore_work(one)]

    async def _outcome(self, waiting: _Waiting) -> Outcome:
        call, offer, plan = waiting.call, waiting.offer, self._plans.pop(waiting.n)
        recorded, doubt = offer.past.outcome, plan.doubt or (doubts.unexplained(call.id) if plan.unchecked else None)
        assert recorded, "only a finished call is reused"
        doubt = self._once.skips_another(call) or doubt
        try:
            if call.ties.worktree:
                await self._worktrees.reused(call, offer.source.run)
            elif self._arbiter.needs_second_look(call, offer, plan):
                value, doubt = await self._rereads.look_again(call, offer, plan)
                if value != recorded.value:
                    return Outcome(recorded.at, value)
        except CallFailed as error:
            return Outcome.failed(error)
        standing = doubt, plan.shift, plan.rechecked, offer.past.repairs
        reused = Reused(offer.origin, doubt is not None, offer.spend.dollars, *standing)
        return Outcome(recorded.at, recorded.value, recorded.error, reused, offer.spend.output)

    async def finish(self) -> None:
        """When the script has returned, and the files are still at hand."""
        if self._rewinder:
            await self._rewinder.tell_what_differs(has_left_a_process=self._arbiter.has_dropped_a_process)

    def mark_outdated(self) -> None:
        if found := self._arbiter.outdated_by_dropped_writes():
            for n, path in found.items():
                why = f"{path} has work that came after it, and that this script no longer does"
                self._journal.append(Unchecked(doubt=Doubt(f"{why}. To take that out, amend with --rewind.")), n)
            message = (
                f"{min(found.values())} was written by a call that this script no longer makes, and that stays. "
                f"{plural(len(found), 'reused result')} from before that write may be out of date: amend with "
                "--rewind to take it out."
            )
            self._journal.append(Notice(message))
